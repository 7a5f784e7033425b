"""What a result says of `prepare`, and what the steps leave on disk."""

from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest

from building import DENSE, WEIGHTS, build
from parity_run.checks.core.point_cases import run_single_case
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.workarounds import other_prepares
from parity_run.jobs import JobOptions, Precautions
from parity_run.plan import Selection
from parity_run.sessions.host import Host

OPEN = "(float[N,4] x) => (float[N,4] y) { h = MatMul(x, w) y = Tanh(h) }"
SQUEEZES = "(float[N,1,4] x) => (float[N,4] y) { h = Squeeze(x) y = Tanh(h) }"


def test_rewrite_sees_the_pins_and_names_what_fired(tmp_path, run):
    build(tmp_path / "m.onnx", SQUEEZES, opset=11)
    cases = run("""
        models:
          - path: m.onnx
            dims: {N: 3}
            engines: {tract: {prepare: [pin, rewrite]}, pinned: {use: tract, prepare: [pin]}}
    """)
    assert cases["load[pinned]"].outcome == "failed"
    for name in ("load[tract]", "parity[tract]"):
        holds, fired = cases[name].notes
        assert cases[name].outcome == "passed"
        assert "holds only for the file as edited by [pin, rewrite], not for the original" in holds
        assert fired == "tract: rewrite rules that fired: squeeze_without_axes"


@pytest.mark.parametrize(
    ("engine", "words"),
    [
        ("prepare: [pin, drop_shape_hints]", "original file, where the loader does [pin, drop_shape_hints]"),
        ("prepare: [pin, rewrite]", "original file, where the loader does [pin]"),
        ("prepare: [rewrite]", "holds for the original file"),
        ("prepare: [fold]", "holds only for the file as edited by [fold]"),
        ("prepare: [pin], use: ort", "holds only for the file as edited by [pin]"),
        ("prepare: [pin, drop_shape_hints], version: 0.21.13", "holds only for the file as edited"),
    ],
)
def test_a_pass_says_for_which_file_it_holds(tmp_path, run, engine, words):
    build(tmp_path / "m.onnx", OPEN, w=WEIGHTS)
    case = run(f"models: [{{path: m.onnx, engines: {{tract: {{{engine}}}}}}}]")["parity[tract]"]
    assert case.outcome == "passed"
    assert words in case.notes[0]


def test_a_pass_on_a_cut_is_not_said_of_the_original(tmp_path, run):
    build(tmp_path / "m.onnx", OPEN, w=WEIGHTS)
    case = run("models: [{path: m.onnx, cut: h, engines: {tract: {prepare: pin}}}]")["parity[tract]"]
    assert "holds for the graph as it was cut" in case.notes[0]


@pytest.mark.parametrize(
    ("graph", "count", "with_rewrite_alone"),
    [
        (DENSE, 5, []),
        (OPEN, 11, []),
        (SQUEEZES, 13, [["pin", "rewrite"], ["pin", "drop_shape_hints", "rewrite"]]),
    ],
)
def test_a_search_leaves_out_steps_that_change_nothing(tmp_path, pipeline, graph, count, with_rewrite_alone):
    build(tmp_path / "m.onnx", graph, opset=11, w=WEIGHTS)
    (suite := tmp_path / "suite.yaml").write_text("models: [{path: m.onnx}]")
    (job,) = pipeline.plan([suite], Selection()).jobs
    with closing(OpenJob(job, Host(str(tmp_path)), JobOptions(), Precautions())) as open_job:
        tried = [cure.keys["prepare"] for cure in other_prepares(job.engines["tract"], open_job)]
    assert len(tried) == count
    assert tried == sorted(tried, key=len)
    assert [steps for steps in tried if "rewrite" in steps and "fold" not in steps] == with_rewrite_alone


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("more", ["", "cut: h, "])
@pytest.mark.parametrize("operator", ["Tanh", "Unique"], ids=["loads", "is refused"])
def test_the_disk_holds_one_prepared_copy_however_many_shapes(tmp_path, pipeline, external, more, operator):
    weights = np.ones((4, 50_000), np.float32)
    graph = f"(float[N,4] x) => (float[] y) {{ g = MatMul(x, w) h = {operator}(g) y = Neg(h) }}"
    path = build(tmp_path / "m.onnx", graph, w=weights)
    onnx.save(onnx.load(path), path, save_as_external_data=external, location="w")
    (suite := tmp_path / "suite.yaml").write_text(
        f"models: [{{path: m.onnx, {more}dims: {{N: [1, 2, 3, 4]}}, "
        f"engines: {{tract: {{prepare: [pin, fold]}}}}}}]"
    )
    (job,) = pipeline.plan([suite], Selection(keywords="parity")).jobs
    (tmp_path / "scratch").mkdir()
    host, sizes = Host(str(tmp_path / "scratch")), []
    with closing(OpenJob(job, host, JobOptions(), Precautions())) as open_job:
        for case in job.cases:
            assert run_single_case(open_job, case, case.points[0]).red == (operator == "Unique")
            sizes.append(sum(file.stat().st_size for file in Path(host.scratch).rglob("*") if file.is_file()))
    assert len(sizes) == 4
    assert sizes[-1] - sizes[0] < weights.nbytes / 2
