"""Diagnosis of real engine faults, and of failures for which no engine is to blame.

Starting the engines takes longer than a search, so each test diagnoses many models in one run.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import pytest
import yaml
from markdown_it import MarkdownIt

from building import FAULTS, WEIGHTS, build, fault_entry
from parity_run.jobs import JobOptions
from parity_run.pipeline import NO_DIAGNOSIS, DiagnosisOptions
from parity_run.plan import Selection

RANDOM = np.random.default_rng(0)
# For each directory: the wrong engine, its version, and the nodes at fault.
KNOWN_FAULTS = {
    "lstm_reverse": ("tract", None, "n11"),
    "expand_matmul": ("tract", None, "n9 n10"),
    "gather_nd_negative": ("tract", None, "n10"),
    "optimiser_hang": ("tract", None, "Expand#1 MatMul#2"),
    "ort_layernorm_keepdims": ("ort", None, "n12 n13 n14 n15 n16 n17"),
    "ort_cast_div_mul": ("ort", None, "n8 n9 n10"),
    "resize_nearest_shift": ("tract", "0.23.0", "n8"),
    "dynamic_quantize_ties": ("tract", "0.23.0", "n12"),
    "expand_then_unsqueeze": ("tract", "0.23.0", "n8 n9"),
    "gather_nd_rank": ("tract", "0.23.5", "n8 n9"),
    "scatter_reduction": ("tract", "0.22.1", "n13"),
    "ort_pad_maxpool": ("ort", "1.29.0", "n11 n12"),
}
REVERSE_RNN = 'RNN<hidden_size=4, direction="reverse">'
"""tract ignores the direction of this RNN."""
RNN_WEIGHTS = {"W": WEIGHTS[None], "R": WEIGHTS.T[None].copy()}
EMBEDDED_RNN = (
    f"(float[T,1,4] x) => (float[T,1,1,4] y) {{ a = Sin(x) b = {REVERSE_RNN}(a, W, R) y = Atan(b) }}"
)


@pytest.fixture
def diagnose(tmp_path, pipeline):
    """Return a function that runs suite entries and maps each model to its last case that is not a probe."""

    def run_entries(*entries, seconds=600):
        (suite := tmp_path / "s.yaml").write_text("models:\n" + "\n".join(entries), "utf-8")
        options = DiagnosisOptions(seconds, tmp_path / "out")
        cases = pipeline.run(pipeline.plan([suite], Selection()), JobOptions(), options).cases
        assert "parity-run itself failed" not in str([case.diagnosis for case in cases])
        last = {case.model: case for case in cases if case.kind != "probe"}
        return last | {f"{case.model}.{case.name}": case for case in cases}

    return run_entries


def get_finding(case):
    return case.diagnosis.verdict, case.diagnosis.blame, " ".join(case.diagnosis.nodes)


def get_diagnosis_text(case):
    return "\n".join([case.diagnosis.summary, *case.diagnosis.evidence])


def run_reproducer(pipeline, case):
    """Run the suite of the reproducer for `case`, and return its parity case."""
    plan = pipeline.plan([Path(case.diagnosis.reproducer, "suite.yaml")], Selection("parity["))
    return pipeline.run(plan, JobOptions(), NO_DIAGNOSIS).cases[0]


def test_known_faults_are_located_blamed_and_reproduced(tmp_path, diagnose, pipeline):
    entries = [fault_entry("slice_of_slice")]
    for number, (name, (engine, version, _)) in enumerate(KNOWN_FAULTS.items()):
        shutil.copytree(FAULTS / name, tmp_path / f"m{number}")
        entries.append(
            f"- {{name: m{number}, path: m{number}/model.onnx"
            + f", inputs: {{'*': {{file: m{number}/inputs.npz}}}}"
            + (f", engines: {{{engine}: {{version: {version}}}}}" if version else "")
            + (", timeout: 1}" if "hang" in name else "}")
        )
    cases = diagnose(*entries)
    assert (cases["slice_of_slice"].outcome, cases["slice_of_slice"].diagnosis) == ("passed", None)
    results = {name: cases[f"m{number}"] for number, name in enumerate(KNOWN_FAULTS)}
    for name, (engine, _, nodes) in KNOWN_FAULTS.items():
        case = results[name]
        assert get_finding(case) == ("interaction" if " " in nodes else "node", engine, nodes), name
        assert len(onnx.load(Path(case.diagnosis.reproducer, "model.onnx")).graph.node) == len(nodes.split())
        if "hang" not in name:  # the search already ran that reproducer, which costs a timeout
            rerun = run_reproducer(pipeline, case)
            assert rerun.red, name
            assert (rerun.fault and rerun.fault.kind) == (case.fault and case.fault.kind), name
    assert {name: case.diagnosis.fix for name, case in results.items() if case.diagnosis.fix} == {
        "ort_layernorm_keepdims": {"engines": {"ort": {"optimization": "disabled"}}},
        "ort_cast_div_mul": {"engines": {"ort": {"optimization": "disabled"}}},
        "ort_pad_maxpool": {"engines": {"ort": {"optimization": "disabled"}}},
        "expand_matmul": {"engines": {"tract": {"prepare": ["rewrite"]}}},
        "gather_nd_negative": {"engines": {"tract": {"prepare": ["rewrite"]}}},
        "lstm_reverse": {"engines": {"tract": {"prepare": ["rewrite"]}}},
        # Pinned, it loads and then gives wrong values, so `pin` is not a workaround.
        "optimiser_hang": {"engines": {"tract": {"prepare": ["rewrite"]}}},
    }
    # A load failure and the parity error that follows from it are one cause.
    assert cases["m5.load[ort]"].diagnosis == cases["m5"].diagnosis
    assert len(list((tmp_path / "out").iterdir())) == len(KNOWN_FAULTS)
    assert "ORT_ENABLE_ALL" in Path(cases["m4"].diagnosis.reproducer, "report.md").read_text()


def test_fault_is_located_in_every_case_configuration(tmp_path, diagnose, pipeline):
    embedded = build(tmp_path / "buried.onnx", EMBEDDED_RNN, **RNN_WEIGHTS)
    onnx.save(onnx.load(embedded), tmp_path / "external.onnx", save_as_external_data=True, size_threshold=0)
    build(tmp_path / "renamed.onnx", EMBEDDED_RNN.replace(" x)", " u)").replace("(x)", "(u)"), **RNN_WEIGHTS)
    branches = f"""(float[3,1,4] x, bool c) => (float[3,1,1,4] y) {{
        a = Sin(x)
        y = If(c) <
            then_branch = yes () => (float[3,1,1,4] p) {{
                k = Cos(a) b = {REVERSE_RNN}(k, W, R) p = Atan(b) }},
            else_branch = no () => (float[3,1,1,4] q) {{ q = Unsqueeze(a, axis) }}>
    }}"""
    build(tmp_path / "branch.onnx", branches, axis=[1], **RNN_WEIGHTS)
    scanning = f"""(float[2,3,1,4] x) => (float[2,3,1,1,4] y) {{
        a = Sin(x)
        b = Scan<num_scan_inputs=1, body = g (float[3,1,4] row) => (float[3,1,1,4] out) {{
            out = {REVERSE_RNN}(row, W, R) }}>(a)
        y = Atan(b)
    }}"""
    build(tmp_path / "scan.onnx", scanning, **RNN_WEIGHTS)
    # The state is zero at first, and the RNN's direction does not matter then.
    stateful = f"""(float[3,1,4] x, float[3,1,4] state) => (float[3,1,1,4] y, float[3,1,4] next) {{
        next = Add(state, x) y = {REVERSE_RNN}(state, W, R) }}"""
    build(tmp_path / "later.onnx", stateful, **RNN_WEIGHTS)
    # The index is 1, then 0, and then -1, which is legal and aborts tract.
    counting = """(float[3,2] x, int64[2,1] at) => (float[2,2] y, int64[2,1] next) {
        next = Sub(at, one) a = Sin(x) y = GatherND(a, at) }"""
    build(tmp_path / "aborts_later.onnx", counting, one=[1])
    # The first difference is multiplied by zero.
    decoy = f"""(float[3,1,4] x) => (float[3,1,1,4] y) {{
        f = {REVERSE_RNN}(x, W, R) g = Sin(f) h = Cos(g) k = Neg(h) a = Abs(k)
        b = Mul(a, zero) c = Add(b, x) d = ReduceMax<keepdims=0>(c, axis)
        e = Sin(d) y = {REVERSE_RNN}(e, W, R) }}"""
    build(tmp_path / "decoy.onnx", decoy, zero=0.0, axis=[0], **RNN_WEIGHTS)
    build(
        tmp_path / "unknown_op.onnx",
        "(float[3,3] x) => (float y) { a = Sin(x) b = Cos(a) c = Det(b) y = Abs(c) }",
    )
    x = np.float32(RANDOM.normal(size=(3, 1, 4)))
    (y,) = onnx.reference.ReferenceEvaluator(str(embedded)).run(None, {"x": x})
    np.savez(tmp_path / "golden.npz", x=x, y=y)
    both = """(float[T,1,4] x) => (float[T,2,1,4] y) {
        a = Sin(x) b = RNN<hidden_size=4, direction="bidirectional">(a, W, R) y = Neg(b) }"""
    build(tmp_path / "pulsed.onnx", both, **{name: np.concatenate([w, w]) for name, w in RNN_WEIGHTS.items()})
    settings = "path: buried.onnx, dims: {T: 3}"
    cases = diagnose(
        "- {path: external.onnx, dims: {T: 3}}",
        "- {name: golden, path: buried.onnx, golden: golden.npz, checks: [golden]}",
        "- {name: sampled, path: buried.onnx, dims: {T: {min: 1, max: 9}}}",
        f"- {{name: cut, {settings}, cut: [b]}}",
        f"- {{name: prepared, {settings}, engines: {{tract: {{prepare: [pin, drop_shape_hints, fold]}}}}}}",
        f"- {{name: reversed, {settings}, reference: tract}}",
        f"- {{name: own, {settings}, engines: {{tract: {{path: renamed.onnx, names: {{x: u}}}}}}}}",
        "- {path: branch.onnx, inputs: {c: {fill: true}}}",
        "- {path: scan.onnx}",
        "- {path: later.onnx, steps: 3, carry: {next: state}, inputs: {state: {fill: 0}}}",
        "- {path: aborts_later.onnx, steps: 4, carry: {next: at}, inputs: {at: {fill: 1}}}",
        "- {path: decoy.onnx}",
        "- {path: unknown_op.onnx}",
        "- {path: pulsed.onnx, dims: {T: 8}, engines: {tract: {pulse: {symbol: T, size: 4}}}}",
    )
    for name in ("external", "golden", "sampled", "cut", "prepared", "reversed", "own", "pulsed"):
        assert get_finding(cases[name]) == ("node", "tract", "RNN#1"), name
    assert get_finding(cases["branch"]) == ("node", "tract", "RNN#1")
    assert get_finding(cases["scan"]) == ("node", "tract", "Scan#1")
    assert (cases["later"].failed_step, *get_finding(cases["later"])) == (1, "node", "tract", "RNN#1")
    assert cases["aborts_later"].failed_step == 2
    assert get_finding(cases["aborts_later"]) == ("node", "tract", "GatherND#2")
    assert get_finding(cases["decoy"]) == ("node", "tract", "RNN#9")
    assert "harmlessly" in get_diagnosis_text(cases["decoy"])
    assert get_finding(cases["unknown_op"]) == ("node", "tract", "Det#2")
    assert '`cut: ["b"]`' in get_diagnosis_text(cases["unknown_op"])
    assert cases["unknown_op"].diagnosis.fix is None
    assert np.load(Path(cases["sampled"].diagnosis.reproducer, "io.npz"))["a"].shape == (2, 1, 4)
    for weights in tmp_path.glob("*.data"):
        weights.unlink()
    for name in ("external", "golden", "prepared", "own", "branch", "later", "pulsed"):
        assert run_reproducer(pipeline, cases[name]).outputs[0].problem == "values", name


def test_no_engine_is_blamed_without_evidence(tmp_path, diagnose):
    dense = "(float[1,4] x) => (float[1,4] y) { h = MatMul(x, w) y = Tanh(h) }"
    build(tmp_path / "dense.onnx")
    build(tmp_path / "other.onnx", dense, w=WEIGHTS + 1)
    np.savez(tmp_path / "stale.npz", x=np.ones((1, 4), "f"), y=np.zeros((1, 4), "f"))
    noisy = (
        "(float[4] x) => (float[4] y) { a = Exp(x) b = Sin(a) n = RandomUniform<shape=[4]>() y = Add(b, n) }"
    )
    build(tmp_path / "random.onnx", noisy)
    # tract multiplies by the reciprocal, and so rounds differently from ORT on any CPU.
    chaotic = "(float[256] x) => (float[256] y) { a = Div(x, three) b = Mul(a, large) y = Sin(b) }"
    build(tmp_path / "chaotic.onnx", chaotic, three=3.0, large=1234567.8)
    quantized = """(float[9999] x) => (float[9999] y) {
        a = Div(x, three) b = Mul(a, fine) c = Cast<to=6>(b) d = Cast<to=1>(c) y = Sin(d) }"""
    build(tmp_path / "quantised.onnx", quantized, three=3.0, fine=567891.2)
    flat = "(float[1,1,50000] x) => (float[1,1,50000] y) { y = InstanceNormalization(x, one, zero) }"
    build(tmp_path / "flat.onnx", flat, one=[1.0], zero=[0.0])
    build(tmp_path / "nan.onnx", "(float[9] x) => (float[9] y) { a = Neg(x) b = Log(a) y = Sin(b) }")
    build(
        tmp_path / "beyond.onnx", "(float[3] x, int64[2] i) => (float[2] y) { a = Sin(x) y = Gather(a, i) }"
    )
    build(tmp_path / "invalid.onnx", "(float[3] x) => (float[3] y) <float[5] a> { a = Sin(x) y = Cos(a) }")
    build(tmp_path / "open.onnx", "(float[1,?] x) => (float[1,?] y) { a = Sin(x) y = Cos(a) }")
    (tmp_path / "junk.onnx").write_text("<html>")
    cases = diagnose(
        "- {name: files, path: dense.onnx, engines: {tract: {path: other.onnx}}}",
        "- {name: stale, path: dense.onnx, golden: stale.npz, checks: [golden]}",
        "- {path: random.onnx}",
        "- {path: chaotic.onnx}",
        "- {path: quantised.onnx}",
        "- {path: flat.onnx, inputs: {x: {fill: 0.3}}}",
        "- {path: nan.onnx}",
        "- {path: beyond.onnx, inputs: {i: {fill: 7}}}",
        "- {path: invalid.onnx}",
        "- {path: open.onnx, checks: [load]}",
        "- {path: junk.onnx}",
        "- {name: unusable, path: dense.onnx, inputs: {x: {file: absent.npy}}}",
        "- {name: declared, path: dense.onnx, outputs: {y: {shape: [2, 2]}}}",
        "- {name: unavailable, path: dense.onnx, engines: {tract: {python: ./absent}}}",
    )
    for name, expected_text in {
        "stale": "agree with each other, and not with the stored values. If those come from",
        "nan": 'Log "Log#1"',
    }.items():
        assert get_finding(cases[name]) == ("unknown", None, ""), name
        assert expected_text in get_diagnosis_text(cases[name]), name
    assert get_finding(cases["files"])[:2] == ("files", None)
    assert get_finding(cases["random"]) == ("nondeterministic", None, "RandomUniform#2")
    assert '`cut: ["b"]`' in get_diagnosis_text(cases["random"])
    assert cases["random"].diagnosis.fix is None
    assert get_finding(cases["chaotic"]) == ("rounding", None, "Sin#2")
    assert get_finding(cases["quantised"]) == ("rounding", None, "Cast#2")
    assert get_finding(cases["flat"]) == ("rounding", None, "InstanceNormalization#0")
    assert get_finding(cases["beyond"]) == ("node", None, "Gather#1")
    assert get_finding(cases["invalid"])[:2] == ("model", None)
    assert "not valid ONNX" in get_diagnosis_text(cases["invalid"])
    assert get_finding(cases["open"]) == ("unknown", "tract", "")
    for name in ("junk", "unusable", "declared", "unavailable"):
        assert (cases[name].red, cases[name].diagnosis) == (True, None), name


def test_reproducer_escapes_names_and_its_script_runs_standalone(tmp_path, diagnose, pipeline):
    model = onnx.load(build(tmp_path / "m.onnx", EMBEDDED_RNN, **RNN_WEIGHTS))
    hostile = "\"'); raise SystemExit(7) #\n```\n# <b>*${HOME} é"
    first, faulty, last = model.graph.node
    faulty.name = hostile
    first.output[0] = faulty.input[0] = "/" + hostile
    faulty.output[0] = last.input[0] = "../" + hostile
    onnx.save(model, tmp_path / "m.onnx")
    *_, case = diagnose("- {name: '../../x', path: m.onnx, dims: {T: 3}, checks: [parity]}").values()
    directory = Path(case.diagnosis.reproducer)
    assert (directory.parent, case.diagnosis.nodes) == (tmp_path / "out", [hostile])
    assert list(yaml.safe_load((directory / "suite.yaml").read_text())["models"][0]["outputs"]) == [
        "../" + hostile
    ]
    assert run_reproducer(pipeline, case).outcome == "failed"
    stored = np.load(directory / "io.npz")
    assert not np.allclose(stored[f"expected/../{hostile}"], stored[f"actual/../{hostile}"], atol=1e-2)
    script = subprocess.run(
        [sys.executable, directory / "reproduce.py"], capture_output=True, text=True, timeout=60
    )
    assert script.returncode == 0, script.stderr
    assert str(stored[f"actual/../{hostile}"]) in script.stdout
    report = (directory / "report.md").read_text("utf-8")
    assert "tract 0." in report
    assert "weights or constants of your model (32 numbers) and data from your inputs" in report
    assert "<b>" not in MarkdownIt("commonmark").render(report)


def test_exhausted_budget_is_reported_and_keeps_the_outcome(diagnose):
    cases = diagnose(fault_entry("lstm_reverse"), fault_entry("expand_matmul"), seconds=0.01)
    for name in ("lstm_reverse", "expand_matmul"):
        assert (cases[name].outcome, *get_finding(cases[name])) == ("failed", "unknown", None, "")
        assert "time for diagnosis ran out" in get_diagnosis_text(cases[name])


def test_amplified_rounding_hides_no_fault_and_undefined_results_get_no_blame(tmp_path, diagnose):
    def generate_normal(scale, *shape):
        return np.float32(np.random.default_rng(0).normal(0, scale, shape))

    rnn = '(float[300,1,64] x) => (float[300,1,1,64] y) { y = RNN<hidden_size=64, direction="%s">(x, w, r) }'
    for direction in ("forward", "reverse"):
        build(
            tmp_path / f"{direction}.onnx",
            rnn % direction,
            w=generate_normal(0.1, 1, 64, 64),
            r=generate_normal(0.5, 1, 64, 64),
        )
    pair = "a = Tanh(x) b = Mul(a, k) c = Sin(b) e = Expand(c, s) y = MatMul(e, w)"
    graph = f"(float[1,6,1] x) => (float[1,6,7] y) {{ {pair} }}"
    build(tmp_path / "hidden.onnx", graph, k=1e7, s=[1, 6, 5], w=generate_normal(1, 5, 7))
    build(tmp_path / "cast.onnx", "(float[64] x) => (int32[64] y) { a = Log(x) y = Cast<to=6>(a) }")
    build(tmp_path / "half.onnx", "(float[64] x) => (float[64] y) { a = Mul(x, k) y = Mul(a, a) }", k=1e3)
    cases = diagnose(
        *(f"- path: {name}.onnx" for name in ("forward", "reverse", "hidden", "cast")),
        "- {path: half.onnx, engines: {tract: {precision: f16}}}",
    )
    results = {case.model: case.diagnosis for case in cases.values() if case.red}
    assert {name: (diagnosis.verdict, diagnosis.blame) for name, diagnosis in results.items()} == {
        "forward": ("rounding", None),
        "reverse": ("node", None),
        "hidden": ("interaction", "tract"),
        "cast": ("node", None),
        "half": ("node", None),
    }


def test_golden_file_confirmed_by_an_oracle_is_not_reported_as_stale(tmp_path, diagnose):
    build(tmp_path / "m.onnx", "(float[1,2,3,3] x) => (float[1,2,1,1] y) { y = GlobalLpPool(x) }", opset=22)
    x = np.float32(np.random.default_rng(0).normal(size=(1, 2, 3, 3)))
    np.savez(tmp_path / "g.npz", x=x, y=np.sqrt(np.square(x).sum((2, 3), keepdims=True)))
    results = diagnose("- {path: m.onnx, golden: g.npz, checks: golden}")["m"].diagnosis
    assert (results.verdict, results.nodes) == ("node", ["GlobalLpPool#0"])
