"""`fold` evaluates constants and `If` conditions, and changes nothing else that an engine could get wrong."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from building import WEIGHTS, build
from parity_run.engines import BASELINE, runtime_for
from parity_run.errors import UnusableError
from parity_run.graph.edits import pin_input_shapes
from parity_run.graph.fold import fold_constants
from parity_run.graph.nodes import iter_graphs
from parity_run.graph.protos import read_model

HALF = WEIGHTS.astype(np.float16)
FUNCTIONS = """<ir_version: 9, opset_import: ["": 18, "local": 1]>
    g ({0}[1,4] x) => ({0}[1,4] y) {{ y = local.Head(x) }}
    <domain: "local", opset_import: ["": 17, "local": 1]>
    Head (a) => (b) {{ h = local.Scaled(a) b = LogSoftmax<axis=-1>(h) }}
    <domain: "local", opset_import: ["": 17]>
    Scaled <slope: float = 30.0> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
"""


def fold_model(path, **shapes):
    def optimize(model):
        (source := path.with_name("source.onnx")).write_bytes(model.SerializeToString())
        runtime_for(BASELINE).fold(str(source), target := str(path.with_name("target.onnx")), False)
        return read_model(target)

    pin_input_shapes(model := read_model(path), shapes)
    fold_constants(model, optimize)
    onnx.checker.check_model(model.SerializeToString(), full_check=True)
    return model


def count_op_types(model):
    found = Counter(node.op_type for graph in iter_graphs(model.graph) for node in graph.node)
    del found["Identity"]
    return found


def run_model(model, **inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


@pytest.mark.parametrize(
    "graph",
    [
        "(float16[1,4] x) => (float16[1,4] y) { h = MatMul(x, half) y = Softmax(h) }",
        "(float16[1,4] x) => (float16[1,4] y) { h = Cast<to=1>(x) k = Cast<to=10>(h) y = Tanh(k) }",
        "(float[1,4] x) => (float[1,4] y) { h = Mish(x) k = HardSwish(h) y = CastLike(k, x) }",
        """(float[1,4] x) => (float[1,4] y) {
            q = QuantizeLinear(x, scale) d = DequantizeLinear(q, scale)
            w = DequantizeLinear(bytes, scale) h = MatMul(d, w) y = Add(h, d)
        }""",
        """(float16[1,4] x, bool c) => (float16[1,4] y) { y = If(c) <
            then_branch = a () => (float16[1,4] p) { p = LogSoftmax(x) },
            else_branch = b () => (float16[1,4] q) { q = MatMul(x, half) }
        > }""",
    ],
    ids=["float16", "casts", "defined by functions", "QDQ", "bodies"],
)
def test_a_model_with_nothing_to_fold_keeps_its_nodes_and_weights(tmp_path, graph):
    weights = {"half": HALF, "scale": 0.1, "bytes": np.int8(WEIGHTS * 10)}
    path = build(tmp_path / "m.onnx", graph, **{name: w for name, w in weights.items() if name in graph})
    before, after = read_model(path), fold_model(path)
    for model in before, after:
        for body in iter_graphs(model.graph):
            del body.value_info[:]
    assert after == before


def test_a_folded_constant_keeps_its_type(tmp_path):
    graph = "(float16[1,4] x) => (float16[1,4] y) { t = Transpose(half) y = MatMul(x, t) }"
    model = fold_model(build(tmp_path / "m.onnx", graph, half=HALF))
    (weight,) = map(onnx.numpy_helper.to_array, model.graph.initializer)
    assert count_op_types(model) == {"MatMul": 1}
    np.testing.assert_array_equal(weight, HALF.T, strict=True)


def test_constants_and_ifs_are_folded_inside_a_loop(tmp_path):
    graph = """(float16[T] x, int64 n) => (float16[T] y) {
        y = Loop(n, yes, x) <body = turn (int64 i, bool go, float16[T] v) => (bool on, float16[T] next) {
            on = Identity(go) shape = Shape(x) size = Squeeze(shape) long = Greater(size, two)
            next = If(long) <
                then_branch = a () => (float16[T] r) { d = Det(w) h = Cast<to=10>(d) r = Mul(v, h) },
                else_branch = b () => (float16[T] r) { r = Softmax(v) }
            >
        }>
    }"""
    path = build(tmp_path / "m.onnx", graph, yes=True, two=2, w=WEIGHTS)
    assert count_op_types(fold_model(path, x=[3])) == {"Loop": 1, "Mul": 1}
    assert count_op_types(fold_model(path, x=[2])) == {"Loop": 1, "Softmax": 1}
    assert count_op_types(fold_model(path))["If"] == 1


def test_the_default_of_an_input_is_no_constant(tmp_path):
    graph = """(float[4] x, bool c) => (float[4] y) { y = If(c) <
        then_branch = a () => (float[4] r) { r = Neg(x) }, else_branch = b () => (float[4] r) { r = Abs(x) }
    > }"""
    assert count_op_types(fold_model(build(tmp_path / "m.onnx", graph, c=True)))["If"] == 1


def test_a_model_from_before_ir_4_stays_valid(tmp_path):
    graph = "(float[4,4] x, float[4,4] w) => (float[4,4] y) { t = Neg(w) y = Add(x, t) }"
    model = onnx.load(path := build(tmp_path / "m.onnx", graph, opset=8, w=WEIGHTS))
    model.ir_version = 3
    del model.opset_import[1:]
    onnx.save(model, path)
    assert count_op_types(fold_model(path)) == {"Add": 1}


def test_local_functions_are_inlined_with_their_attributes_and_bodies(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "local": 1]>
        g (float[2] x, bool c) => (float[2] y) {
            h = local.Twice<slope=3.0>(x, c) k = local.Twice(h, c) y = Add(h, k)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <slope: float = 5.0> (a, c, low) => (b) {
            x = Clip(a, low)
            b = If(c) <
                then_branch = yes () => (float[2] h) { h = local.Leak<alpha: float = @slope>(x) },
                else_branch = no () => (float[2] h) { h = local.Leak(x) }
            >
        }
        <domain: "local", opset_import: ["": 18]>
        Leak <alpha> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }
    """)
    onnx.save(model, path := tmp_path / "m.onnx")
    after = fold_model(path)
    assert count_op_types(after) == {"Clip": 2, "If": 2, "LeakyRelu": 4, "Add": 1}
    for condition, expected in (True, [2, -18]), (False, [2, -0.0101]):
        (got,) = run_model(after, x=np.float32([1, -1]), c=np.array(condition))
        np.testing.assert_allclose(got, expected, rtol=1e-6)


