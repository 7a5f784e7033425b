"""Folds constants and `If` nodes with a constant condition, and leaves every other node unchanged.

An optimizer finds the constants, but its graph is never the result: ONNX Runtime also casts float16 nodes to
float32, expands operators that it has no kernel for, and fills in attributes. Each of those would hide a
fault of the engine under test. Only values, shapes and conditions are copied from its graph.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from parity_run.graph.edits import remove_unused_nodes, set_shape
from parity_run.graph.inline import inline_branch, inline_functions, make_names_unique
from parity_run.graph.nodes import iter_graphs
from parity_run.graph.protos import pb

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto

_MARKER = "parity-run/condition/{}/"
_MARKER_NUMBER = re.compile(_MARKER.format(r"(\d+)"))


def fold_constants(model: ModelProto, optimize: Callable[[ModelProto], ModelProto]) -> None:
    """Fold `model` in place. `optimize` must return a folded model in which tensors keep their names."""
    inline_functions(model)
    make_names_unique(model.graph)
    while True:
        optimized = optimize(_mark_conditions(model))
        conditions = _read_constant_conditions(optimized)
        if not conditions:
            break
        # The optimizer renames the tensors of an inlined branch, so their constants need another iteration.
        for number, (graph, node) in enumerate(list(_iter_if_nodes(model.graph))):
            if number in conditions:
                inline_branch(graph, _find_node_index(graph, node), conditions[number])
    _copy_constants(model, _collect_initializers(optimized))
    _copy_shapes(model, optimized)


def _iter_if_nodes(graph: GraphProto) -> Iterator[tuple[GraphProto, NodeProto]]:
    """Yield each `If` as (graph, node), with inner ones first."""
    for owner in reversed(list(iter_graphs(graph))):
        for node in owner.node:
            if node.op_type == "If" and node.domain in ("", "ai.onnx") and node.input:
                yield owner, node


def _find_node_index(graph: GraphProto, node: NodeProto) -> int:
    return next(index for index, other in enumerate(graph.node) if other.output == node.output)


def _mark_conditions(model: ModelProto) -> ModelProto:
    """Return a model in which a random node consumes the condition of each `If`.

    A random node is never folded, so the condition's value remains in the optimized model, even in a body.
    """
    if not any(_iter_if_nodes(model.graph)):
        return model
    marked = pb.ModelProto()
    marked.CopyFrom(model)
    for number, (graph, node) in enumerate(list(_iter_if_nodes(marked.graph))):
        marker = graph.node.add(
            op_type="RandomUniformLike", input=node.input[:1], output=[_MARKER.format(number)]
        )
        marker.attribute.add(name="dtype", type=pb.AttributeProto.INT, i=pb.TensorProto.FLOAT)
    return marked


def _read_constant_conditions(optimized: ModelProto) -> dict[int, bool]:
    """Return the conditions that were folded, by the index of their node in `_iter_if_nodes`."""
    values, conditions = _collect_initializers(optimized), {}
    for graph in iter_graphs(optimized.graph):
        for node in graph.node:
            number = node.op_type == "RandomUniformLike" and _MARKER_NUMBER.search(node.output[0])
            if number and node.input[0] in values:
                value = values[node.input[0]]
                conditions[int(number[1])] = any(value.raw_data) or any(value.int32_data)
    return conditions


def _collect_initializers(model: ModelProto) -> dict[str, TensorProto]:
    """Return the initializers of all graphs, except those that are only the default value of an input."""
    inputs = {port.name for port in model.graph.input} if model.ir_version >= 4 else set()
    tensors = (tensor for graph in iter_graphs(model.graph) for tensor in graph.initializer)
    return {tensor.name: tensor for tensor in tensors if tensor.name not in inputs}


def _copy_constants(model: ModelProto, values: Mapping[str, TensorProto]) -> None:
    """Replace each node output that is in `values` with an initializer."""
    for graph in reversed(list(iter_graphs(model.graph))):
        for node in graph.node:
            for index, name in enumerate(node.output):
                if name in values:
                    graph.initializer.add().CopyFrom(values[name])
                    node.output[index] = f"{name}/unfolded"  # the node stays if another output is needed
        remove_unused_nodes(graph)
    if model.ir_version < 4:  # before IR version 4, every initializer must also be an input
        inputs = {port.name for port in model.graph.input}
        for tensor in model.graph.initializer:
            if tensor.name not in inputs:
                port = model.graph.input.add(name=tensor.name)
                port.type.tensor_type.elem_type = tensor.data_type
                set_shape(port, tensor.dims)


def _copy_shapes(model: ModelProto, optimized: ModelProto) -> None:
    """Replace the `value_info` and the output types of `model` with those of `optimized`.

    The original entries may name a dimension whose size is now known, which tract rejects as a contradiction.
    """
    value_infos = {
        value_info.name: value_info
        for graph in iter_graphs(optimized.graph)
        for value_info in (*graph.value_info, *graph.output)
    }
    for graph in iter_graphs(model.graph):
        outputs = {port.name for port in graph.output}
        produced = [name for node in graph.node for name in node.output if name not in outputs]
        del graph.value_info[:]
        graph.value_info.extend(value_infos[name] for name in produced if name in value_infos)
        for port in graph.output:
            if port.name in value_infos:
                port.type.CopyFrom(value_infos[port.name].type)
