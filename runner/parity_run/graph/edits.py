"""Edits a parsed model in place. The user's file is never written."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from parity_run.errors import UnusableError, did_you_mean
from parity_run.graph.nodes import collect_node_inputs, iter_graphs
from parity_run.graph.protos import pb
from parity_run.graph.signature import Dim
from parity_run.results import Coverage

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, ValueInfoProto


def pin_input_shapes(model: ModelProto, shapes: Mapping[str, Sequence[int | str]]) -> None:
    for port in model.graph.input:
        if port.name in shapes:
            set_shape(port, shapes[port.name])


def set_shape(port: ValueInfoProto, sizes: Sequence[Dim]) -> None:
    shape = port.type.tensor_type.shape
    shape.Clear()
    shape.SetInParent()
    for size in sizes:
        shape.dim.add(**{"dim_param" if isinstance(size, str) else "dim_value": size})


def drop_shape_hints(model: ModelProto) -> None:
    for graph in iter_graphs(model.graph):
        del graph.value_info[:]
        for port in graph.output:
            if port.type.HasField("tensor_type"):
                port.type.tensor_type.ClearField("shape")


def remove_unused_nodes(graph: GraphProto) -> None:
    """Remove the nodes, initializers and `value_info` entries that no output depends on."""
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    required, kept, pending = set(), set(), [port.name for port in graph.output]
    while pending:
        required.add(name := pending.pop())
        if name in producers and producers[name] not in kept:
            kept.add(producers[name])
            pending += collect_node_inputs(graph.node[producers[name]])
    unused = {tensor.name for tensor in graph.initializer} - required
    _delete_items(graph.node, set(range(len(graph.node))) - kept)
    for items in (graph.initializer, graph.input):
        _delete_items(items, [index for index, item in enumerate(items) if item.name in unused])
    _delete_items(
        graph.value_info, [index for index, port in enumerate(graph.value_info) if port.name not in required]
    )


def _delete_items(items: Any, indices: Iterable[int]) -> None:
    for index in sorted(indices, reverse=True):
        del items[index]


def cut_at_tensors(model: ModelProto, names: Sequence[str], carried: Sequence[str] = ()) -> Coverage:
    """Make the tensors `names` the model's outputs, and also keep `carried`, which later steps need."""
    graph = model.graph
    produced = {name for node in graph.node for name in node.output if name}
    for name in names:
        if name not in produced:
            node = next((node for node in graph.node if node.name == name and node.output), None)
            hint = (
                f' That is a node: its output is "{node.output[0]}".'
                if node
                else did_you_mean(name, produced)
            )
            raise UnusableError(f'no node of the model makes a tensor "{name}".{hint}')
    declared = {port.name: port for port in (*graph.value_info, *graph.output)}
    ports = [declared.get(name) or pb.ValueInfoProto(name=name) for name in dict.fromkeys((*names, *carried))]
    outputs = pb.GraphProto(output=ports).output
    del graph.output[:]
    graph.output.extend(outputs)
    total = len(graph.node)
    remove_unused_nodes(graph)
    return Coverage(len(graph.node), total)


def cast_outputs_to_unsigned(model: ModelProto, indices: Iterable[int]) -> None:
    """Cast the int64 outputs at `indices` to uint64, which preserves their bits."""
    for index in indices:
        port = model.graph.output[index]
        unsigned = f"{port.name}/as_uint64/{index}"
        node = model.graph.node.add(op_type="Cast", input=[port.name], output=[unsigned])
        node.attribute.add(name="to", type=pb.AttributeProto.INT, i=pb.TensorProto.UINT64)
        port.name, port.type.tensor_type.elem_type = unsigned, pb.TensorProto.UINT64
