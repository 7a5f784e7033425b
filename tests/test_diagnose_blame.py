"""Failures for which the blame, the workaround or the number of causes is easy to get wrong."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from building import FAULTS, build
from parity_run.diagnose.core.causes import compute_fault_key
from parity_run.jobs import JobOptions
from parity_run.pipeline import DiagnosisOptions
from parity_run.plan import Selection
from parity_run.report import html, json, junit, markdown
from parity_run.results import Fault
from test_diagnose import REVERSE_RNN, RNN_WEIGHTS, diagnose, get_diagnosis_text, get_finding  # noqa: F401

# ruff: noqa: F811


def generate_normal(*shape):
    return np.float32(np.random.default_rng(0).normal(size=shape))


def format_fault_entry(name, settings=""):
    return f"- {{name: {name}, path: '{FAULTS / name}/model.onnx', checks: parity, {settings}}}"


def format_entry(name, settings=""):
    return f"- {{path: {name}.onnx, checks: parity, {settings}}}"


def list_findings(case):
    return [
        (diagnosis.verdict, diagnosis.blame, " ".join(diagnosis.nodes))
        for diagnosis in (case.diagnosis, *case.diagnosis.others)
    ]


def test_wrong_engine_is_blamed_despite_misleading_oracles(tmp_path, diagnose):
    lstm = "(float[5,2,4] x) => (float[5,1,2,3] y) { a = Sin(x) y = LSTM<hidden_size=3, %s>(a, W, R) }"
    for name, attributes in {"clip": "clip=0.3", "both": "clip=0.3, input_forget=1"}.items():
        build(
            tmp_path / f"{name}.onnx",
            lstm % attributes,
            W=generate_normal(1, 12, 4),
            R=generate_normal(1, 12, 3),
        )
    cases = diagnose(
        format_fault_entry("gru_relu"),
        format_entry("clip"),
        format_entry("both", "reference: tract"),
        format_fault_entry("qdq_softmax"),
    )
    assert list_findings(cases["gru_relu"]) == [("node", "tract", "n3")]
    assert f"onnx-reference (onnx {onnx.__version__}) abstains" in get_diagnosis_text(cases["gru_relu"])
    for name, ignored in {"clip": "`clip`", "both": "`clip` and `input_forget`"}.items():
        assert list_findings(cases[name]) == [("node", "tract", "LSTM#1")]
        assert f"tract ignores {ignored} of" in get_diagnosis_text(cases[name])
    assert list_findings(cases["qdq_softmax"]) == [("interaction", "tract", "n3 n4 n5")]
    assert "one quantisation step from ort, and far from tract" in get_diagnosis_text(cases["qdq_softmax"])


@pytest.mark.parametrize("nodes", ["y = Mul(x, s)", "a = Mul(x, s) y = Mul(a, k)"])
def test_small_error_among_large_values_is_blamed(tmp_path, diagnose, nodes):
    """A Sigmoid that never reaches 0 is within tolerance, but makes SiLU wrong for large negative inputs.

    tract 0.23.3 has this fault only in its AVX-512 kernel, so the test runtime reproduces it on any CPU.
    """
    silu = f"(float[2,8] x) => (float[2,8] y) {{ s = Sigmoid(x) {nodes} }}"
    build(tmp_path / "silu.onnx", silu, k=3.1)
    np.save(tmp_path / "large.npy", generate_normal(2, 8) * np.float32(1.234567e5))
    settings = (
        "inputs: {x: {file: large.npy}}, engines: {faulty: {fault: floor, op: Sigmoid, curable: false}}"
    )
    case = diagnose(format_entry("silu", settings))["silu"]
    assert get_finding(case)[:2] == ("interaction", "faulty")
    assert list(case.diagnosis.nodes[:2]) == ["Sigmoid#0", "Mul#1"]
    assert "would pass" not in case.message + case.outputs[0].message


def test_model_defect_blames_no_engine(tmp_path, diagnose):
    length = "(float[1,T,4] x) => (float[7,4] y) { a = Sin(x) y = Reshape(a, s) }"
    build(tmp_path / "length.onnx", length, s=[7, 4])
    norm = """(float[3,4] x) => (float[3,4] y) {
        a = Sin(x) y, m, v = BatchNormalization<training_mode=1>(a, one, zero, zero, one) }"""
    build(tmp_path / "norm.onnx", norm, one=[1.0] * 4, zero=[0.0] * 4)
    dropout = "(float[64] x) => (float[64] y) { a = Sin(x) b = Dropout(a, half, on) y = Cos(b) }"
    build(tmp_path / "dropout.onnx", dropout, half=0.5, on=True)
    beside = "(float[3,3] x) => (float y) { a = Dropout(x, half, on) y = Det(a) }"
    build(tmp_path / "beside.onnx", beside, half=0.5, on=True)
    private = onnx.load(build(tmp_path / "private.onnx", "(float[3,3] x) => (float[3,3] y) { y = Relu(x) }"))
    private.graph.node[0].op_type, private.graph.node[0].domain = "Inverse", "com.microsoft"
    private.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(private, tmp_path / "private.onnx")
    build(tmp_path / "types.onnx", "(float[3] x) => (float[3] y) { a = Sin(x) y = Add(a, i) }", i=[1, 2, 3])
    build(tmp_path / "dangling.onnx", "(float[3] x) => (float[3] y) { a = Sin(x) y = Add(a, absent) }")
    build(tmp_path / "cycle.onnx", "(float[3] x) => (float[3] y) { a = Add(x, y) y = Sin(a) }")
    gather = "(float[3] x, int64[N] i) => (float[N] y) { a = Sin(x) y = Gather(a, i) }"
    build(tmp_path / "values.onnx", gather)
    np.save(tmp_path / "i.npy", np.int64([0, 1, 7]))
    traced = f"path: '{FAULTS}/traced_batch_of_one/model.onnx'"
    cases = diagnose(
        f"- {{name: pinned, {traced}, dims: {{batch: [1, 2]}}, engines: {{tract: {{prepare: [pin]}}}}}}",
        f"- {{name: open, {traced}, checks: parity}}",
        format_entry("length", "dims: {T: 9}"),
        format_entry("dropout", "engines: {ort: {optimization: disabled}}"),
        format_entry("values", "inputs: {i: {file: i.npy}}"),
        *map(format_entry, ("norm", "beside", "private", "types", "dangling", "cycle")),
    )
    for name, (nodes, expected_text) in {
        "pinned.load[tract]": ("n3", "runs at batch=1, but at batch=2"),
        "open": ("n3", "`pin` only hides this"),
        "length": ("Reshape#1", "runs at T=7, but at T=9"),
        "norm": ("BatchNormalization#1", "training mode"),
        "dropout": ("Dropout#1", "training mode"),
        "private": ("Inverse#0", "com.microsoft.Inverse"),
        "types": ("Add#1", "not valid ONNX"),
        "dangling": ("", "not valid ONNX"),
        "cycle": ("", "cycle"),
    }.items():
        assert list_findings(cases[name]) == [("model", None, nodes)], name
        assert expected_text in get_diagnosis_text(cases[name]), name
        assert cases[name].diagnosis.reproducer is None, name
    assert list_findings(cases["beside"]) == [("node", "tract", "Det#1"), ("model", None, "Dropout#0")]
    assert list_findings(cases["values"]) == [("node", None, "Gather#1")]


def test_all_causes_are_found_in_one_run_and_appear_in_every_report(tmp_path, pipeline):
    layers = f"""(float[3,1,4] x) => (float[3,1,7] y) {{
        a = {REVERSE_RNN}(x, W, R) b = Squeeze(a, axis) c = {REVERSE_RNN}(b, W, R) d = Squeeze(c, axis)
        e = ReduceMax(d, last) f = Transpose<perm=[1,0,2]>(e) g = Expand(f, s) h = MatMul(g, w)
        y = Transpose<perm=[1,0,2]>(h) }}"""
    weights = {"axis": [1], "last": [2], "s": [1, 3, 5], "w": generate_normal(5, 7), **RNN_WEIGHTS}
    model = onnx.load(build(tmp_path / "layers.onnx", layers, **weights))
    stack = 'File "net.py", line 7, in forward\n    return wide @ self.weight'
    model.graph.node[7].metadata_props.add(key="pkg.torch.onnx.stack_trace", value=stack)
    onnx.save(model, tmp_path / "layers.onnx")
    blocked = """(float[2,3,3] x, int64[2,1] at) => (float[2] y, float[2] z, float[2,3,3] g) {
        a = Sin(x) y = Det(a) b = Cos(x) z = Det(b) g = GatherND(b, at) }"""
    build(tmp_path / "blocked.onnx", blocked)
    entries = [
        format_fault_entry("two_faults", "engines: {tract: {version: 0.23.5}}"),
        format_entry("layers"),
        "- {path: blocked.onnx, seed: [0, 1], inputs: {at: {fill: -1}}}",
    ]
    (suite := tmp_path / "s.yaml").write_text("\n".join(["models:", *entries]))
    run = pipeline.run(pipeline.plan([suite], Selection()), JobOptions(), DiagnosisOptions(600, tmp_path))
    cases = {case.model: case for case in run.cases if case.red}
    assert list_findings(cases["two_faults"]) == [("node", "tract", "n3"), ("interaction", "tract", "n7 n8")]
    assert list_findings(cases["layers"]) == [
        ("node", "tract", "RNN#0"),
        ("interaction", "tract", "Expand#6 MatMul#7"),
    ]
    assert 'The same happens on RNN "RNN#2"' in get_diagnosis_text(cases["layers"])
    assert list_findings(cases["blocked"]) == [("node", "tract", "Det#1"), ("node", "tract", "GatherND#4")]
    assert 'The same happens on Det "Det#3"' in get_diagnosis_text(cases["blocked"])
    for case in cases.values():
        first, second = (Path(diagnosis.reproducer) for diagnosis in (case.diagnosis, *case.diagnosis.others))
        assert (first / "model.onnx").read_bytes() != (second / "model.onnx").read_bytes()
        assert "does not explain" not in get_diagnosis_text(case)
    for report in (junit, markdown, html, json):
        text = report.render(run)
        assert "MatMul#7" in text, report
        assert "return wide @ self.weight" in text, report
    text = markdown.render(run)
    assert text.count("Unimplemented(Det)") == cases["blocked"].message.count("Unimplemented(Det)")
    assert "It blocks 2 more cases: parity[tract,seed=0], parity[tract,seed=1]" in text


def test_unexplained_output_is_reported(tmp_path, diagnose):
    graph = f"""(float[3,1,4] x, float[256] u) => (float[3,1,1,4] y, float[256] z) {{
        y = {REVERSE_RNN}(x, W, R) a = Div(u, three) b = Mul(a, large) z = Sin(b) }}"""
    build(tmp_path / "m.onnx", graph, three=3.0, large=1234567.8, **RNN_WEIGHTS)
    case = diagnose(format_entry("m"))["m"]
    assert list_findings(case) == [("node", "tract", "RNN#0")]
    assert 'does not explain all of the difference in "z".' in get_diagnosis_text(case)


def test_workaround_must_keep_the_suite_valid_and_pass_every_case(tmp_path, pipeline):
    # tract rejects an unnamed dynamic dimension, and `pin` works around that.
    build(tmp_path / "open.onnx", "(float[1,?] x) => (float[1,?] y) { y = Sin(x) }")
    build(tmp_path / "other.onnx", "(float[1,?] x) => (float[1,?] y) { y = Cos(x) }")
    entries = [
        "- {name: cured, path: open.onnx, inputs: {x: {shape: [1, 3]}}}",
        "- {name: grows, path: open.onnx, steps: 3, inputs: {x: {shape: [1, step + 1]}}}",
        "- {name: further, path: open.onnx, inputs: {x: {shape: [1, 3]}}, "
        "engines: {tract: {path: other.onnx}}}",
    ]
    (suite := tmp_path / "s.yaml").write_text("\n".join(["models:", *entries]))
    plan = pipeline.plan([suite], Selection("load[tract]"))
    cases = {
        case.model: case for case in pipeline.run(plan, JobOptions(), DiagnosisOptions(600, tmp_path)).cases
    }
    assert cases["cured"].diagnosis.fix == {"engines": {"tract": {"prepare": ["pin"]}}}
    assert "pin" not in str(cases["grows"].diagnosis.fix)
    assert cases["further"].diagnosis.fix is None
    assert "only gets further: parity[tract] is red, since the outputs differ" in get_diagnosis_text(
        cases["further"]
    )


def test_fault_key_ignores_names_of_neighboring_nodes():
    def compute_key(text):
        return compute_fault_key(Fault("tract", "refused", "optimise", text), ["n10", "n11", "x"])

    first = compute_key('wiring "tap.n10-12/0" into n11.fused: rank mismatch')
    assert first == compute_key('wiring "tap.x-0/0" into n11.fused: rank mismatch')
    assert first != compute_key('wiring "tap.n10-12/0" into n11.fused: type mismatch')
    assert compute_key("no kernel for 'MaxPool'") != compute_key("no kernel for 'Softmax'")
