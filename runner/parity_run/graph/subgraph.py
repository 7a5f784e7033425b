"""Builds a runnable model from a subgraph and the captured values of its tensors."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from parity_run.graph.edits import set_shape
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.graph.protos import pb
from parity_run.graph.signature import DTYPE_CODES, Dim
from parity_run.tensors import Array, Tensors, dtype_name

if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto, ValueInfoProto

_ISOLATED_SUFFIX = "/alone"
_MAX_RANK = 16


def list_subgraph_inputs(index: GraphIndex, subgraph: Subgraph) -> list[str]:
    """Return the inputs of the subgraph's model.

    Static tensors become initializers instead, because an engine treats a constant differently from an input.
    """
    return [
        name
        for name in _list_external_tensors(index, subgraph)
        if index.producer_indices.get(name) not in index.static_nodes
    ]


def list_missing_values(index: GraphIndex, subgraph: Subgraph, values: Tensors) -> list[str]:
    """Return the tensors that `build_subgraph_model` needs and that `values` lacks."""
    return [name for name in _list_external_tensors(index, subgraph) if name not in values]


def _list_external_tensors(index: GraphIndex, subgraph: Subgraph) -> list[str]:
    available = {
        *index.initializers,
        *index.sparse_initializers,
        *(() if subgraph.isolated else index.list_outputs(subgraph.nodes)),
    }
    return [name for name in index.list_inputs(subgraph.nodes) if name not in available]


def build_subgraph_model(
    index: GraphIndex, subgraph: Subgraph, values: Tensors, dims: Mapping[str, Sequence[Dim]]
) -> ModelProto:
    """Build a model from `subgraph`. `dims` gives the symbolic shapes of a symbolic subgraph's new inputs."""
    source_model, source = index.model, index.model.graph
    # Before IR version 4, every initializer must also be an input.
    model = pb.ModelProto(
        ir_version=max(source_model.ir_version, 4),
        opset_import=source_model.opset_import,
        functions=source_model.functions,
    )
    graph, suffix = model.graph, _ISOLATED_SUFFIX if subgraph.isolated else ""
    graph.name = "piece"
    for node_index in subgraph.nodes:
        graph.node.append(index.nodes[node_index])
        graph.node[-1].output[:] = [name and name + suffix for name in index.nodes[node_index].output]
    ports = {port.name: port for port in (*source.value_info, *source.output)} if subgraph.symbolic else {}
    model_inputs, inputs = {port.name: port for port in source.input}, list_subgraph_inputs(index, subgraph)
    for name in inputs:
        shape = dims.get(name, values[name].shape) if subgraph.symbolic else values[name].shape
        graph.input.append(
            model_inputs[name]
            if subgraph.symbolic and name in model_inputs
            else _build_port(name, values, shape)
        )
    for name in sorted(set(_list_external_tensors(index, subgraph)).difference(inputs)):
        graph.initializer.append(_build_initializer(name, values[name]))
    for name in index.list_inputs(subgraph.nodes):
        if name in index.initializers:
            graph.initializer.add().CopyFrom(index.initializers[name])
            graph.input.extend(
                [model_inputs[name]] if name in model_inputs and source_model.ir_version >= 4 else []
            )
        elif name in index.sparse_initializers:
            graph.sparse_initializer.append(index.sparse_initializers[name])
    for name in subgraph.outputs:
        graph.output.append(ports.get(name) or _build_port(name, values, None))
        graph.output[-1].name = name + suffix
    if subgraph.symbolic:
        internal = {
            *index.list_outputs(subgraph.nodes),
            *(tensor.name for tensor in graph.initializer),
        }.difference(subgraph.outputs)
        graph.value_info.extend(value_info for value_info in source.value_info if value_info.name in internal)
    return model


def _build_port(name: str, values: Tensors, shape: Sequence[Dim] | None) -> ValueInfoProto:
    port = pb.ValueInfoProto(name=name)
    if name in values:
        port.type.tensor_type.elem_type = DTYPE_CODES[dtype_name(values[name])]
    if shape is not None:
        set_shape(port, shape)
    return port


def _build_initializer(name: str, array: Array) -> TensorProto:
    tensor = pb.TensorProto(name=name, dims=array.shape, data_type=DTYPE_CODES[dtype_name(array)])
    if dtype_name(array) == "string":
        tensor.string_data.extend(str(text).encode() for text in array.flat)
    else:
        tensor.raw_data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return tensor


def read_shape_values(tensor: TensorProto) -> list[int]:
    """Return the elements of `tensor` if it could be a shape, or else an empty list."""
    if tensor.data_type != pb.TensorProto.INT64 or math.prod(tensor.dims) > _MAX_RANK:
        return []
    return [*tensor.int64_data, *np.frombuffer(tensor.raw_data, "<i8").tolist()]
