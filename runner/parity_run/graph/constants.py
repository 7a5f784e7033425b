"""Decodes the values of initializers and `Constant` nodes."""

from typing import TYPE_CHECKING

import numpy as np

from parity_run.graph.protos import pb
from parity_run.graph.signature import DTYPES
from parity_run.tensors import Array

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto

_MAX_DECODED_ELEMENTS = 2**20
_LITERAL_FIELDS = {"value_int": "i", "value_ints": "ints", "value_float": "f", "value_floats": "floats"}


def get_constant_tensor(node: NodeProto) -> TensorProto | None:
    """Return the tensor or the single number of a `Constant` node, or None if it has another attribute."""
    for attribute in node.attribute:
        if attribute.name == "value":
            tensor: TensorProto = attribute.t
            return tensor
        if attribute.name == "value_int":
            return pb.TensorProto(data_type=pb.TensorProto.INT64, int64_data=[attribute.i])
        if attribute.name == "value_float":
            return pb.TensorProto(data_type=pb.TensorProto.FLOAT, float_data=[attribute.f])
    return None


def decode_constant_node(node: NodeProto) -> Array | None:
    """Return the value of a `Constant` node, or None if the node is invalid or of an unsupported form."""
    if len(node.attribute) != 1:
        return None
    [attribute] = node.attribute
    if field := _LITERAL_FIELDS.get(attribute.name):
        return np.array(getattr(attribute, field), "int64" if "int" in attribute.name else "float32")
    return decode_array(attribute.t) if attribute.name == "value" else None


def decode_array(tensor: TensorProto) -> Array | None:
    """Return the value of `tensor`, or None if its data is external or damaged."""
    if tensor.data_location == pb.TensorProto.EXTERNAL:
        return None
    from onnx import numpy_helper

    try:
        return numpy_helper.to_array(tensor)
    except ValueError, TypeError, KeyError:
        return None  # the engines report a damaged tensor


def decode_numbers(tensor: TensorProto) -> list[int | float]:
    """Return the elements of `tensor` without importing onnx.

    The list is empty if `tensor` is large, has a non-finite element, or has no 32- or 64-bit signed type.
    """
    dtype = DTYPES.get(tensor.data_type)
    if dtype not in ("int32", "int64", "float32", "float64") or np.prod(tensor.dims) > _MAX_DECODED_ELEMENTS:
        return []
    stored = np.dtype(dtype).newbyteorder("<")
    raw = np.frombuffer(tensor.raw_data, stored, len(tensor.raw_data) // stored.itemsize)
    values = [*raw.tolist(), *tensor.int32_data, *tensor.int64_data, *tensor.float_data, *tensor.double_data]
    return values if np.isfinite(values).all() else []
