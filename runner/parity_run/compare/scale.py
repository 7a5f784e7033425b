"""How large a reference's values are, apart from its masks, which say nothing of the others' size."""

import math
from typing import NamedTuple

import numpy as np

from parity_run.compare.bounds import compute_block_bounds, merge_bounds
from parity_run.compare.fills import find_fills
from parity_run.compare.tensors import blocks, peak, widen
from parity_run.tensors import Array

SMALLEST_MASK = 2.0**13
"""Low enough for a mask of -10,000 that was added to a score. A smaller mask must be a fill value."""
EMPTY_OCTAVES = 5
"""How many powers of two must lie unused between the masks and the other values."""

_LOWEST_EXPONENT, _HIGHEST_EXPONENT = -1073, 1024


class Scale(NamedTuple):
    """Of the finite values that are not masks."""

    peak: float
    """Their largest magnitude."""
    range: float = 0.0
    """The highest less the lowest. Complex numbers have none."""
    masks_from: float = math.inf
    """A magnitude between theirs and the masks'; infinite where there are no masks."""
    rounding_error: float = 0.0
    """The lower bound of the default `abs`, where the masks may be computed results."""


def scale_of(reference: Array) -> Scale:
    if reference.dtype.kind == "c":
        return Scale(peak(reference))
    masks_from, rounding_error = math.inf, 0.0
    block_bounds = compute_block_bounds(reference, masks_from)
    data = merge_bounds(block_bounds)
    if data.peak >= SMALLEST_MASK and (gap := _gap_below_masks(reference)):
        block_bounds = compute_block_bounds(reference, gap)
        data, masks_from = merge_bounds(block_bounds), gap
    if fills := find_fills(reference, block_bounds):
        data, masks_from, rounding_error = fills
    if data.low > data.high:
        return Scale(0.0)
    return Scale(data.peak, data.high - data.low, masks_from, rounding_error)


def _gap_below_masks(tensor: Array) -> float | None:
    """A magnitude inside the lowest wide gap that has only very large values above it."""
    used = np.zeros(_HIGHEST_EXPONENT - _LOWEST_EXPONENT + 1, bool)
    for block in blocks(tensor):
        values = widen(block)
        used[np.frexp(values[np.isfinite(values)])[1] - _LOWEST_EXPONENT] = True
    exponents = np.flatnonzero(used) + _LOWEST_EXPONENT
    octave_starts = np.ldexp(0.5, exponents[1:])
    above_a_gap = octave_starts[(np.diff(exponents) > EMPTY_OCTAVES) & (octave_starts >= SMALLEST_MASK)]
    return float(above_a_gap[0]) / 2 if above_a_gap.size else None
