"""Reading tensors of any element type and layout, in blocks small enough to stay in the CPU's cache."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from parity_run.results import Element
from parity_run.tensors import Array, type_name

BLOCK = 1 << 14


def is_float(tensor: Array) -> bool:
    # By name, since bfloat16 and the 8-bit floats are not of numpy's kind "f".
    return tensor.dtype.kind == "f" or type_name(tensor.dtype).startswith(("float", "bfloat", "complex"))


def spans(shape: tuple[int, ...], limit: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cut `shape` into consecutive pieces of at most `limit` elements, in C order."""
    inner = math.prod(shape[1:])
    if math.prod(shape) <= limit:
        yield ()
    elif inner <= limit:
        step = limit // inner
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        yield from ((row, *rest) for row in range(shape[0]) for rest in spans(shape[1:], limit))


def blocks(tensor: Array) -> Iterable[Array]:
    """The elements in C order, as flat pieces: each is either whole rows or a part of one row."""
    if tensor.size > BLOCK:
        return (tensor[span].ravel() for span in spans(tensor.shape, BLOCK))
    return [tensor.ravel()]


def block_pairs(got: Array, reference: Array) -> Iterator[tuple[int, Array, Array]]:
    """The flat position at which each block starts, and that block of both tensors."""
    start = 0
    for ours, theirs in zip(blocks(got), blocks(reference), strict=True):
        yield start, ours, theirs
        start += ours.size


def widen(block: Array) -> Array:
    """A copy in double precision."""
    return block.astype(np.complex128 if block.dtype.kind == "c" else np.float64)


def largest(block: Array) -> float:
    """The maximum, or NaN if there is one. On few elements this is several times as quick as `max`."""
    return float(block.item(block.argmax()))


def peak(tensor: Array) -> float:
    """The largest finite magnitude."""
    found = 0.0
    for block in blocks(tensor):
        magnitude = np.abs(block if block.dtype == np.float32 else widen(block))
        top = largest(magnitude)
        found = max(found, top if math.isfinite(top) else largest(finite_or_zero(magnitude)))
    return found


def finite_or_zero(block: Array) -> Array:
    return np.where(np.isfinite(block), block, 0)


def as_text(block: Array) -> Array:
    """A flat block of strings as `str` objects, whether it held those or UTF-8 bytes."""
    return np.fromiter(map(_decoded, block.tolist()), object, block.size)


def _decoded(item: Any) -> Any:
    return item.decode(errors="surrogateescape") if isinstance(item, bytes) else item


def element(tensor: Array, position: int) -> Element:
    """The value at a flat position, as JSON can hold it."""
    value = tensor.flat[position]
    if type_name(tensor.dtype) == "string":
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    if not is_float(tensor):
        return bool(value) if tensor.dtype.kind == "b" else int(value)
    # The shortest text that names it in its own precision: 0.1, not 0.10000000149.
    return float(str(value)) if tensor.dtype.kind != "c" and np.isfinite(value) else str(value)


def index_of(tensor: Array, position: int) -> list[int]:
    return [int(index) for index in np.unravel_index(position, tensor.shape)]
