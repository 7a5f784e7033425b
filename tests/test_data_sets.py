"""`samples` with `pass`: one verdict, and nothing hidden in the share."""

import json
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.checks.dataset.accumulator import Tally
from parity_run.checks.dataset.verdict import verdict
from parity_run.diagnose.core.causes import group_by_cause
from parity_run.inputs.sample_list import SampleList
from parity_run.jobs import Case, Job, Origin, Point, Sample
from parity_run.plan import Selection
from parity_run.report import plots
from parity_run.results import Fault, OutputResult
from parity_run.spec import Engine, Model, Samples
from parity_run.suite import SuiteError

GRAPH = "(float[1,N] x) => (float[1,N] y) { y = %s(x) }"
SUITE = """models:
  - path: a.onnx
    samples: {files: data/*.npy, pass: %s}
    inputs: {x: {file: "{sample}"}}
    engines: {other: {use: ort, path: b.onnx%s}}
    %s
"""


def suite(share, engine="", more=""):
    return SUITE % (share, engine, more)


@pytest.fixture(autouse=True)
def data(tmp_path):
    """Relu against Abs on twenty samples, which differ on s03 by 1, on s11 by 5 and on s17 by 3."""
    build(tmp_path / "a.onnx", GRAPH % "Relu")
    build(tmp_path / "b.onnx", GRAPH % "Abs")
    (folder := tmp_path / "data").mkdir()
    for number in range(20):
        last = {3: -1, 11: -5, 17: -3}.get(number, 1)
        np.save(folder / f"s{number:02}.npy", np.float32([[2, number / 100, last]]))
    return folder


def test_the_share_decides_and_the_worst_are_named(run):
    cases = run(suite(0.85))
    assert [name for name in cases if name.startswith("parity")] == ["parity[other]"]
    assert cases["parity[other]"].outcome == "passed"
    failed = run(suite(0.86))["parity[other]"]
    assert (failed.outcome, failed.sample, failed.max_abs) == ("failed", "s11", 5)
    assert failed.message.startswith("other agrees with ort on 17 of 20 samples (85%), and 86% must")
    assert failed.data_set.worst[:3] == ["s11", "s17", "s03"]
    (spread,) = failed.data_set.spreads
    assert (spread.criterion, spread.ranked) == ("max_abs", [5, 3, 1] + [0] * 17)
    assert spread.mean == pytest.approx(9 / 20)


def test_the_criterion_that_decided_is_what_is_shown(tmp_path, data, cli, run):
    text = suite(0.8, more="tolerance: {cosine: 0.5}")
    rows = [np.load(path)[0] for path in sorted(data.iterdir())]
    true = [np.linalg.norm(np.maximum(row, 0)) / np.linalg.norm(row) for row in rows]
    case = run(text)["parity[other]"]
    assert (case.outcome, case.data_set.agreeing) == ("passed", 19)
    assert f"cosine: lowest {min(true):.6g}, mean {np.mean(true):.4f}"[:-1] in case.message
    assert case.data_set.spreads[0].ranked == pytest.approx(sorted(true))
    (figure,) = plots.of_case(case)[0]["figures"]
    assert [bar[0] for bar in figure["bars"]] == pytest.approx(sorted(1 - np.array(true)), abs=1e-4)
    assert "passed 19/20 samples, mean cosine 0.94" in cli("suite.yaml").stdout
    assert run(text, keywords="sample=s03")["parity[other,sample=s03]"].message.endswith("(cosine 0.894447)")


def test_any_number_of_workers_gives_one_result_and_the_printed_command_runs_the_worst(tmp_path, cli):
    (tmp_path / "s.yaml").write_text(suite(0.9, more="checks: [parity]"))
    found = []
    for workers in (1, 3):
        assert cli("s.yaml", "-j", workers, "--no-diagnose", "--json", "r.json").returncode == 1
        (case,) = json.loads((tmp_path / "r.json").read_text())["cases"]
        found.append((case["message"], case["data_set"], case["outputs"]))
    assert found[0] == found[1]
    command = shlex.split(case["message"].rpartition("alone: ")[2])
    alone = cli(*command[1:], "--no-diagnose").stdout
    assert "FAILED s.a.parity[other,sample=s11]" in alone
    assert "0 passed, 1 failed" in alone


