"""ONNX's evaluator either agrees with ORT or refuses: it never gives a wrong reference."""

import numpy as np
import pytest

from building import build
from parity_run.jobs import JobOptions
from parity_run.pipeline import NO_DIAGNOSIS
from parity_run.plan import Selection


def recurrent(op, attributes="", lengths=None):
    rows = 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    weights = {name: np.random.default_rng(0).normal(size=(1, rows, 3)).astype("f") for name in "WR"}
    if lengths:
        weights |= {"B": np.zeros((1, 2 * rows), "f"), "lengths": np.int32(lengths)}
    return f"{op}<hidden_size=3{attributes}>(x, {', '.join(weights)})", 18, weights


STATISTICS = {name: np.float32([1, 2]) for name in "sbmv"}
MODELS = {
    "usual": (*recurrent("GRU", ', activations=["Sigmoid", "Tanh"]'), None),
    "relu": (*recurrent("GRU", ', activations=["Sigmoid", "Relu"]'), "`activations`"),
    "clip": (*recurrent("RNN", ", clip=0.1"), "`clip`"),
    "coupled": (*recurrent("LSTM", ", input_forget=1"), "`input_forget`"),
    "whole": (*recurrent("LSTM", lengths=[5, 5]), None),
    "padded": (*recurrent("LSTM", lengths=[5, 2]), "`sequence_lens`"),
    "last_axis": ("Softmax<axis=2>(x)", 11, {}, None),
    "flattened": ("Softmax<axis=1>(x)", 11, {}, "what `axis` means"),
    "default_axis": ("LogSoftmax(x)", 11, {}, "what `axis` means"),
    "one_axis": ("Softmax<axis=1>(x)", 13, {}, None),
    "old_norm": ("BatchNormalization(x, s, b, m, v)", 11, STATISTICS, None),
    "old_dequantise": ("DequantizeLinear(q, s)", 13, {"q": np.uint8([3, 200]), "s": np.float32(0.1)}, None),
}


@pytest.mark.parametrize("name", MODELS)
def test_as_the_reference_it_is_right_or_refuses(tmp_path, pipeline, name):
    node, opset, weights, ignored = MODELS[name]
    build(tmp_path / "m.onnx", f"(float[5,2,3] x) => (float[] y) {{ y = {node} }}", opset, **weights)
    entry = "{path: m.onnx, checks: parity, reference: onnx-reference, engines: {ort: {}}}"
    (suite := tmp_path / "s.yaml").write_text(f"models: [{entry}]")
    (case,) = pipeline.run(pipeline.plan([suite], Selection()), JobOptions(), NO_DIAGNOSIS).cases
    assert case.outcome == ("error" if ignored else "passed"), case.message
    assert not ignored or f"ignores {ignored}" in case.message
