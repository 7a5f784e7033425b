"""The tolerance that a message offers, and what `status` says where no engine was asked."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from building import build
from parity_run.compare import compare_tensors
from parity_run.compare.advice import AdviceOverSteps
from parity_run.jobs import JobOptions
from parity_run.pipeline import NO_DIAGNOSIS
from parity_run.plan import Selection
from parity_run.report.summary import rows
from parity_run.spec import Tolerance


def run_entry(tmp_path, pipeline, entry):
    (suite := tmp_path / "s.yaml").write_text(f"models: [{{path: m.onnx, {entry}}}]")
    return pipeline.run(pipeline.plan([suite], Selection()), JobOptions(), NO_DIAGNOSIS)


def test_only_a_small_difference_gets_a_tolerance():
    def message(got, reference):
        return compare_tensors("y", np.float32(got), np.float32(reference), Tolerance()).message

    assert message([0.33], [0.97]).endswith("expected 0.97")
    assert message([0.94], [0.97]).endswith("It would pass with `tolerance: {abs: 0.021}`")
    # What the values share is no part of their spread.
    assert "would pass" not in message([100.5, 101], [100, 101])
    assert "would pass" in message([100.02, 101], [100, 101])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([1e-4, 1e-2, 1, 100]), st.floats(0, 0.12)), min_size=2, max_size=4))
def test_advice_holds_for_every_step(steps):
    pairs = [(size * np.float32([error, 1, -1]), size * np.float32([0, 1, -1])) for size, error in steps]
    results = [compare_tensors("y", *pair, Tolerance()) for pair in pairs]
    advice = AdviceOverSteps()
    for result in results:
        advice.add([result])
    for shown in map(replace, results):
        advice.correct(shown)
        if shown.passing:
            assert not any(compare_tensors("y", *pair, Tolerance(**shown.passing)).problem for pair in pairs)


def test_a_difference_that_grows_gets_the_tolerance_of_its_last_step(tmp_path, pipeline):
    graph = "(float[3] x) => (float[3] y) { y = Add(x, b) }"
    build(tmp_path / "m.onnx", graph, b=[0.0, 1.0, 2.0])
    build(tmp_path / "other.onnx", graph, b=[0.01, 1.0, 2.0])
    entry = "steps: 4, carry: {y: x}, inputs: {x: {fill: 0}}, engines: {tract: {path: other.onnx}}"
    entry += ", checks: parity"
    case = run_entry(tmp_path, pipeline, entry).cases[-1]
    assert case.failed_step == 0
    assert case.message.endswith("It would pass with `tolerance: {abs: 0.04}`")
    assert run_entry(tmp_path, pipeline, entry + ", tolerance: {abs: 0.04}").exit_code == 0


def test_an_unusable_input_is_no_failure_to_load(tmp_path, pipeline):
    build(tmp_path / "m.onnx")
    (tmp_path / "x.npy").write_text("damaged")
    entry = "checks: status, inputs: {x: {file: x.npy}}, engines: {tract: {prepare: [pin]}}"
    run = run_entry(tmp_path, pipeline, entry)
    assert run.cases[0].message.startswith("ort OK, tract not tried\n")
    assert "x.npy" in run.cases[0].notes[0]
    assert [cell.result for cell in rows(run)[0].cells.values()] == ["loads"]
