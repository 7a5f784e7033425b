"""Each rewrite preserves the result on ONNX Runtime, and does not apply where it would change it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parity_run.errors import UnusableError
from parity_run.graph.protos import read_model
from parity_run.graph.rewrites import rewrite_model
from rewriting import build_model, create_int64, draw_normal, outputs_agree, rewrite_copy, run_on_ort

quick = settings(max_examples=30)
sizes = st.integers(0, 3)


def check_rule(model, inputs, rule, tolerance=0.0, fires=True, expected=None):
    after, fired = rewrite_copy(model)
    assert fires is None or (rule in fired) == fires, fired
    assert outputs_agree(run_on_ort(after, inputs), expected or run_on_ort(model, inputs), tolerance)
    assert [port.SerializeToString() for port in (*after.graph.input, *after.graph.output)] == [
        port.SerializeToString() for port in (*model.graph.input, *model.graph.output)
    ]
    if not fired:
        assert after.SerializeToString() == model.SerializeToString()
    assert rewrite_copy(after)[1] == [], "a second pass has nothing to do"
    return after


def build_unary_model(dims, body, opset=17, result="float", **weights):
    declared = f"[{','.join(map(str, dims))}]" if dims else ""
    return build_model(f"(float{declared} x) => ({result} y) {{ {body} }}", opset, **weights)


@quick
@given(st.lists(sizes, min_size=1, max_size=4), st.sampled_from([9, 11, 12]))
def test_squeeze_without_axes(shape, opset):
    check_rule(
        build_unary_model(shape, "y = Squeeze(x)", opset), {"x": draw_normal(*shape)}, "squeeze_without_axes"
    )


def test_a_squeeze_of_a_dynamic_dimension_is_kept_regardless_of_value_info():
    model = build_unary_model(["N", 1], "h = Relu(x) y = Squeeze(h)", 11)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("h", 1, [1, 1]))
    check_rule(model, {"x": draw_normal(3, 1)}, "squeeze_without_axes", fires=False)


def test_an_overridable_initializer_determines_no_shape():
    graph = "(float[6] x, int64[2] s) => (float y) { h = Reshape(x, s) y = Squeeze(h) }"
    inputs = {"x": draw_normal(6), "s": create_int64(2, 3)}
    check_rule(build_model(graph, 11, s=create_int64(1, 6)), inputs, "squeeze_without_axes", fires=False)


@quick
@given(st.permutations([0, 2, 3]), st.tuples(*[st.sampled_from([0, -4])] * 3), st.sampled_from([11, 13]))
def test_squeeze_unsorted_axes(axes, shifts, opset):
    written = [axis + shift for axis, shift in zip(axes, shifts, strict=True)]
    body = f"y = Squeeze<axes={written}>(x)" if opset < 13 else "y = Squeeze(x, a)"
    model = build_unary_model([1, "N", 1, 1], body, opset, a=create_int64(*written))
    check_rule(model, {"x": draw_normal(1, 3, 1, 1)}, "squeeze_unsorted_axes", fires=axes != sorted(axes))


@settings(max_examples=150)
@given(
    st.lists(st.tuples(sizes, st.booleans()), min_size=2, max_size=4), st.sampled_from([11, 14]), st.data()
)
def test_open_flatten(dims, opset, data):
    axis = data.draw(st.integers(-len(dims), len(dims)))
    declared = ["N" if is_open else size for size, is_open in dims]
    fires = False if declared.count("N") < 2 else True if opset >= 14 else None
    model = build_unary_model(declared, f"y = Flatten<axis={axis}>(x)", opset)
    check_rule(model, {"x": draw_normal(*(size for size, _ in dims))}, "open_flatten", fires=fires)


@quick
@given(st.lists(st.integers(-2, 2), min_size=4, max_size=4), st.sampled_from([9, 13, 18]))
def test_negative_pads(pads, opset):
    body = {9: f"y = Pad<pads={pads}, value=2.0>(x)", 13: "y = Pad(x, p, v)", 18: "y = Pad(x, p, v, a)"}[
        opset
    ]
    model = build_unary_model(
        ["N", 6], body, opset, p=create_int64(*pads), v=np.float32(2), a=create_int64(-1, 0)
    )
    check_rule(model, {"x": draw_normal(5, 6)}, "negative_pads", fires=min(pads) < 0)


@quick
@given(st.lists(sizes, min_size=1, max_size=3))
def test_default_fill(shape):
    check_rule(
        build_unary_model(shape, "s = Shape(x) y = ConstantOfShape(s)"),
        {"x": draw_normal(*shape)},
        "default_fill",
    )


@quick
@given(st.integers(1, 2), st.integers(8, 30), st.integers(1, 5))
def test_stft_of_matrix(batch, samples, hop):
    model = build_unary_model(["B", "S"], "y = STFT(x, hop, w)", hop=np.int64(hop), w=draw_normal(8))
    check_rule(model, {"x": draw_normal(batch, samples)}, "stft_of_matrix")


@quick
@given(sizes, st.sampled_from([0, 1, -1]), st.sampled_from([-(2**63), 1 - 2**63, -3]))
def test_open_flip(size, axis, end):
    model = build_unary_model(
        ["A", "B"], "y = Slice(x, m, e, a, m)", m=create_int64(-1), e=create_int64(end), a=create_int64(axis)
    )
    check_rule(model, {"x": draw_normal(size + 1, 4)}, "open_flip", fires=end != -3)


@quick
@given(st.lists(st.tuples(st.integers(-3, 2), st.integers(-4, 3)), min_size=2, max_size=2), st.booleans())
@pytest.mark.parametrize("node", ["GatherND(x, i)", "GatherND<batch_dims=1>(x, i)", "ScatterND(x, i, u)"])
def test_negative_indices(node, rows, fixed):
    shape = (2, 3, 4) if "batch" in node else (3, 4)
    declared = ",".join(map(str, shape if fixed else "ABC"[: len(shape)]))
    model = build_model(
        f"(float[{declared}] x, int64[2,2] i) => (float y) {{ y = {node} }}", u=np.float32([5, 5])
    )
    check_rule(model, {"x": draw_normal(*shape), "i": create_int64(*rows)}, "negative_indices")


@pytest.mark.parametrize("indices", ["n = NonZero(x) i = Transpose(n)", "i = Identity(c)"])
def test_indices_that_cannot_be_negative_stay(indices):
    model = build_unary_model([3, 4], f"{indices} y = GatherND(x, i)", c=create_int64([0, 1]))
    check_rule(model, {"x": draw_normal(3, 4)}, "negative_indices", fires=False)


@quick
@given(
    st.sampled_from(["(x)", "(x, two)", "(x, parts)"]), st.integers(-3, 2), st.integers(0, 1), st.booleans()
)
def test_split_sequence(operands, index, keep, fixed):
    keep = keep if operands == "(x)" else 1
    body = f"s = SplitToSequence<axis=-1, keepdims={keep}>{operands} y = SequenceAt(s, i)"
    model = build_unary_model(
        [2, 5 if fixed else "N"], body, two=np.int64(2), parts=create_int64(1, 3, 1), i=np.int64(index)
    )
    fires = fixed or index >= 0 or "two" not in operands
    after = check_rule(model, {"x": draw_normal(2, 5)}, "split_sequence", fires=fires)
    assert ("SplitToSequence" in [node.op_type for node in after.graph.node]) != fires


@quick
@given(st.tuples(*[st.sampled_from([1.0, 1.5, 2.0, 3.0, 7.0])] * 2), st.sampled_from([7, 9]))
def test_nearest_upsample(factors, opset):
    scales = [1.0, 1.0, *factors]
    body = f"y = Upsample<scales={scales}>(x)" if opset == 7 else "y = Upsample(x, s)"
    model = build_unary_model(["N", 2, 3, 4], body, opset, s=np.float32(scales))
    check_rule(model, {"x": draw_normal(2, 2, 3, 4)}, "nearest_upsample", fires=1.5 not in factors)


@quick
@given(st.integers(-2, 6), st.integers(0, 1), st.sampled_from([(1, "float"), (7, "int64")]))
def test_repeated_range(count, start, kind):
    graph = f"""(int64 n) => ({kind[1]} y) {{
        first = Range(start, n, one)
        column = Unsqueeze(first, axes)
        s = Shape(column)
        size = Gather(s, one)
        limit = Cast<to={kind[0]}>(size)
        y = Range(zero, limit, step)
    }}"""
    number = np.float32 if kind[0] == 1 else np.int64
    model = build_model(
        graph, start=np.int64(start), one=np.int64(1), axes=create_int64(0), zero=number(0), step=number(1)
    )
    check_rule(model, {"n": np.array(count)}, "repeated_range", fires=start == 0)


@quick
@given(sizes, sizes, st.sampled_from(["r, n", "n, r"]))
def test_range_times_size(rows, columns, operands):
    body = f"s = Shape(x) m = Gather(s, zero) n = Gather(s, one) r = Range(zero, m, one) y = Mul({operands})"
    model = build_unary_model(["A", "B"], body, result="int64", zero=np.int64(0), one=np.int64(1))
    check_rule(model, {"x": draw_normal(rows, columns)}, "range_times_size")


@quick
@given(sizes, st.sampled_from(["Less", "LessOrEqual", "Greater", "GreaterOrEqual"]), st.booleans())
def test_open_causal_mask(count, comparison, fixed):
    body = f"""s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) column = Unsqueeze(r, axes)
        shifted = Add(r, one) y = {comparison}(shifted, column)"""
    model = build_unary_model(
        [count if fixed else "N"],
        body,
        result="bool",
        zero=np.int64(0),
        one=np.int64(1),
        axes=create_int64(1),
    )
    check_rule(model, {"x": draw_normal(count)}, "open_causal_mask", fires=None if fixed else True)


@quick
@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(-4, -1), st.sampled_from(["int32", "int64"]))
def test_descending_range(start, limit, step, dtype):
    model = build_model(
        f"({dtype} a, {dtype} b) => ({dtype} y) {{ y = Range(a, b, c) }}", c=np.array(step, dtype)
    )
    check_rule(model, {"a": np.array(start, dtype), "b": np.array(limit, dtype)}, "descending_range")


@quick
@given(
    st.sampled_from([(1, 1), (3, 1), (1, 4), (4,), (2, 1, 1)]),
    st.sampled_from([(3, 4), (1, 4), (2, 3, 4)]),
    st.sampled_from(["Identity", "Tanh"]),
    st.sampled_from([np.nan, np.inf, 1.5]),
)
def test_expand_before_matmul(shape, target, between, special):
    x = draw_normal(*shape)
    x.flat[0] = special
    body = f"e = Expand(x, s) t = {between}(e) y = MatMul(t, w)"
    fires = np.broadcast_shapes(shape, target) != shape
    check_rule(
        build_unary_model(shape, body, s=create_int64(*target), w=draw_normal(4, 2)),
        {"x": x},
        "expand_before_matmul",
        fires=fires,
    )


@pytest.mark.parametrize(("columns", "repeats"), [(1, 4), (2, 2)])
def test_a_tile_is_rewritten_only_where_it_broadcasts(columns, repeats):
    model = build_unary_model(
        ["N", columns], "t = Tile(x, r) y = MatMul(t, w)", r=create_int64(1, repeats), w=draw_normal(4, 2)
    )
    check_rule(model, {"x": draw_normal(3, columns)}, "expand_before_matmul", fires=columns == 1)


@quick
@given(st.integers(-3, 2), st.sampled_from([11, 13, 18]), st.sampled_from([1, 300]))
def test_stable_log_softmax(axis, opset, spread):
    model = build_unary_model(["N", 3, 4], f"y = LogSoftmax<axis={axis}>(x)", opset)
    check_rule(model, {"x": draw_normal(2, 3, 4) * spread}, "stable_log_softmax", 1e-6)


@quick
@given(st.lists(st.floats(width=32), min_size=1, max_size=5))
def test_stable_softplus(values):
    check_rule(
        build_unary_model(["N"], "y = Softplus(x)"), {"x": np.float32(values)}, "stable_softplus", 1e-6
    )


@quick
@given(st.integers(1, 3), st.sampled_from([1, 3]), st.booleans())
def test_scaler(rows, count, has_rows):
    body = f"y = ai.onnx.ml.Scaler<offset={[0.5, -1.0, 2.0][:count]}, scale={[3.0, 0.1, 7.0][:count]}>(x)"
    shape = (rows, 3) if has_rows else (3,)
    check_rule(build_unary_model(shape, body), {"x": draw_normal(*shape)}, "scaler")


@st.composite
def recurrent_layers(draw):
    """Draw a recurrent layer's operator, attributes, inputs and outputs."""
    kind = draw(st.sampled_from(["LSTM", "GRU", "RNN"]))
    direction = draw(st.sampled_from(["forward", "reverse", "reverse", "bidirectional"]))
    sides, gates = 2 if direction == "bidirectional" else 1, {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    steps, batch = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    lengths = draw(st.lists(st.integers(0, steps), min_size=batch, max_size=batch))
    inputs = {
        "x": draw_normal(steps, batch, 5),
        "w": draw_normal(sides, gates * 2, 5),
        "r": draw_normal(sides, gates * 2, 2),
    }
    optional = {
        "b": draw_normal(sides, gates * 4),
        "lengths": np.int32(lengths),
        "h": draw_normal(sides, batch, 2),
    }
    if kind == "LSTM":
        optional |= {"c": -draw_normal(sides, batch, 2), "p": draw_normal(sides, 6)}
    chosen = [name if draw(st.booleans()) else "" for name in optional]
    outputs = ["y", "y_h", "y_c"][: 3 if kind == "LSTM" else 2]
    used = draw(st.sets(st.sampled_from(outputs), min_size=1))
    attributes = {"direction": direction, "hidden_size": 2}
    if draw(st.booleans()):
        names = {
            "LSTM": ["HardSigmoid", "Relu", "Softsign"],
            "GRU": ["HardSigmoid", "LeakyRelu"],
            "RNN": ["Relu"],
        }
        attributes["activations"] = names[kind] * sides
        if kind == "GRU" and draw(st.booleans()):
            attributes["activation_alpha"] = [0.3, 0.1, 0.15, 0.4][: 2 * sides]
            attributes["activation_beta"] = [0.4, 0.6][:sides]
    if kind == "GRU":
        attributes["linear_before_reset"] = draw(st.integers(0, 1))
    if draw(st.integers(0, 4)) == 0:
        attributes["clip"] = 0.8
    names = [*inputs, *chosen]
    inputs |= {name: optional[name] for name in chosen if name}
    return onnx.helper.make_node(
        kind, names, [name * (name in used) for name in outputs], **attributes
    ), inputs


def build_layer_model(node, inputs, opset=17):
    def port(name, values):
        element_type = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
        return onnx.helper.make_tensor_value_info(name, element_type, [None] * values.ndim)

    outputs = [onnx.helper.make_tensor_value_info(name, 1, None) for name in node.output if name]
    graph = onnx.helper.make_graph([node], "g", [port(*item) for item in inputs.items()], outputs)
    return onnx.helper.make_model(graph, ir_version=9, opset_imports=[onnx.helper.make_opsetid("", opset)])


@settings(max_examples=200)
@given(recurrent_layers(), st.sampled_from([9, 11, 17]))
def test_recurrent_layers(layer, opset):
    node, inputs = layer
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
    special = "activations" in attributes or "lengths" in inputs
    if special and opset >= 11 and "clip" not in attributes and "p" not in inputs:
        check_rule(build_layer_model(node, inputs, opset), inputs, "recurrence_as_scan", 1e-5)
    elif attributes["direction"] == b"reverse" and "activation_alpha" not in attributes:
        check_rule(build_layer_model(node, inputs, opset), inputs, "reverse_recurrence", 1e-6)
    else:
        missing = "h" not in inputs or (node.op_type == "LSTM" and "c" not in inputs)
        check_rule(
            build_layer_model(node, inputs, opset), inputs, "missing_initial_state", 1e-6, fires=missing
        )


@quick
@given(recurrent_layers())
def test_batch_first_recurrence(layer):
    """ORT runs only layout 0, so that gives the right values."""
    node, inputs = layer
    outputs = run_on_ort(build_layer_model(node, inputs), inputs)
    expected = [values.transpose((2, 0, 1, 3) if values.ndim == 4 else (1, 0, 2)) for values in outputs]
    node.attribute.append(onnx.helper.make_attribute("layout", 1))
    inputs = {name: x.swapaxes(0, 1).copy() if name in ("x", "h", "c") else x for name, x in inputs.items()}
    check_rule(build_layer_model(node, inputs), inputs, "batch_first_recurrence", 1e-5, expected=expected)


@quick
@given(st.integers(1, 3), st.sampled_from(["a, a", "a, b", "a, c"]), st.booleans())
def test_shared_initial_state(batch, states, fixed):
    size = batch if fixed else "B"
    graph = f"""(float[T,{size},3] x, float[1,{size},2] h) => (float y, float y_c) {{
        a = Tanh(h) b = Tanh(h) c = Sin(h)
        y, "", y_c = LSTM<hidden_size=2>(x, w, r, "", "", {states})
    }}"""
    model = build_model(graph, w=draw_normal(1, 8, 3), r=draw_normal(1, 8, 2))
    inputs = {"x": draw_normal(3, batch, 3), "h": draw_normal(1, batch, 2)}
    check_rule(model, inputs, "shared_initial_state", fires=(batch > 1 or not fixed) and states != "a, c")


@quick
@given(st.integers(1, 3), st.sampled_from(["", ', "", "", z, z']))
def test_an_lstm_that_starts_from_one_constant_and_gives_its_cell(batch, states):
    graph = (
        f"(float[3,{batch},3] x) => (float y, float c) {{ y, h, c = LSTM<hidden_size=2>(x, w, r {states}) }}"
    )
    model = build_model(graph, w=draw_normal(1, 8, 3), r=draw_normal(1, 8, 2), z=draw_normal(1, batch, 2))
    check_rule(model, {"x": draw_normal(3, batch, 3)}, "recurrence_as_scan", 1e-5, fires=batch > 1)


FUNCTIONS = """
<domain: "local", opset_import: ["": {opset}]>
Leak <slope: float = 0.25> (a) => (b) {{ h = LeakyRelu<alpha: float = @slope>(a) b = Add(h, a) }}
<domain: "local", opset_import: ["": {opset}, "local": 1]>
Twice <first> (a) => (b) {{ h = local.Leak<slope: float = @first>(a) b = local.Leak(h) }}
"""


@quick
@given(st.sampled_from([0.5, 2.0]), st.booleans(), st.sampled_from([16, 17]))
def test_local_functions(slope, branch, opset):
    graph = f"""(float[N] x, bool c) => (float y) {{
        [mine] h = Neg(x)
        g = local.Twice<first={slope}>(h)
        y = If(c) <then_branch = t () => (float[N] a) {{ a = local.Leak(g) }},
                   else_branch = e () => (float[N] b) {{ b = local.Twice<first=3.0>(g) }}>
    }}"""
    model = build_model(graph, 17, FUNCTIONS.format(opset=opset))
    after = check_rule(model, {"x": draw_normal(9), "c": np.array(branch)}, "local_functions")
    assert not after.functions
    assert after.graph.node[0].SerializeToString() == model.graph.node[0].SerializeToString()


def test_a_function_with_a_body_and_operands_left_out():
    functions = """<domain: "local", opset_import: ["": 17, "ai.onnx.ml": 3]>
    Pick <slope> (a, c, low) => (b, unused) {
        h = Clip(a, low)
        unused = Neg(h)
        b = If(c) <then_branch = t () => (float[N] x) { x = LeakyRelu<alpha: float = @slope>(h) },
                   else_branch = e () => (float[N] y) { y = Sin(unused) }>
    }"""
    graph = """(float[N] x, bool c) => (float y) {
        h, other = local.Pick(x, c)
        y, "" = local.Pick<slope=0.5>(h, c, low)
    }"""
    for branch in (True, False):
        model = build_model(graph, 17, functions, low=np.float32(-0.005))
        check_rule(model, {"x": draw_normal(9), "c": np.array(branch)}, "local_functions")


def build_function_chain(count, last):
    head = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    calls = [
        f"{head} F{at} (a) => (b) {{ h = local.F{at + 1}(a) b = local.F{at + 1}(h) }}" for at in range(count)
    ]
    functions = " ".join([*calls, f"{head} F{count} (a) => (b) {{ b = {last}(a) }}"])
    return build_model("(float[2] x) => (float y) { y = local.F0(x) }", 17, functions)


def test_unbounded_function_expansion_is_rejected():
    assert rewrite_copy(build_function_chain(2, "Neg"))[1] == ["local_functions"]
    with pytest.raises(UnusableError, match="calls itself"):
        rewrite_copy(build_function_chain(2, "local.F0"))
    with pytest.raises(UnusableError, match="over 1,000,000 nodes"):
        rewrite_copy(build_function_chain(40, "Neg"))


def test_a_function_with_an_incompatible_opset_is_not_inlined():
    function = '<domain: "local", opset_import: ["": 11]> F (a) => (b) { b = Softmax(a) }'
    assert (
        rewrite_copy(build_model("(float[2,3,4] x) => (float y) { y = local.F(x) }", 17, function))[1] == []
    )


BODIES = {
    "If": """y = If(c) <then_branch = t () => (float[?,?] a) { h = Neg(x) a = Flatten<axis=2>(h) },
                        else_branch = e () => (float[?,?] a) { h = Relu(x) a = Flatten<axis=1>(h) }>""",
    "Loop": """y = Loop(two, "") <body = b (int64 i, bool go) => (bool on, float[?,?] a) {
                   on = Identity(go) a = Flatten<axis=2>(x) }>""",
    "Scan": """y = Scan(x) <num_scan_inputs=1, body = b (float[?,?] row) => (float[?,?] a) {
                   a = Flatten<axis=0>(row) }>""",
}


@pytest.mark.parametrize("branch", [True, False])
@pytest.mark.parametrize("body", BODIES)
def test_rules_fire_inside_bodies(body, branch):
    model = build_model(f"(float[A,B,C] x, bool c) => (float y) {{ {BODIES[body]} }}", two=np.int64(2))
    after = check_rule(model, {"x": draw_normal(2, 3, 4), "c": np.array(branch)}, "open_flatten")
    assert 'op_type: "Flatten"' not in str(after)


def test_a_loop_may_change_the_shape_that_its_body_declares():
    body = """last, y = Loop(two, "", x) <body = b (int64 i, bool go, float[1,3] v)
        => (bool on, float[?,3] w, float a) {
        on = Identity(go) w = Concat<axis=0>(v, v) s = Squeeze(v) a = ReduceSum<keepdims=0>(s) }>"""
    assert rewrite_copy(build_unary_model([1, 3], body, 11, two=np.int64(2)))[1] == []


def test_names_and_other_nodes_are_kept_and_new_names_are_unique():
    body = '[before] "flat/Constant" = Neg(x) [flat] f = Flatten<axis=2>("flat/Constant") [after] y = Relu(f)'
    model = build_unary_model(["A", "B", 4], body)
    after = check_rule(model, {"x": draw_normal(2, 3, 4)}, "open_flatten")
    nodes = {node.name: node for node in after.graph.node}
    assert len(nodes) == len(after.graph.node)
    assert (nodes["flat"].op_type, nodes["flat"].output) == ("Reshape", ["f"])
    assert [str(nodes[name]) for name in ("before", "after")] == [str(model.graph.node[at]) for at in (0, 2)]


def test_external_weights_are_neither_read_nor_lost(tmp_path):
    body = 'h = local.Leak(x) y = RNN<hidden_size=2, direction="reverse">(h, w, r)'
    graph = f"(float[3,1,4] x) => (float y) {{ {body} }}"
    model = build_model(graph, 17, FUNCTIONS.format(opset=17), w=draw_normal(1, 2, 4), r=draw_normal(1, 2, 2))
    expected = run_on_ort(model, inputs := {"x": draw_normal(3, 1, 4)})
    onnx.save(
        model, path := tmp_path / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0
    )
    (tmp_path / "w.bin").rename(tmp_path / "away")
    model = read_model(str(path))
    assert rewrite_model(model) == ["local_functions", "reverse_recurrence"]
    (tmp_path / "away").rename(tmp_path / "w.bin")
    path.write_bytes(model.SerializeToString())
    assert outputs_agree(run_on_ort(onnx.load(path), inputs), expected, 1e-6)


@pytest.mark.parametrize(
    "body",
    [
        "y = Flatten()",
        "y = Range(x)",
        "y = Mul(x)",
        "y = Squeeze(nowhere)",
        "y = local.Softplus(x)",
        "a = Reshape(b, x) b = Reshape(a, x) y = Mul(a, n) s = Shape(x) n = Gather(s, i)",
        "a = Cast<to=7>(b) b = Cast<to=7>(a) y = Range(i, a, one)",
    ],
)
def test_an_invalid_or_foreign_node_is_left_for_the_engines(body):
    assert rewrite_copy(build_unary_model(["A", "B"], body, 11, i=np.int64(0), one=np.int64(1)))[1] == []


def test_onnx_is_not_imported_where_no_rule_applies(tmp_path):
    onnx.save(build_unary_model([2], "h = Mul(x, x) y = Tanh(h)"), path := tmp_path / "m.onnx")
    script = (
        "import sys; from parity_run.graph import protos, rewrites;"
        "print(rewrites.rewrite_model(protos.read_model(sys.argv[1])), 'onnx' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert done.stdout == "[] False\n"
