"""Provides ONNX's protobuf classes as `pb`, and parses model and tensor files.

The generated module is loaded directly, because `import onnx` also imports ml_dtypes, which takes most of a
second in each worker.
"""

import importlib.machinery
import importlib.util
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError

from parity_run import limits
from parity_run.errors import UnusableError
from parity_run.graph.signature import DTYPES, PLAIN_DTYPES
from parity_run.tensors import Array


def _load_generated_module() -> Any:
    package = importlib.util.find_spec("onnx")
    assert package and package.submodule_search_locations, "onnx is a dependency"
    spec = importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", package.submodule_search_locations)
    assert spec and spec.loader
    if spec.name in sys.modules:
        return sys.modules[spec.name]
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    from onnx import ModelProto, TensorProto, onnx_ml_pb2

    pb = onnx_ml_pb2
else:
    pb = _load_generated_module()


def read_model(path: str) -> ModelProto:
    """Parse the model at `path`, without loading its external data."""
    return _parse_file(pb.ModelProto(), path)


def read_tensor(path: str) -> tuple[str, Array]:
    """Return the name and the values of the tensor in the .pb file at `path`."""
    tensor = _parse_file(pb.TensorProto(), path)
    dtype = DTYPES.get(tensor.data_type, "undefined")
    if dtype == "undefined" or tensor.external_data:
        raise UnusableError(f"{path} does not hold a plain ONNX tensor")
    if abs(math.prod(filter(None, tensor.dims))) > limits.TENSOR_BYTES:
        raise UnusableError(f"{path} is damaged or too large: it claims the shape {list(tensor.dims)}")
    try:
        if dtype in PLAIN_DTYPES and dtype != "string" and tensor.HasField("raw_data"):
            return tensor.name, np.frombuffer(tensor.raw_data, np.dtype(dtype).newbyteorder("<")).reshape(
                tensor.dims
            )
        from onnx import numpy_helper

        return tensor.name, numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise UnusableError(f"{path} does not hold a plain ONNX tensor: {error}") from None


def _parse_file[M: (ModelProto, TensorProto)](message: M, path: str) -> M:
    try:
        message.ParseFromString(Path(path).read_bytes())
    except DecodeError:
        raise UnusableError(f"{path} is damaged, or is not an ONNX {message.DESCRIPTOR.name}") from None
    return message


def get_standard_opset(model: ModelProto) -> int:
    """Return the version of the default operator set that `model` imports, or 0 if there is none."""
    return max((opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")), default=0)
