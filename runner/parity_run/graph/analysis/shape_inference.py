"""Infers the tensor types and shapes that hold for every input that a model accepts."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from parity_run.graph.nodes import iter_graphs
from parity_run.graph.protos import pb

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, TensorProto, TensorShapeProto, TypeProto

_MAX_SHAPE_ELEMENTS = 1024
"""Larger initializers are weights, whose values determine no shape."""


def infer_tensor_types(model: ModelProto) -> list[dict[str, TypeProto.Tensor]]:
    """Return the tensor types by name for each graph, in the order of `iter_graphs`.

    All mappings are empty if inference fails.
    """
    from onnx import checker, shape_inference

    copy = _copy_for_inference(model)
    try:
        inferred = shape_inference.infer_shapes(copy, data_prop=True)
    except shape_inference.InferenceError, checker.ValidationError, ValueError:
        return [{} for _ in iter_graphs(model.graph)]
    return [dict(_iter_tensor_types(graph)) for graph in iter_graphs(inferred.graph)]


def is_fixed_dim(dim: TensorShapeProto.Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def _iter_tensor_types(graph: GraphProto) -> Iterator[tuple[str, TypeProto.Tensor]]:
    for tensor in graph.initializer:
        yield tensor.name, _build_type(tensor).tensor_type
    for port in (*graph.output, *graph.value_info, *graph.input):
        yield port.name, port.type.tensor_type


def _build_type(tensor: TensorProto) -> TypeProto:
    shape = {"dim": [{"dim_value": size} for size in tensor.dims]}
    return pb.TypeProto(tensor_type={"elem_type": tensor.data_type, "shape": shape})


def _copy_for_inference(model: ModelProto) -> ModelProto:
    """Copy `model` without its weights and without the declared shapes that no engine enforces.

    Only the fixed dimensions of the model's inputs are enforced.
    """
    source = model.graph
    copy = pb.ModelProto(ir_version=max(model.ir_version, 4), opset_import=model.opset_import)
    graph, inputs = copy.graph, {port.name for port in source.input}
    graph.node.extend(source.node)
    graph.input.extend(source.input)
    graph.output.extend(source.output)
    graph.value_info.extend(source.value_info)
    for tensor in source.initializer:
        if tensor.name in inputs and model.ir_version >= 4:
            continue
        if math.prod(tensor.dims) <= _MAX_SHAPE_ELEMENTS and tensor.data_location != pb.TensorProto.EXTERNAL:
            graph.initializer.append(tensor)
        elif tensor.name not in inputs:
            graph.input.add(name=tensor.name, type=_build_type(tensor))
    for port in graph.input:
        for dim in port.type.tensor_type.shape.dim:
            if not is_fixed_dim(dim):
                dim.Clear()  # no engine requires dimensions with equal names to have equal sizes
    for index, inner in enumerate(iter_graphs(graph)):
        for port in (*inner.value_info, *inner.output, *(inner.input if index else ())):
            _clear_shape(port.type)
    return copy


def _clear_shape(declared: TypeProto) -> None:
    kind = declared.WhichOneof("value")
    if kind == "tensor_type":
        declared.tensor_type.ClearField("shape")
    elif kind in ("sequence_type", "optional_type"):
        _clear_shape(getattr(declared, kind).elem_type)
