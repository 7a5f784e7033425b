"""Small ONNX models for tests, written in ONNX's text format."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

FAULTS = Path(__file__).parent / "faults"
DENSE = "(float[1,4] x) => (float[1,4] y) { h = MatMul(x, w) y = Tanh(h) }"
WEIGHTS = np.random.default_rng(0).normal(size=(4, 4)).astype(np.float32)


def build(path, graph=DENSE, opset=18, **weights):
    """Save `graph`, such as `(float[N] x) => (float[N] y) { y = Add(x, b) }`, with these initializers."""
    if graph == DENSE:
        weights.setdefault("w", WEIGHTS)
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}, "ai.onnx.ml": 3]> g {graph}'
    )
    for name, values in weights.items():
        array = (
            np.float32(values)
            if np.asarray(values).dtype == float and not hasattr(values, "dtype")
            else values
        )
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, format="protobuf")
    return Path(path)


def fault_entry(name, more=""):
    """A suite's entry, on one line, for one of the models that show a real engine fault."""
    folder = FAULTS / name
    inputs = f"{{'*': {{file: '{folder}/inputs.npz'}}}}"
    return f"- {{name: {name}, path: '{folder}/model.onnx', inputs: {inputs}, {more}}}\n"


def stacked_convolutions(path):
    normal = np.random.default_rng(0).normal
    graph = """(float[1,2,T] x) => (float[1,2,T] y) {
        h = Conv<kernel_shape=[3], pads=[1,1]>(x, w, b)
        y = Conv<kernel_shape=[3], pads=[1,1]>(h, w, b)
    }"""
    return build(path, graph, w=np.float32(normal(size=(2, 2, 3))), b=[0.5, -0.5])


def decoder(path, past_scale=1.0):
    """One attention layer with a cache. `past_scale` changes nothing while the cache is empty."""
    graph = """(
        int64[1,1] input_ids, int64[1,total] attention_mask,
        float[1,past,4] "past_key_values.0.key", float[1,past,4] "past_key_values.0.value"
    ) => (float[1,1,4] logits, float[1,?,4] "present.0.key", float[1,?,4] "present.0.value") {
        e = Gather(table, input_ids)
        v = Tanh(e)
        "present.0.key" = Concat<axis=1>("past_key_values.0.key", e)
        old = Mul("past_key_values.0.value", scale)
        "present.0.value" = Concat<axis=1>(old, v)
        keys = Transpose<perm=[0,2,1]>("present.0.key")
        scores = MatMul(e, keys)
        weights = Softmax(scores)
        mask = Cast<to=1>(attention_mask)
        share = ReduceMean(mask)
        mixed = MatMul(weights, "present.0.value")
        logits = Mul(mixed, share)
    }"""
    return build(
        path, graph, table=np.float32(np.random.default_rng(0).normal(size=(16, 4))), scale=past_scale
    )
