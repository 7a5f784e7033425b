"""Detects quantized operators and 16-bit floats in a graph."""

from typing import TYPE_CHECKING

from parity_run.graph.nodes import get_int_attribute
from parity_run.graph.signature import DTYPES

if TYPE_CHECKING:  # probes of most small models never index the graph, and so never load protobuf
    from onnx import NodeProto

    from parity_run.graph.index import GraphIndex

_QDQ_OPERATORS = ("QuantizeLinear", "DequantizeLinear")
_INTEGER_OPERATORS = ("MatMulInteger", "ConvInteger", "QGemm", "QAttention", "QEmbedLayerNormalization")
_INTEGER_PREFIXES = ("QLinear", "DynamicQuantize", "MatMulNBits", "MatMulIntegerToFloat", "GatherBlock")


def is_qdq_node(node: NodeProto) -> bool:
    return node.op_type in _QDQ_OPERATORS


def is_integer_node(node: NodeProto) -> bool:
    """Return True if `node` computes on quantized integers."""
    return node.op_type in _INTEGER_OPERATORS or node.op_type.startswith(_INTEGER_PREFIXES)


def is_quantized(graph: GraphIndex) -> bool:
    return any(is_qdq_node(node) or is_integer_node(node) for node in graph.nodes)


def has_float16(graph: GraphIndex) -> bool:
    """Return True if the main graph has a float16 input, initializer or `Cast`."""
    types = [tensor.data_type for tensor in graph.initializers.values()]
    types += [port.type.tensor_type.elem_type for port in graph.graph.input]
    types += _list_cast_types(graph.nodes)
    return any(DTYPES.get(code) == "float16" for code in types)


def computes_in_16_bits(graph: GraphIndex) -> bool:
    """Return True if the graph or any nested body has a float16 or bfloat16 constant or `Cast`."""
    types = {tensor.data_type for tensor in graph.all_constants.values()}
    types.update(_list_cast_types(graph.all_nodes))
    return any(DTYPES.get(code) in ("float16", "bfloat16") for code in types)


def _list_cast_types(nodes: list[NodeProto]) -> list[int]:
    return [get_int_attribute(node, "to", 0) for node in nodes if node.op_type == "Cast"]
