"""Appends nodes that draw seeded uniform noise, in a form that ONNX Runtime runs at the model's opset."""

from typing import Any

from parity_run.graph.node_builder import NodeBuilder
from parity_run.graph.protos import pb

_FLOAT, _DOUBLE = pb.TensorProto.FLOAT, pb.TensorProto.DOUBLE
_MAX_RANDOM_UNIFORM_OPSET = 21
"""ONNX Runtime has no kernel for later versions of `RandomUniformLike`. It does have one for `Dropout`."""
_TABLE_SIZE = 1021
"""A prime, so that the repeated table does not line up with a tensor's dimensions."""
_BIT_COUNT = 8


def append_uniform_noise(
    graph: Any,
    opset: int,
    like: str,
    output: str,
    *,
    bounds: tuple[float, float],
    element_type: int,
    seed: int,
) -> None:
    """Append nodes that draw `output` from `bounds` in every run, with the shape of the tensor `like`."""
    drawn_type = _DOUBLE if element_type == _DOUBLE else _FLOAT
    builder = NodeBuilder(graph, output)
    if opset <= _MAX_RANDOM_UNIFORM_OPSET:
        low, high = map(float, bounds)
        drawn = builder.append(
            "RandomUniformLike", like, dtype=drawn_type, low=low, high=high, seed=float(seed)
        )
    else:
        drawn = _append_dropout_noise(builder, like, bounds, drawn_type, seed)
    builder.append("Cast", drawn, output=output, to=element_type)


def _append_dropout_noise(
    builder: NodeBuilder, like: str, bounds: tuple[float, float], element_type: int, seed: int
) -> str:
    """Draw uniform values from the random bits of `Dropout`, and repeat them to the shape of `like`."""
    append, append_constant, append_integers = (
        builder.append,
        builder.append_constant,
        builder.append_integers,
    )
    low, high = bounds
    # `Dropout` doubles the values that it keeps, so all bits together add up to `high - low`.
    weights = [(high - low) * 2**bit / (2**_BIT_COUNT - 1) / 2 for bit in range(_BIT_COUNT)]
    row = append_constant(data_type=_DOUBLE, dims=[_BIT_COUNT], double_data=weights)
    ratio = append_constant(data_type=_FLOAT, float_data=[0.5])
    training_mode = append_constant(data_type=pb.TensorProto.BOOL, int32_data=[1])
    rows = append("Expand", row, append_integers(_TABLE_SIZE, _BIT_COUNT))
    bits, one = append("Dropout", rows, ratio, training_mode, seed=seed), append_integers(1)
    offsets = append("ReduceSum", bits, one, keepdims=0)
    table = append("Add", offsets, append_constant(data_type=_DOUBLE, double_data=[low]))
    size = append("Reshape", append("Size", like), one)
    repeats = append("Add", append("Div", size, append_integers(_TABLE_SIZE)), one)
    tiled = append("Tile", append("Cast", table, to=element_type), repeats)
    return append(
        "Reshape", append("Slice", tiled, append_integers(0), size), append("Shape", like), allowzero=1
    )
