"""`--fail-on lost,drift` fails a case that still passes but compares less, or agrees less."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import parity_run
from building import build
from parity_run import UsageError, write_report

UNARY = "(float[1,N] x) => (float[1,N] y) { y = %s(x) }"
NAN_OUTPUT = "(float[1,N] x) => (float[1,N] y, float[1,N] z) { y = Neg(x) s = Add(x, b) z = Sqrt(s) }"
SLICED_OUTPUT = "(float[1,N] x) => (float[1,N] y, float[1,?] z) { y = Neg(x) z = Slice(x, start, end, axis) }"
ENGINES = {"other": {"use": "ort", "optimization": "disabled"}}
DATASET = {"samples": {"files": "data/*.npy", "pass": 0.5}, "inputs": {"x": {"file": "{sample}"}}}
STREAMS = DATASET | {"inputs": {"x": {"file": "{sample}", "window": 4}}}
SAMPLED_SIZES = {"dims": {"N": {"min": 2, "max": 40, "samples": 6}}}
LOST, DRIFT = {"parity[other]": ["lost"]}, {"parity[other]": ["drift"]}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("m.onnx", UNARY % "Relu")


def write_suite(**keys):
    model = {"path": "m.onnx", "checks": "parity", "engines": ENGINES} | keys
    Path("s.yaml").write_text(json.dumps({"models": [model]}))


def write_samples(samples):
    shutil.rmtree("data", ignore_errors=True)
    os.mkdir("data")
    for index, values in enumerate(samples):
        np.save(f"data/{index:03}.npy", np.float32([values]))


def save_baseline(**options):
    """Write base.json, and legacy.json without the keys that results before 0.3.0 lack."""
    run = parity_run.run("s.yaml", diagnose=0, **({"jobs": 1} | options))
    assert run.exit_code == 0
    write_report("json", run, "base.json")
    results = json.loads(Path("base.json").read_text())
    for case in results["cases"]:
        del case["extent"], case["probes"]
    Path("legacy.json").write_text(json.dumps(results))
    return run


def find_regressions(baseline="base.json"):
    """Return the `failed_on` of each failed case, by name."""
    run = parity_run.run("s.yaml", baseline=baseline, fail_on="lost,drift", diagnose=0, jobs=1)
    return {case.name: case.failed_on for case in run.cases if case.red}


def assert_regressions(expected):
    assert (find_regressions(), find_regressions("legacy.json")) == (expected, expected)


@pytest.mark.parametrize(
    ("previous", "current", "expected"),
    [
        ((100, 100), (91, 100), DRIFT),
        ((100, 100), (97, 100), DRIFT),
        ((100, 100), (98, 100), {}),
        ((91, 100), (100, 100), {}),
        ((45, 50), (87, 100), DRIFT),
        ((45, 50), (88, 100), {}),
    ],
)
def test_dataset_drifts_when_agreement_falls_by_more_than_two_points(previous, current, expected):
    def write_dataset(agreeing_count, sample_count):
        write_samples([[1, 2]] * agreeing_count + [[1, -2]] * (sample_count - agreeing_count))

    build("abs.onnx", UNARY % "Abs")
    engines = {"other": {"use": "ort", "path": "abs.onnx"}}
    write_suite(**DATASET, engines=engines)
    write_dataset(*previous)
    save_baseline()
    write_dataset(*current)
    assert_regressions(expected)


def test_dataset_with_shorter_streams_is_lost():
    write_suite(**STREAMS)
    write_samples([np.ones(400)] * 3)
    save_baseline()
    assert_regressions({})
    write_samples([np.ones(4)] * 3)
    assert_regressions(LOST)


@settings(max_examples=6)
@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), min_size=1, max_size=9))
@example([(5, 5), (4, 1)])
@example([(5, 1), (1, 5)] * 4)
def test_streams_are_lost_exactly_when_total_or_longest_length_falls(step_counts):
    previous, current = zip(*step_counts, strict=True)
    write_suite(**STREAMS)
    write_samples(np.ones(4 * count) for count in previous)
    (case,) = save_baseline(jobs=2).cases
    assert (case.extent.steps, case.extent.elements) == (sum(previous), {"y": 4 * sum(previous)})
    write_samples(np.ones(4 * count) for count in current)
    is_shorter = sum(current) < sum(previous) or max(current) < max(previous)
    assert find_regressions() == (LOST if is_shorter else {})


@pytest.mark.parametrize(
    "keys", [{"dims": {"N": 8}}, {"dims": {"N": 8}, "steps": 3}, SAMPLED_SIZES, DATASET], ids=str
)
def test_output_that_becomes_all_nan_is_lost(keys):
    write_samples([np.ones(8)] * 3)
    write_suite(**keys, outputs={"z": {"allow_nan": True}})
    build("m.onnx", NAN_OUTPUT, b=100.0)
    save_baseline()
    assert_regressions({})
    build("m.onnx", NAN_OUTPUT, b=-100.0)
    assert_regressions(LOST)
    save_baseline()
    assert find_regressions() == {}


@pytest.mark.parametrize(("nan_count", "expected"), [(9, LOST), (1, LOST), (0, {})])
def test_output_that_becomes_nan_on_some_samples_is_lost(nan_count, expected):
    build("m.onnx", NAN_OUTPUT, b=0.0)
    write_suite(**DATASET, outputs={"z": {"allow_nan": True}})
    write_samples([[1, 1]] * 10)
    save_baseline()
    write_samples([[1, 1]] * (10 - nan_count) + [[-1, -1]] * nan_count)
    assert find_regressions() == expected


def test_golden_output_that_becomes_all_nan_is_lost():
    def write_model_and_golden(bias, expected_z):
        build("m.onnx", NAN_OUTPUT, b=bias)
        np.savez("g.npz", x=np.float32([[1, 1]]), y=np.float32([[-1, -1]]), z=np.float32([expected_z]))

    write_suite(checks="golden", golden="g.npz", outputs={"z": {"allow_nan": True}})
    write_model_and_golden(3.0, [2, 2])
    save_baseline()
    write_model_and_golden(-3.0, [np.nan, np.nan])
    assert_regressions({"golden[ort]": ["lost"], "golden[other]": ["lost"]})


@pytest.mark.parametrize(("length", "expected"), [(0, LOST), (3, LOST), (4, {}), (9, {})])
def test_output_with_less_than_half_of_its_elements_is_lost(length, expected):
    write_suite(dims={"N": 16})
    build("m.onnx", SLICED_OUTPUT, start=[0], end=[8], axis=[1])
    save_baseline()
    build("m.onnx", SLICED_OUTPUT, start=[0], end=[length], axis=[1])
    assert_regressions(expected)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"dims": {"N": {"min": 2, "max": 40, "samples": 5}}}, LOST),
        ({"dims": {"N": 40}}, LOST),
        ({"dims": {"N": {"min": 2, "max": 40, "samples": 7}}}, {}),
        (SAMPLED_SIZES | {"seed": 5}, {}),
    ],
)
def test_fewer_sampled_sizes_are_lost(keys, expected):
    write_suite(**SAMPLED_SIZES)
    save_baseline()
    write_suite(**keys)
    assert_regressions(expected)


def test_sampled_sizes_that_the_reference_now_rejects_are_lost():
    graph = "(float[1,N] x) => (float[?,?] y) { y = Reshape(x, shape) }"
    write_suite(dims={"N": {"min": 2, "max": 7, "samples": 6}})
    build("m.onnx", graph, shape=[1, -1])
    save_baseline()
    build("m.onnx", graph, shape=[2, -1])
    assert_regressions(LOST)
    save_baseline()
    assert_regressions({})


def replace_probe_digests():
    """Make base.json look as if a version with other generators had written it."""
    results = json.loads(Path("base.json").read_text())
    for probe in results["cases"][0]["probes"]:
        probe["input_digest"] = "other"
    Path("base.json").write_text(json.dumps(results))


def test_probe_that_becomes_inconclusive_is_lost_only_on_identical_inputs():
    # Above `limit` the faulty engine is wrong, where the sine of a square is dominated by rounding noise.
    graph = """(float[1,64] x) => (float[1,64] y) {
        a = Abs(x) m = ReduceMax(a) p = Mul(m, one) rare = Greater(p, limit) square = Mul(x, x)
        swing = Sin(square) odd = Softsign(swing) y = Where(rare, odd, swing) }"""
    write_suite(checks="probe", engines={"faulty": {"fault": "wrong", "op": "Softsign"}})
    build("m.onnx", graph, limit=np.inf, one=1.0)
    save_baseline()
    assert_regressions({})
    build("m.onnx", graph, limit=1e4, one=1.0)
    (case,) = parity_run.run("s.yaml", diagnose=0).cases
    assert (case.outcome, "inconclusive" in {probe.status for probe in case.probes}) == ("passed", True)
    assert find_regressions() == {"probe[faulty]": ["lost"]}
    replace_probe_digests()
    assert_regressions({})


def test_probe_that_is_now_dropped_is_lost():
    write_suite(checks="probe", dims={"N": 64})
    save_baseline()
    build("m.onnx", UNARY % "Exp")
    assert find_regressions() == {"probe[other]": ["lost"]}
    save_baseline()
    assert_regressions({})


def test_probe_drifts_only_on_identical_inputs():
    graph = """(float[1,64] x) => (float[1,64] y) {
        a = Softsign(x) error = Mul(a, scale) y = Add(x, error) }"""
    write_suite(
        checks="probe", engines={"faulty": {"fault": "wrong", "op": "Softsign"}}, tolerance={"abs": 1}
    )
    build("m.onnx", graph, scale=0.0)
    save_baseline()
    assert_regressions({})
    build("m.onnx", graph, scale=0.5)
    assert find_regressions() == {"probe[faulty]": ["drift"]}
    replace_probe_digests()
    assert_regressions({})


def test_probe_case_with_no_probes_left_is_lost():
    write_suite(checks="probe", dims={"N": 4})
    save_baseline()
    write_suite(checks="probe", dims={"N": 4}, inputs={"x": {"fill": 1}})
    assert_regressions({"probe[other]": ["lost"]})


def test_baseline_without_cases_is_rejected(cli):
    write_suite(dims={"N": 4})
    assert cli("s.yaml", "-k", "no_such_case", "--json", "base.json").returncode == 5
    assert cli("s.yaml", "--baseline", "base.json", "--fail-on", "lost,drift").returncode == 2
    assert cli("s.yaml", "--baseline", "base.json", "--changed").returncode == 0


def test_baseline_with_only_skipped_cases_is_rejected():
    write_suite(dims={"N": 4}, skip="not yet")
    parity_run.write_report("json", parity_run.run("s.yaml"), "base.json")
    write_suite(dims={"N": 4})
    with pytest.raises(UsageError, match="only skipped"):
        parity_run.run("s.yaml", baseline="base.json", fail_on="lost")


def test_run_that_selects_no_case_keeps_saved_results(tmp_path, cli):
    write_suite(dims={"N": 4})
    assert cli("s.yaml", "--json", "base.json").returncode == 0
    saved = (tmp_path / "base.json").read_bytes()
    assert cli("s.yaml", "-k", "no_such_case", "--json", "base.json").returncode == 5
    assert (tmp_path / "base.json").read_bytes() == saved


def test_empty_shard_is_a_baseline_only_for_the_same_shard():
    write_suite(dims={"N": 4})
    assert not save_baseline(shard=(1, 2)).cases
    assert parity_run.run("s.yaml", baseline="base.json", fail_on="lost", shard=(1, 2)).exit_code == 0
    with pytest.raises(UsageError, match="has no cases"):
        find_regressions()


def test_results_of_release_0_1_give_no_false_alarm(cli):
    shutil.copytree(Path(__file__).parent / "release_0_1", ".", dirs_exist_ok=True)
    assert cli("report", "shard_1.json", "shard_2.json", "--json", "base.json").returncode == 0
    run = parity_run.run("recorded.yaml", baseline="base.json", fail_on="lost,drift")
    assert (run.exit_code, run.changes.cases) == (0, [])
