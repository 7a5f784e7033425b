"""The names for tensors that every part shares."""

from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Tensors = dict[str, Array]


@cache
def type_name(dtype: np.dtype[Any]) -> str:
    """As a suite spells it: without byte order, and with one name for all strings."""
    return "string" if dtype.kind in "OSTU" else dtype.name


def dtype_name(array: Array) -> str:
    return type_name(array.dtype)


def native(array: Any) -> Array:
    """C-ordered, aligned and in the machine's byte order. The engines read any other layout as garbage."""
    array = np.asarray(array)
    if array.dtype.kind in "US":
        return array.astype(str).astype(object)  # type: ignore[no-any-return]
    if array.dtype.isnative and array.flags.c_contiguous and array.flags.aligned:
        return array  # type: ignore[no-any-return]
    return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def zero_extended(array: Array, axis: int, length: int) -> Array:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, length - array.shape[axis])
    return np.pad(array, widths)
