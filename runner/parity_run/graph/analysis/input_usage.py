"""Derives the valid values and sizes of a model input from the nodes that consume it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from parity_run.graph.nodes import get_int_attribute

if TYPE_CHECKING:  # the parent process uses `InputUsage`, and loads neither numpy nor protobuf
    from parity_run.graph.index import GraphIndex

_VALUE_PRESERVING = frozenset(
    "Cast CastLike Concat DequantizeLinear Expand Flatten Gather Identity Reshape Slice Split Squeeze Tile "  # noqa: SIM905
    "Transpose Unsqueeze".split()
)
_AXIS_PRESERVING = frozenset(
    "Add BatchNormalization Cast Clip DequantizeLinear Div DynamicQuantizeLinear Identity "  # noqa: SIM905
    "InstanceNormalization LayerNormalization Mul Pad QuantizeLinear Relu Sub".split()
)


@dataclass
class InputUsage:
    index_range: tuple[int, int] | None = None
    """The lowest and highest index that is valid in every table that the input indexes."""
    compared_value: int | float | None = None
    """The first constant that an `Equal` node compares the input with."""
    is_divisor: bool = False
    channel_count: int | None = None
    """The size that the first convolution requires on axis 1."""
    feature_count: int | None = None
    """The size that the first dense or recurrent layer requires on the last axis."""


def find_input_usages(graph: GraphIndex) -> dict[str, InputUsage]:
    """Return the usage of each model input that is not an initializer."""
    names = (port.name for port in graph.graph.input)
    return {name: find_input_usage(graph, name) for name in names if name not in graph.all_constants}


def find_input_usage(graph: GraphIndex, name: str) -> InputUsage:
    usage = InputUsage()
    _add_value_constraints(graph, name, usage)
    _add_size_constraints(graph, name, usage)
    return usage


def _add_value_constraints(graph: GraphIndex, name: str, usage: InputUsage) -> None:
    table_sizes = []
    for node, index in graph.trace_uses(name, _VALUE_PRESERVING):
        if (node.op_type, index) == ("Gather", 1) and (dims := graph.get_operand_dims(node, 0)):
            table_sizes.append(dims[get_int_attribute(node, "axis", 0) % len(dims)])
        elif node.op_type == "EmbedLayerNormalization" and index < 2:
            table_sizes += graph.get_operand_dims(node, index + 2)[:1]
        elif (node.op_type, index) == ("OneHot", 0):
            table_sizes += [int(depth) for depth in graph.get_operand_values(node, 1)]
        elif node.op_type in ("Div", "Mod") and index > 0:
            usage.is_divisor = True
        elif node.op_type == "Equal" and (values := graph.get_operand_values(node, 1 - index)):
            if len(values) >= 3 and values == list(range(len(values))):  # a one-hot encoding without OneHot
                table_sizes.append(len(values))
            elif len(values) == 1 and usage.compared_value is None:
                usage.compared_value = values[0]
    if smallest := min((size for size in table_sizes if size > 0), default=None):
        usage.index_range = (0, smallest - 1)


def _add_size_constraints(graph: GraphIndex, name: str, usage: InputUsage) -> None:
    for node, index in graph.trace_uses(name, _AXIS_PRESERVING):
        dims = graph.get_operand_dims(node, 3 if node.op_type == "QLinearConv" else 1)
        if index > 0 or len(dims) < 2:
            continue
        if node.op_type in ("Conv", "ConvInteger", "QLinearConv"):
            usage.channel_count = dims[1] * get_int_attribute(node, "group", 1)
        elif node.op_type in ("MatMul", "MatMulInteger", "Gemm"):
            usage.feature_count = dims[-1 if get_int_attribute(node, "transB", 0) else -2]
        elif node.op_type in ("LSTM", "GRU", "RNN"):
            usage.feature_count = dims[-1]