@pytest.mark.parametrize(
    ("content", "outcome", "words"),
    [
        (b"not a tensor", "error", "cannot read"),
        (np.float32([[1, 2], [3, 4]]), "error", "the input needs [1, ?]"),
        (np.float32([[np.nan, 1]]), "failed", "NaN"),
        (np.zeros((1, 0), "f"), "failed", "nothing was compared"),
    ],
)
def test_a_sample_that_was_not_compared_is_never_a_share(data, run, content, outcome, words):
    if isinstance(content, bytes):
        (data / "s07.npy").write_bytes(content)
    else:
        np.save(data / "s07.npy", content)
    case = run(suite(0.1))["parity[other]"]
    assert (case.outcome, case.sample, case.data_set) == (outcome, "s07", None)
    assert words in case.message.partition("\n")[0]


def test_a_refusal_after_a_difference_is_not_outvoted(tmp_path, data, run):
    ports = "(float[1,N] x) => (float[1,N] y)"
    build(
        tmp_path / "b.onnx",
        ports + "{ i = Cast<to=7>(x) g = Gather(t, i) a = Abs(x) y = Add(a, g) }",
        t=np.zeros(9, "f"),
    )
    text = suite(0.1).replace('"{sample}"}', '"{sample}", window: 1}')
    assert run(text)["parity[other]"].outcome == "passed"
    np.save(data / "s07.npy", np.float32([[-1, 1, 99]]))
    case = run(text)["parity[other]"]
    assert (case.outcome, case.sample, case.fault.stage) == ("failed", "s07", "run")
    expecting = text.replace("b.onnx", "b.onnx, expect: {run_error: Gather}")
    assert run(expecting)["parity[other]"].data_set.agreeing == 16
    assert run(expecting.replace("pass: 0.1", "pass: 0.84"))["parity[other]"].outcome == "failed"


def test_expectations_speak_of_the_whole_set(run):
    expects = ", expect: {mismatch: {within: {abs: %s}}}"
    assert run(suite(1, expects % 9))["parity[other]"].expected
    assert run(suite(1, expects % 4))["parity[other]"].outcome == "failed"
    stale = run(suite(1, expects % 9).replace("b.onnx", "a.onnx"), strict=True)["parity[other]"]
    assert (stale.outcome, stale.stale) == ("failed", True)


def test_what_keeps_the_case_from_running_is_told_once(tmp_path, run):
    assert run(suite(0.5, more="skip: later"))["parity[other]"].outcome == "skipped"
    assert "no sample matches" in run(suite(0.5).replace("data/", "none/"))["parity[other]"].message
    assert run(suite(0.5, more="outputs: {z: {ignore: true}}"))["parity[other]"].message.count('"z"') == 1
    (tmp_path / "b.onnx").unlink()
    assert run(suite(0.5))["parity[other]"].outcome == "error"


def test_an_engine_that_takes_its_worker_down_is_an_error(tmp_path, data, run):
    endless = """(float[1,N] x) => (float[1,N] y) {
        top = ReduceMax<keepdims=0>(x) n = Cast<to=7>(top)
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[1,N] v) => (bool d, float[1,N] w) {
            d = Identity(c) w = Relu(v)
        }>
    }"""
    build(tmp_path / "b.onnx", endless, go=np.array(True))
    np.save(data / "s07.npy", np.float32([[1e15]]))
    case = run(suite(0.1, more="timeout: 2"))["parity[other]"]
    assert (case.outcome, case.sample, case.fault.kind) == ("error", "s07", "timeout")


