"""tract rejects each of these models or computes it incorrectly, and is correct after the rewrite."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import tract

from building import FAULTS
from parity_run.graph.rewrites import RULES
from rewriting import (
    build_model,
    create_int64,
    draw_normal,
    outputs_agree,
    rewrite_copy,
    run_on_ort,
    run_on_tract,
)

# A later version may fix a fault. It then only has to be correct on the rewritten model.
HAS_THE_FAULTS = tract.version() == "0.23.9"
ZERO, ONE = np.int64(0), np.int64(1)
SEQUENCES = draw_normal(3, 2, 4)


def build_case(dims, body, x, opset=17, functions="", **weights):
    return build_model(f"(float[{dims}] x) => (float y) {{ {body} }}", opset, functions, **weights), {"x": x}


def build_layer_case(kind, attributes, dims="3,2,4", more="", before="", **weights):
    sides, gates = 2 if "bidirectional" in attributes else 1, {"LSTM": 4, "GRU": 3, "RNN": 1}[kind]
    outputs = ["y", "y_h", "y_c"][: 3 if kind == "LSTM" else 2]
    graph = f"""(float[{dims}] x) => ({", ".join(f"float {name}" for name in outputs)}) {{
        {before} {", ".join(outputs)} = {kind}<hidden_size=5, {attributes}>(x, w, r, b {more})
    }}"""
    weights |= {
        "w": draw_normal(sides, gates * 5, 4),
        "r": draw_normal(sides, gates * 5, 5),
        "b": draw_normal(sides, gates * 10),
    }
    return build_model(graph, **weights), {"x": SEQUENCES}


def load_fault_case(name):
    return onnx.load(FAULTS / name / "model.onnx"), dict(np.load(FAULTS / name / "inputs.npz"))


# As in a speech synthesizer: the durations decide how many frames there are.
FRAMES = """total = ReduceSum<keepdims=0>(x) n = Cast<to=7>(total) first = Range(zero, n, one)
    frames = Cast<to=1>(first) s = Shape(frames) size = Gather(s, zero) limit = Cast<to=1>(size)
    second = Range(start, limit, step) y = Add(second, frames)"""
CAUSAL = """s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) column = Unsqueeze(r, last)
    seen = LessOrEqual(r, column) y = Where(seen, x, low)"""
ZERO_STATE = """s = Shape(x) batch = Gather(s, at) t = Concat<axis=0>(two, batch, five)
    z = ConstantOfShape<value=float[1]{0}>(t)"""
LENGTHS = "first = Gather(x, zero) m = ArgMax<axis=1, keepdims=0>(first) n = Cast<to=6>(m)"

CASES = {
    "local_functions": [
        build_case(
            "2",
            "y = local.F(x)",
            draw_normal(2),
            17,
            '<domain: "local", opset_import: ["": 17]> F (a) => (b) { b = Sin(a) }',
        )
    ],
    "default_fill": [
        build_case("2,3", "z = ConstantOfShape(s) y = MatMul(x, z)", draw_normal(2, 3), s=create_int64(3, 2))
    ],
    "split_sequence": [
        build_case(
            "2,6",
            "s = SplitToSequence<axis=1>(x, n) y = SequenceAt(s, i)",
            draw_normal(2, 6),
            n=np.int64(2),
            i=ONE,
        )
    ],
    "nearest_upsample": [
        build_case("N,2,3,3", "y = Upsample(x, s)", draw_normal(1, 2, 3, 3), 9, s=np.float32([1, 1, 2, 2]))
    ],
    "scaler": [
        build_case("N,2", "y = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[3.0,4.0]>(x)", draw_normal(3, 2))
    ],
    "squeeze_without_axes": [build_case("1,3,1", "y = Squeeze(x)", draw_normal(1, 3, 1), 11)],
    "squeeze_unsorted_axes": [
        build_case("1,3,1", "y = Squeeze(x, a)", draw_normal(1, 3, 1), a=create_int64(-1, 0))
    ],
    "open_flatten": [
        build_case("B,T,4", "y = Flatten<axis=2>(x)", SEQUENCES),
        build_case("B,T,4", "y = Flatten(x)", SEQUENCES, 11),
        build_case("A,B,C,D", "y = Flatten<axis=2>(x)", draw_normal(2, 3, 4, 5)),
    ],
    "negative_pads": [build_case("N,5", "y = Pad(x, p)", draw_normal(2, 5), p=create_int64(0, -1, 0, 2))],
    "stft_of_matrix": [
        build_case(
            "1,32",
            "y = STFT(x, hop, w, n)",
            draw_normal(1, 32),
            hop=np.int64(4),
            w=draw_normal(8),
            n=np.int64(8),
        )
    ],
    "open_flip": [
        build_case(
            "T,2,4",
            "y = Slice(x, m, e, a, m)",
            SEQUENCES,
            m=create_int64(-1),
            e=create_int64(1 - 2**63),
            a=create_int64(0),
        )
    ],
    "negative_indices": [
        load_fault_case("gather_nd_negative"),
        build_case(
            "3,4",
            "n = NonZero(x) t = Transpose(n) f = Cast<to=1>(t) y = GatherND(f, i)",
            draw_normal(3, 4),
            i=create_int64([-1, -2], [0, 1]),
        ),
        build_case("A,B", "y = GatherND(x, i)", draw_normal(3, 4), i=create_int64([-1, -2], [0, 1])),
        build_case(
            "3,4",
            "y = ScatterND(x, i, u)",
            draw_normal(3, 4),
            i=create_int64([-1, -2], [0, 1]),
            u=draw_normal(2),
        ),
    ],
    "repeated_range": [
        build_case(
            "2", FRAMES, np.float32([2, 3]), zero=ZERO, one=ONE, start=np.float32(0), step=np.float32(1)
        )
    ],
    "range_times_size": [
        build_case(
            "A,B",
            """s = Shape(x) m = Gather(s, zero) n = Gather(s, one) r = Range(zero, m, one) i = Mul(r, n)
            flat = Reshape(x, all) y = Gather(flat, i)""",
            draw_normal(3, 4),
            zero=ZERO,
            one=ONE,
            all=create_int64(-1),
        )
    ],
    "open_causal_mask": [
        build_case(
            "T,T", CAUSAL, draw_normal(3, 3), zero=ZERO, one=ONE, last=create_int64(1), low=np.float32(-9)
        )
    ],
    "descending_range": [
        build_case("5", "r = Range(a, b, b) y = Gather(x, r)", draw_normal(5), a=np.int64(4), b=np.int64(-1))
    ],
    "recurrence_as_scan": [
        build_layer_case("LSTM", 'direction="forward"'),
        build_layer_case("GRU", 'activations=["Sigmoid", "Relu"]'),
        build_layer_case("LSTM", 'direction="reverse", activations=["HardSigmoid", "Tanh", "Tanh"]', "T,B,4"),
        build_layer_case("LSTM", 'direction="bidirectional"', "T,B,4", ", n", LENGTHS, zero=ZERO),
        build_layer_case("RNN", 'direction="reverse"', more=", n", n=np.int32([3, 1])),
    ],
    "reverse_recurrence": [
        load_fault_case("lstm_reverse"),
        build_layer_case("LSTM", 'direction="reverse"', "T,B,4"),
        build_layer_case("GRU", 'direction="reverse"', more=", n", n=np.int32([3, 3])),
        build_layer_case("RNN", 'direction="reverse"', "T,2,4"),
    ],
    "missing_initial_state": [build_layer_case("GRU", 'direction="forward"', "T,B,4")],
    "shared_initial_state": [
        build_layer_case(
            "LSTM",
            'direction="bidirectional"',
            "T,B,4",
            ', "", z, z',
            ZERO_STATE,
            at=create_int64(1),
            two=create_int64(2),
            five=create_int64(5),
        )
    ],
    "expand_before_matmul": [
        load_fault_case("expand_matmul"),
        build_case(
            "3,1",
            "e = Expand(x, s) t = Tanh(e) y = Gemm(t, w)",
            draw_normal(3, 1),
            s=create_int64(3, 4),
            w=draw_normal(4, 2),
        ),
        build_case(
            "3,1",
            "e = Expand(x, s) t = Reshape(e, r) y = MatMul(t, w)",
            draw_normal(3, 1),
            s=create_int64(3, 4),
            r=create_int64(1, 3, 4),
            w=draw_normal(4, 2),
        ),
        build_case(
            "3,1",
            "t = Tile(x, s) y = MatMul(t, w)",
            draw_normal(3, 1),
            s=create_int64(1, 4),
            w=draw_normal(4, 2),
        ),
    ],
    "stable_log_softmax": [build_case("N,3", "y = LogSoftmax(x)", draw_normal(2, 3) * 300)],
    "stable_softplus": [build_case("N", "y = Softplus(x)", np.float32([-200, 0, 200]))],
}


def check_workaround(rule, model, inputs, wanted, folder):
    def outcome(candidate):
        got = run_on_tract(candidate, inputs, folder)
        return got if isinstance(got, str) else "right" if outputs_agree(got, wanted, 1e-4) else "wrong"

    after, fired = rewrite_copy(model)
    assert rule in fired
    assert outcome(after) == "right"
    assert not HAS_THE_FAULTS or outcome(model) != "right"


@pytest.mark.parametrize(("rule", "number"), [(rule, at) for rule in CASES for at in range(len(CASES[rule]))])
def test_the_rule_makes_tract_correct(rule, number, tmp_path):
    model, inputs = CASES[rule][number]
    check_workaround(rule, model, inputs, run_on_ort(model, inputs), tmp_path)


def test_a_bidirectional_layer_with_the_batch_first_is_fixed(tmp_path):
    """ORT runs only layout 0, so that gives the right values."""
    y, y_h = run_on_ort(
        build_layer_case("GRU", 'direction="bidirectional"', "2,3,4")[0],
        {"x": SEQUENCES.swapaxes(0, 1).copy()},
    )
    model, inputs = build_layer_case("GRU", 'direction="bidirectional", layout=1')
    check_workaround(
        "batch_first_recurrence", model, inputs, [y.transpose(2, 0, 1, 3), y_h.swapaxes(0, 1)], tmp_path
    )


def test_the_nonterminating_optimization_of_an_expand_is_avoided(tmp_path):
    model, inputs = load_fault_case("optimiser_hang")
    assert outputs_agree(
        run_on_tract(rewrite_copy(model)[0], inputs, tmp_path), run_on_ort(model, inputs), 1e-4
    )


def test_every_rule_has_a_case_here_and_a_row_in_the_manual():
    rules = {"local_functions", *(rule.write.__name__ for rule in RULES)}
    manual = (Path(__file__).parent.parent / "docs/reference/rewrites.md").read_text(encoding="utf-8")
    assert rules == {*CASES, "batch_first_recurrence"} == set(re.findall(r"^\| `(\w+)` \|", manual, re.M))
