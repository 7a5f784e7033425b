"""Finds the nodes that an export in training mode leaves in a graph."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from parity_run.graph.nodes import iter_bodies

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto

_RATIO, _TRAINING_MODE = 1, 2


def find_training_nodes(nodes: Sequence[NodeProto], initializers: Mapping[str, TensorProto]) -> set[int]:
    """Return the indices of the nodes that apply dropout or use batch statistics, directly or in a body.

    `nodes` must be in topological order. A `training_mode` that is a model input does not count, since the
    caller chooses it.
    """
    constants, found = dict(initializers), set()
    for index, node in enumerate(nodes):
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        is_in_body = any(
            find_training_nodes(body.node, constants | {tensor.name: tensor for tensor in body.initializer})
            for body in iter_bodies(node)
        )
        if is_in_body or _is_in_training_mode(node, constants):
            found.add(index)
    return found


def _is_in_training_mode(node: NodeProto, constants: Mapping[str, TensorProto]) -> bool:
    if node.op_type == "BatchNormalization":  # before opset 14, only extra outputs indicate training
        has_attribute = any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute)
        return has_attribute or any(node.output[1:])
    if node.op_type != "Dropout" or len(node.input) <= _TRAINING_MODE:
        return False
    ratio, mode = constants.get(node.input[_RATIO]), constants.get(node.input[_TRAINING_MODE])
    return mode is not None and not _is_zero(mode) and not (ratio is not None and _is_zero(ratio))


def _is_zero(tensor: TensorProto) -> bool:
    return not any(map(any, (tensor.raw_data, tensor.int32_data, tensor.float_data, tensor.double_data)))