def test_other_checks_and_golden_files_go_over_the_set_too(tmp_path, cli, run):
    text = suite(0.9, more='golden: "gold/{sample}.npz"\n    checks: [golden, smoke]')
    (tmp_path / "suite.yaml").write_text(text)
    assert cli("record", "suite.yaml").returncode == 0
    cases = run(text)
    assert [cases[f"golden[{label}]"].data_set.agreeing for label in ("ort", "other")] == [20, 17]
    assert cases["smoke[other]"].message.startswith("on 20 samples")


def test_diagnosis_is_given_the_worst_sample(tmp_path, run, pipeline):
    results = run(suite(0.9)).values()
    (cause,) = group_by_cause(pipeline.plan([tmp_path / "suite.yaml"], Selection()).jobs, results)
    assert cause.cases[0].points[0].sample.name == "s11"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (suite(0), "pass"),
        (suite(98), "pass"),
        (suite(1, more="dims: {N: {min: 1, max: 9}}"), "sampled sizes"),
        (suite(1).replace("files: data/*.npy, ", ""), "say where they are"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(run, text, words):
    with pytest.raises(SuiteError, match=words):
        run(text)


WORDS = st.text(st.characters(exclude_characters="\0"))


@given(st.lists(st.tuples(WORDS, WORDS, st.none() | st.tuples(st.integers(0), st.integers(0)))), st.data())
def test_packed_samples_are_those_that_were_packed(fields, data):
    samples = [Sample(name, f"/data/\udcff{path}", line) for name, path, line in fields]
    packed, part = SampleList.of(samples, "/data/"), data.draw(st.slices(len(samples)))
    assert (len(packed), list(packed), list(packed[part])) == (len(samples), samples, samples[part])


@given(st.lists(st.sampled_from([0, 0, 0, 0.5, 0.5, 2, 3, "unread", "crash"]), min_size=1), st.integers(1, 5))
def test_parts_merge_to_the_verdict_of_the_whole(shares, parts):
    case = Case("parity[it]", "parity", "it", (Point(),), whole_set=True)
    model = Model(path="m", samples=Samples(pass_=0.7), engines={"it": Engine.named("tract")})
    samples = tuple(Sample(str(at), "") for at in range(len(shares)))
    job = Job("s", "m", model, (case,), (), Origin(), samples=samples)

    def result(at):
        share = shares[at]
        if isinstance(share, str):
            fault = Fault("it", "crash", "run") if share == "crash" else None
            return job.result(case, "error", share, sample=str(at), fault=fault)
        output = OutputResult("y", "values" if share > 1 else None, max_abs=share, tolerance_used=share)
        return job.result(case, "failed" if share > 1 else "passed", "", sample=str(at), outputs=[output])

    def merged(count):
        whole = Tally()
        for start in reversed(range(count)):
            part = Tally()
            for at in range(start, len(shares), count):
                if not part.ended:
                    part.add(job, at, result(at))
                    whole.merge(part.handed_over())
        return verdict(job, case, whole)

    assert merged(parts) == merged(1)
    agreeing = sum(share in (0, 0.5) for share in shares)
    sound = not {"unread", "crash"} & set(shares)
    assert (merged(1).outcome == "passed") == (sound and agreeing * 10 >= 7 * len(shares))


def test_a_set_that_passes_shows_so_where_its_first_sample_differs(tmp_path, data, cli):
    np.save(data / "s00.npy", np.float32([[-1, 1]]))
    for name, operator in (("a", "Relu"), ("b", "Abs")):
        graph = f"(float[1,N] x, float[1] k) => (float[1,N] y) {{ h = {operator}(x) y = Add(h, k) }}"
        build(tmp_path / f"{name}.onnx", graph)
    (tmp_path / "s.yaml").write_text(suite(0.8))
    assert "passed 16/20 samples" in cli("s.yaml").stdout
