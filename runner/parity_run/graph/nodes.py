"""Accessors for a node's inputs, attributes and bodies. Importing this module does not load protobuf."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import AttributeProto, GraphProto, NodeProto


def get_operator(node: NodeProto) -> str:
    """Return the operator's name with its non-default domain, such as `Add` or `ai.onnx.ml.Scaler`."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def get_input(node: NodeProto, index: int) -> str:
    """Return the name of input `index`, or an empty string if that optional input is omitted."""
    return node.input[index] if index < len(node.input) else ""


def get_attributes(node: NodeProto) -> dict[str, AttributeProto]:
    return {attribute.name: attribute for attribute in node.attribute}


def get_attribute(node: NodeProto, name: str) -> AttributeProto | None:
    return next((attribute for attribute in node.attribute if attribute.name == name), None)


def get_int_attribute(node: NodeProto, name: str, default: int) -> int:
    return attribute.i if (attribute := get_attribute(node, name)) else default


def get_string_attribute(node: NodeProto, name: str, default: str) -> str:
    return attribute.s.decode(errors="replace") if (attribute := get_attribute(node, name)) else default


def iter_bodies(node: NodeProto) -> Iterator[GraphProto]:
    """Yield the graphs in the attributes of `node`, such as the branches of `If` or the body of `Loop`."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def iter_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield `graph` and all bodies nested in it, in pre-order."""
    yield graph
    for node in graph.node:
        for body in iter_bodies(node):
            yield from iter_graphs(body)


def collect_node_inputs(node: NodeProto) -> set[str]:
    """Return the tensors that `node` consumes, including those that its bodies capture from outer scopes."""
    names = set(node.input)
    for body in iter_bodies(node):
        consumed = {port.name for port in body.output}.union(*map(collect_node_inputs, body.node))
        defined = {port.name for port in body.input} | {tensor.name for tensor in body.initializer}
        names |= consumed - defined.union(*(child.output for child in body.node))
    return names - {""}
