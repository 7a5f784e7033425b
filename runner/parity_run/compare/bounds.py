"""The minimum and maximum of a float tensor's values, block by block."""

import math
from typing import NamedTuple

import numpy as np

from parity_run.compare.tensors import blocks, widen
from parity_run.tensors import Array


class Bounds(NamedTuple):
    """The minimum and maximum of some values. The default stands for no values."""

    low: float = math.inf
    high: float = -math.inf

    @property
    def peak(self) -> float:
        return max(-self.low, self.high, 0.0)


def compute_block_bounds(tensor: Array, limit: float) -> list[Bounds]:
    """Return, for each block of `tensor`, the bounds of the values whose magnitude is below `limit`."""
    return [_compute_bounds(to_native_float(block), limit) for block in blocks(tensor)]


def _compute_bounds(values: Array, limit: float) -> Bounds:
    low, high = values.item(values.argmin()), values.item(values.argmax())
    if not low > -limit:
        _, low = find_neighbors(values, np.nextafter(values.dtype.type(-limit), 0))
    if not high < limit:
        high, _ = find_neighbors(values, limit)
    return Bounds(low, high) if -limit < low <= high < limit else Bounds()


def merge_bounds(parts: list[Bounds]) -> Bounds:
    return parts[0] if len(parts) == 1 else Bounds(min(parts).low, max(part.high for part in parts))


def to_native_float(block: Array) -> Array:
    """Return `block` as float32 or float64 in native byte order."""
    return block if block.dtype in (np.float32, np.float64) else widen(block)


def find_neighbors(values: Array, threshold: float | np.floating) -> tuple[float, float]:
    """Return the largest of `values` below `threshold`, and the smallest that is not below it.

    Where one of them does not exist, the result wraps around to the other end of `values`. This uses
    integer overflow because boolean indexing takes longer than the whole comparison on scattered masks.
    """
    offsets = _to_ordered_integers(values)
    offsets -= _to_ordered_integers(np.array([threshold], values.dtype))
    offsets = offsets.view(f"u{values.itemsize}")
    return values.item(offsets.argmax()), values.item(offsets.argmin())


def _to_ordered_integers(values: Array) -> Array:
    """Return signed integers that sort as `values` do, with NaN beyond the infinities."""
    bits, sign_bit = values.view(f"i{values.itemsize}"), 8 * values.itemsize - 1
    ordered: Array = bits >> sign_bit
    ordered &= (1 << sign_bit) - 1
    ordered ^= bits
    return ordered