@pytest.mark.parametrize(("last", "words"), [("local.F0", "calls itself"), ("Neg", "over 1,000,000 nodes")])
def test_unbounded_function_expansion_is_rejected(last, words):
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[2] x) => (float[2] y) { y = local.F0(x) }'
    for number, callee in enumerate([*(f"local.F{later}" for later in range(1, 40)), last]):
        text += f'<domain: "local"> F{number} (a) => (b) {{ h = {callee}(a) b = {callee}(h) }}'
    with pytest.raises(UnusableError, match=words):
        fold_constants(onnx.parser.parse_model(text), optimize=lambda model: model)


@st.composite
def nested_ifs(draw, depth=0, source="x"):
    """Return nodes that produce `r<depth>`. Sibling bodies use the same names for different tensors."""
    number = draw(st.integers(1, 9))
    start = f"k{depth} = Constant<value_float={number}.0>() n{depth} = Neg(k{depth}) "
    start += f"h{depth} = {draw(st.sampled_from(['Add', 'Mul']))}({source}, n{depth}) "
    if depth == 3 or draw(st.integers(0, 3)) == 3:
        return f"{start} r{depth} = Abs(h{depth})"
    inner = nested_ifs(depth + 1, f"h{depth}")
    bodies = [
        f"{name}_branch = {name} () => (float[2] r{depth + 1}) {{ {draw(inner)} }}"
        for name in ("then", "else")
    ]
    return f"{start} r{depth} = If({draw(st.sampled_from(['yes', 'no', 'c']))}) <{', '.join(bodies)}>"


@settings(max_examples=25)
@given(nested_ifs())
def test_folding_keeps_the_result_and_leaves_only_what_depends_on_an_input(tmp_path, nodes):
    graph = f"(float[2] x, bool c) => (float[2] r0) {{ no = Not(yes) {nodes} }}"
    path = build(tmp_path / "m.onnx", graph, yes=True)
    before, after = read_model(path), fold_model(path)
    left = [node for body in iter_graphs(after.graph) for node in body.node]
    assert all(node.input == ["c"] for node in left if node.op_type == "If")
    assert not {"Neg", "Not", "Constant"} & set(count_op_types(after))
    for condition in True, False:
        inputs = {"x": np.float32([1, -2]), "c": np.array(condition)}
        np.testing.assert_array_equal(run_model(after, **inputs), run_model(before, **inputs))


@pytest.mark.parametrize(("element", "outcome"), [("float16", "failed"), ("float", "passed")])
def test_a_float16_fault_inside_a_local_function_still_fails(tmp_path, run, element, outcome):
    """In float16, tract's LogSoftmax gives -inf for an unlikely class."""
    onnx.save(onnx.parser.parse_model(FUNCTIONS.format(element)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.array([[1, -1, 0.5, -0.75]], "float16" if "16" in element else "float32"))
    cases = run("models: [{path: m.onnx, inputs: [{file: x.npy}], engines: {tract: {prepare: fold}}}]")
    assert (cases["load[tract]"].outcome, cases["parity[tract]"].outcome) == ("passed", outcome)


def test_fold_is_not_offered_as_a_workaround_for_a_float16_fault(tmp_path, cli):
    build(tmp_path / "m.onnx", "(float16[1,4] x) => (float16[1,4] y) { y = LogSoftmax(x) }")
    np.save(tmp_path / "x.npy", np.float16([[1, -30, 0.5, -22]]))
    (tmp_path / "suite.yaml").write_text("models: [{path: m.onnx, inputs: [{file: x.npy}]}]")
    done = cli("suite.yaml", "--json", "results.json")
    assert done.returncode == 1
    assert "tract is wrong on LogSoftmax" in done.stdout
    assert '"fold"' not in (tmp_path / "results.json").read_text()


def test_large_constants_are_folded_from_external_weights(tmp_path, run):
    graph = """(float[1,32] x) => (float[1,32] y) {
        t = Transpose(w) d = Det(small) h = MatMul(x, t) k = MatMul(h, w)
        y = If(yes) <
            then_branch = a () => (float[1,32] r) { r = Mul(k, d) },
            else_branch = b () => (float[1,32] r) { r = Neg(k) }
        >
    }"""
    weights = np.float32(np.random.default_rng(0).normal(size=(32, 32)))
    path = build(tmp_path / "m.onnx", graph, w=weights, small=WEIGHTS, yes=True)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=64)
    cases = run("models: [{path: m.onnx, engines: {tract: {prepare: fold}}}]")
    assert {case.outcome for case in cases.values()} == {"passed"}
    assert {file.name for file in tmp_path.iterdir()} == {"m.onnx", "w", "suite.yaml"}
