"""What a probe must not count as a fault, and what its pass must own up to."""

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.checks.probe.cost import cost_of
from parity_run.checks.probe.settings import flow
from parity_run.checks.probe.sizes import LONG, MOST_MULTIPLICATIONS
from parity_run.graph.index import GraphIndex

FAULTY = "engines: {faulty: {fault: wrong, op: Softsign}}"


@pytest.fixture
def probe(tmp_path, run):
    def probe_of(graph, more="", **weights):
        build(tmp_path / "m.onnx", graph, **weights)
        cases = run(f"models: [{{path: m.onnx, {more}}}]")
        assert not any(case.red for case in cases.values() if case.kind != "probe")
        (found,) = (case for case in cases.values() if case.kind == "probe")
        return found

    return probe_of


def test_a_size_that_the_reference_refuses_is_only_noted(probe):
    found = probe("(float[N,4] x) => (float[4] y) { y = Reshape(x, to) }", "engines: {faulty: {}}", to=[4])
    assert found.outcome == "passed"
    assert "not judged, since the reference refuses it: a batch of 3; a batch of 33" in found.notes


def test_an_input_without_a_finite_result_is_dropped(probe):
    found = probe("(float[1,64] x) => (float[1,64] y) { y = Exp(x) }", "engines: {faulty: {}}")
    assert found.outcome == "passed"
    assert "very large values" in next(note for note in found.notes if "no finite result" in note)


def test_a_difference_that_rounding_explains_does_not_count(probe):
    # On large values the sine of a square swings from one rounding step to the next.
    graph = """(float[1,64] x) => (float[1,64] y) {
        a = Abs(x) m = ReduceMax(a) p = Mul(m, one) rare = Greater(p, k) square = Mul(x, x) swing = %s
        odd = Softsign(swing) y = Where(rare, odd, swing) }"""
    noisy = probe(graph % "Sin(square)", FAULTY, k=1e4, one=1.0)
    assert noisy.outcome == "passed"
    assert [one.description for one in noisy.probes if one.status == "inconclusive"] == ["very large values"]
    assert probe(graph % "Tanh(square)", FAULTY, k=1e4, one=1.0).outcome == "failed"


def test_a_float_mask_is_not_taken_for_something_that_rounds(probe):
    graph = """(float[1,8] x, float[1,8] keep) => (float[1,8] y) {
        hidden = Sub(one, keep) bias = Mul(hidden, lowest) z = Add(x, bias)
        a = Abs(x) p = Mul(a, one) rare = Greater(p, k) odd = Softsign(z) y = Where(rare, odd, z) }"""
    assert probe(graph, f"{FAULTY}, inputs: {{keep: {{fill: 1}}}}", k=5.0, one=1.0, lowest=-1e30).red


def test_the_order_of_tied_scores_does_not_count(probe):
    # Where the scores saturate, the planted fault stands for another way to break their ties.
    graph = """(float[1,64] x) => (int64[1,3] y) {
        m = ReduceMax(x) p = Mul(m, one) rare = Greater(p, far) scores = %s
        best, places = TopK(scores, k) odd = Softsign(zero) more = Cast<to=7>(odd)
        other = Add(places, more) y = Where(rare, other, places) }"""
    weights = {"far": 50.0, "one": 1.0, "zero": 0.0, "k": [3]}
    assert probe(graph % "Tanh(x)", FAULTY, **weights).outcome == "passed"
    assert probe(graph % "Identity(x)", FAULTY, **weights).outcome == "failed"


def test_an_input_that_sets_a_size_keeps_its_values(probe):
    graph = """(float[1,4] x, float[1] stretch) => (float[1,?] y) {
        a = Abs(stretch) whole = Cast<to=7>(a) times = Add(whole, one) repeats = Concat<axis=0>(one, times)
        tiled = Tile(x, repeats) s = Size(tiled) rare = Greater(s, usual) odd = Softsign(tiled)
        y = Where(rare, odd, tiled) }"""
    found = probe(graph, FAULTY, one=[1], usual=4)
    assert found.outcome == "passed"
    assert "large values" in found.message


def test_a_written_output_shape_rules_out_a_batch(probe):
    found = probe("(float[N,4] x) => (float[N,4] y) { y = Neg(x) }", "outputs: {y: {shape: [1, 4]}}")
    assert found.outcome == "passed"
    assert "batch" not in found.message


def test_a_pass_tells_of_a_branch_that_never_ran_and_an_output_that_never_changed(probe):
    graph = """(float[4] x, int64 rate) => (float[4] y, float[4] still) {
        low = Less(rate, k)
        y = If(low) <then_branch = t () => (float[4] a) { a = Neg(x) },
                     else_branch = e () => (float[4] b) { b = Relu(x) }>
        still = Identity(w) }"""
    weights = {"k": 16000, "w": np.ones(4, np.float32)}
    written = probe(graph, "engines: {faulty: {}}, inputs: {rate: {fill: 16000}}", **weights)
    assert written.notes == [
        'the `then` branch never ran in If "If#1"',
        'no probe changed the output "still", so its pass proves little',
    ]
    assert "never ran" not in str(probe(graph, "engines: {faulty: {}}", **weights).notes)


def test_an_output_that_is_always_empty_is_an_error(tmp_path, probe):
    graph = """(float[8] x) => (float[8] y, int64[1,?] found) {
        y = Tanh(x) high = Greater(y, k) found = NonZero(high) }"""
    engines = "engines: {faulty: {}}"
    empty = probe(graph, engines, k=2.0)
    assert empty.outcome == "error"
    assert empty.message.startswith('nothing about the output "found" was checked')
    assert probe(graph, engines, k=0.99).outcome == "passed"
    assert probe(graph, f"{engines}, outputs: {{found: {{ignore: true}}}}", k=2.0).outcome == "passed"
    np.save(tmp_path / "x.npy", np.ones(8, np.float32))
    assert probe(graph, f"{engines}, inputs: [{{file: x.npy}}]", k=2.0).outcome == "passed"


def test_an_output_that_is_always_nan_is_an_error(probe):
    graph = "(float[8] x) => (float[8] y, float[8] z) { y = Neg(x) a = Abs(x) b = Sub(k, a) z = Sqrt(b) }"
    assert probe(graph, "engines: {faulty: {}}, outputs: {z: {allow_nan: true}}", k=-1.0).outcome == "error"


def test_wide_attention_gets_no_length_that_would_take_minutes(tmp_path):
    graph = """(float[1,T,W] x) => (float[1,T,W] y) {
        q = MatMul(x, w) k = Transpose<perm=[0,2,1]>(q) s = MatMul(q, k) y = MatMul(s, x) }"""

    def cost_at(width, length):
        model = build(tmp_path / "m.onnx", graph, w=np.zeros((width, width), np.float32))
        return cost_of(GraphIndex.read_inlined(str(model)), ["x"]).of(length)

    assert cost_at(64, LONG) < MOST_MULTIPLICATIONS < cost_at(64, 160 * LONG)
    assert cost_at(64, LONG) < cost_at(1024, LONG)


@given(st.dictionaries(st.text(), st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False))))
def test_the_printed_yaml_reads_back(settings):
    assert yaml.safe_load(flow(settings)) == settings
