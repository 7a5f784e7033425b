"""`parity-run diagnose --nodes`."""

import json

import numpy as np

from building import WEIGHTS, build, stacked_convolutions

RNN_WEIGHTS = {"W": WEIGHTS[None], "R": WEIGHTS.T[None].copy()}
REVERSE_RNN = 'RNN<hidden_size=4, direction="reverse">'


def get_node_states(cli, tmp_path, suite, *options):
    """Return the first letter of each node's state for each checked case, and the command's stdout."""
    (tmp_path / "s.yaml").write_text(suite)
    process = cli("diagnose", "s.yaml", "--nodes", "--json", "r.json", "-j", "1", *options)
    assert process.returncode == 1, process.stdout + process.stderr
    cases = [case for case in json.loads((tmp_path / "r.json").read_text())["cases"] if case["diagnosis"]]
    node_states = {
        f"{case['model']}.{case['name']}": "".join(
            check["state"][0] for check in case["diagnosis"]["node_checks"]
        )
        for case in cases
    }
    return node_states, process.stdout


def build_suite(tmp_path):
    mixed = f"""(float[3,1,4] x) => (float[3,1,1,4] y, float d, float[3,1,4] n) {{
        a = Sin(x) b = {REVERSE_RNN}(a, W, R) y = Atan(b) square = MatMul(w, w) d = Det(square)
        n = RandomNormalLike(x) }}"""
    build(tmp_path / "mixed.onnx", mixed, w=WEIGHTS, **RNN_WEIGHTS)
    # The state is zero at the first step, and the RNN's direction does not matter then.
    stateful = f"""(float[3,1,4] x, float[3,1,4] state) => (float[3,1,1,4] y, float[3,1,4] next) {{
        next = Add(state, x) b = {REVERSE_RNN}(state, W, R) y = Neg(b) }}"""
    build(tmp_path / "later.onnx", stateful, **RNN_WEIGHTS)
    # A pulsed tract runs both directions forwards.
    both = """(float[T,1,4] x) => (float[T,2,1,4] y) {
        a = Sin(x) b = RNN<hidden_size=4, direction="bidirectional">(a, W, R) y = Neg(b) }"""
    build(tmp_path / "both.onnx", both, **{name: np.concatenate([w, w]) for name, w in RNN_WEIGHTS.items()})
    stacked_convolutions(tmp_path / "convolutions.onnx")
    pulsed = "dims: {T: 10}, engines: {tract: {pulse: {symbol: T, size: 4}}}"
    return f"""
    models:
    - {{path: mixed.onnx}}
    - {{path: later.onnx, steps: 3, carry: {{next: state}}, inputs: {{state: {{fill: 0}}}}}}
    - {{path: convolutions.onnx, {pulsed}}}
    - {{path: both.onnx, {pulsed}}}
    """


def test_each_node_is_right_wrong_failed_or_unchecked(tmp_path, cli):
    graph = '(float[4] x) => (float[4] y) { "a.b-c" = Abs(x) d = Neg("a.b-c") e = Exp(d) y = Neg(e) }'
    build(tmp_path / "inner.onnx", graph)
    x = np.float32([1, -2, 3, -4])
    np.savez(tmp_path / "g.npz", x=x, a_b_c=abs(x), d=abs(x), y=-np.exp(abs(x)))
    golden = "- {path: inner.onnx, golden: g.npz, checks: [golden]}"
    node_states, stdout = get_node_states(cli, tmp_path, build_suite(tmp_path) + golden)
    assert node_states == {
        "mixed.parity[tract]": "rwrrfu",
        "later.parity[tract]": "rwr",
        "convolutions.parity[tract]": "rr",
        "both.parity[tract]": "rwr",
        "inner.golden[ort]": "rwuw",
        "inner.golden[tract]": "rwuw",
    }
    assert "3 right, 1 wrong, 1 failed, 1 unchecked" in stdout
    assert ["wrong", "RNN", "RNN#1", "step", "1:"] in [
        fields[:1] + fields[2:6] for fields in map(str.split, stdout.splitlines())
    ]


def test_cumulative_propagates_errors(tmp_path, cli):
    assert get_node_states(cli, tmp_path, build_suite(tmp_path), "--cumulative")[0] == {
        "mixed.parity[tract]": "rwwrfu",
        "later.parity[tract]": "rww",
        "convolutions.parity[tract]": "rr",
        "both.parity[tract]": "rww",
    }


def test_cumulative_requires_nodes(cli):
    process = cli("diagnose", "s.yaml", "--cumulative")
    assert (process.returncode, process.stderr) == (2, "--cumulative goes with --nodes.\n")
