"""Arrays into and out of tract, through its C interface.

The Python binding cannot be trusted with this: 0.21 and 0.22 read every type as float32, and up to 0.23.0
a scalar becomes a vector.
"""

import ctypes
import math
from typing import Any

import numpy as np
import tract

from parity_run.engines.protocol import UnsupportedError
from parity_run.tensors import Array, dtype_name

_NOUN = "tensor" if hasattr(tract, "Tensor") else "value"
_Value = getattr(tract, _NOUN.title())
_from_bytes = getattr(tract.lib, f"tract_{_NOUN}_from_bytes")
_as_bytes = getattr(tract.lib, f"tract_{_NOUN}_as_bytes")

_CODES = {np.dtype(bool): 1} | {
    np.dtype(f"{kind}{size}"): base + size
    for kind, base, sizes in (("u", 16, (1, 2, 4, 8)), ("i", 32, (1, 2, 4, 8)), ("f", 48, (2, 4, 8)))
    for size in sizes
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
READS_SIZES = hasattr(_Value, "convert_to")


def to_value(name: str, array: Array) -> Any:
    if array.dtype not in _CODES:
        raise UnsupportedError(f'tract\'s Python binding takes no {dtype_name(array)} tensor, as "{name}" is')
    pointer, shape = ctypes.c_void_p(), (ctypes.c_size_t * array.ndim)(*array.shape)
    data = ctypes.c_void_p(array.__array_interface__["data"][0])
    code, rank = _CODES[array.dtype], ctypes.c_size_t(array.ndim)
    tract.check(_from_bytes(code, rank, shape, data, ctypes.byref(pointer)))
    return _Value(pointer)


class _Memory:
    """Lends a value's bytes to numpy, and keeps the value alive meanwhile."""

    def __init__(self, value: Any, address: int | None, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.value = value
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "typestr": dtype.str,
            "shape": shape,
        }


def to_array(value: Any) -> Array:
    code, rank = ctypes.c_uint32(), ctypes.c_size_t()
    sizes, data = ctypes.POINTER(ctypes.c_size_t)(), ctypes.c_void_p()
    if status := _as_bytes(value.ptr, *map(ctypes.byref, (code, rank, sizes, data))):
        # Sizes, which ONNX holds as int64, have a type of their own in tract.
        if READS_SIZES and b"TDim" in tract.lib.tract_get_last_error():
            return to_array(value.convert_to(tract.DatumType.I64))
        tract.check(status)
    if code.value not in _DTYPES:
        raise UnsupportedError("tract's Python binding cannot return an output of this type")
    dtype, shape = _DTYPES[code.value], tuple(sizes[: rank.value]) if rank.value else ()
    if not math.prod(shape):
        return np.empty(shape, dtype)
    return np.asarray(_Memory(value, data.value, dtype, shape))
