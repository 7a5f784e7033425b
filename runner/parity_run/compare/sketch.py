"""A summary of two numeric tensors, of bounded size, from which reports draw their plots.

Whatever is subtracted or judged here is so before it is rounded.
"""

import math
import sys

import numpy as np

from parity_run.compare.differences import larger_magnitude, measure_floats
from parity_run.compare.distance import compute_integer_error
from parity_run.compare.tensors import block_pairs, element, is_float, widen
from parity_run.compare.tolerance import Band
from parity_run.results import Sketch
from parity_run.tensors import Array

LOWEST_EXPONENT, HIGHEST_EXPONENT = -324, 308
VALUE_DIGITS = 9
"""Enough to tell any two float32 apart."""
MOST_NON_FINITE = 20


def draw(
    got: Array, reference: Array, band: Band | None, worst: int, *, detailed: bool, nan_agrees: bool = False
) -> Sketch:
    """`worst` is the flat position of an element that must be among the points."""
    points, side = (200, 24) if detailed else (24, 6)
    limit = _deciding_limit(got, reference, band)
    # The map shows the last two axes that are longer than 1, with the others laid over each other.
    height, width = [1, 1, *(size for size in reference.shape if size > 1)][-2:]
    cells = np.zeros((min(height, side), min(width, side if height > 1 else 4 * side)))
    non_finite_cells = np.zeros_like(cells)
    counts = np.zeros(HIGHEST_EXPONENT - LOWEST_EXPONENT + 1, np.int64)
    largest_error, largest_at, non_finite = 0.0, worst, 0
    some_outside: list[int] = []
    some_non_finite: list[int] = []
    for start, ours, theirs in block_pairs(got, reference):
        error = _errors(ours, theirs)
        exponents = np.floor(np.log10(error[error > 0])).astype(np.intp)
        counts += np.bincount(exponents - LOWEST_EXPONENT, minlength=counts.size)
        _mark(cells, error, start, height, width)
        if error.max() > largest_error:
            largest_error, largest_at = error.max(), start + int(error.argmax())
        if not detailed:  # it passed, so there is nothing wrong to look for
            continue
        _collect(some_outside, _outside(ours, theirs, limit), start, points // 5)
        if (unmatched := _unmatched(ours, theirs, nan_agrees)).any():
            non_finite += int(np.count_nonzero(unmatched))
            _collect(some_non_finite, unmatched, start, MOST_NON_FINITE)
            _mark(non_finite_cells, widen(unmatched), start, height, width)

    positions = _sample(reference.size, {worst, largest_at, *some_outside}, points)
    positions = positions[_both_finite(got.flat[positions], reference.flat[positions])]
    ours, theirs = got.flat[positions], reference.flat[positions]
    trusted = _values(theirs)
    return Sketch(
        points=list(zip(trusted, _values(ours), strict=True)),
        band=(_short(band.abs), _short(band.rel)) if band else None,
        histogram=[(int(bucket) + LOWEST_EXPONENT, int(counts[bucket])) for bucket in np.flatnonzero(counts)],
        equal=reference.size - int(counts.sum()) - non_finite,
        error_map=[[_short(cell) for cell in row] for row in cells.tolist()],
        map_extent=(height, width),
        differences=[_short(difference) for difference in _differences(ours, theirs).tolist()],
        outside=np.flatnonzero(_outside(ours, theirs, limit)).tolist(),
        allowed=_corners(limit, trusted) if limit and limit.rule == "each" and trusted else [],
        non_finite=non_finite,
        non_finite_points=[(element(reference, at), element(got, at)) for at in some_non_finite],
        non_finite_blocks=[(row, column) for row, column in np.argwhere(non_finite_cells).tolist()],
    )


def _deciding_limit(got: Array, reference: Array, band: Band | None) -> Band | None:
    """`rule: max` judges a tensor by `abs` alone or by `rel` alone. It stays the rule only for `rel`."""
    if band is None or band.rule == "each":
        return band
    by_abs = Band(band.abs, 0.0)
    judged, absolute = (measure_floats(got, reference, limit, True).excess for limit in (band, by_abs))
    return by_abs if judged == absolute else band


def _allowed(band: Band, magnitude: Array) -> Array:
    return band.abs + band.rel * band.counted(magnitude)


def _corners(band: Band, values: list[float]) -> list[tuple[float, float]]:
    """(reference, allowed error) at both ends of these values, and wherever the band bends between them."""
    low, high = min(values), max(values)
    if low == high:
        margin = abs(low) / 2 or 1.0
        low, high = _short(low - margin), _short(high + margin)
    bends = [0.0]
    if cap := band.cap:
        bends += [cap.range, math.nextafter(cap.masks_from, 0), cap.masks_from]
        bends += [cap.range / cap.least_share] if cap.least_share else []
    between = {value for bend in bends for value in (-bend, bend) if low < value < high}
    places = np.array(sorted({low, high, *between}))
    return list(zip(_values(places), _values(_allowed(band, np.abs(places))), strict=True))


def _both_finite(ours: Array, theirs: Array) -> Array:
    finite: Array = np.isfinite(ours) & np.isfinite(theirs)
    return finite


def _errors(ours: Array, theirs: Array) -> Array:
    """Absolute errors, with 0 where either side is not finite."""
    if not is_float(theirs):
        return widen(compute_integer_error(ours, theirs))
    error: Array = np.abs(widen(ours) - widen(theirs))
    if np.isfinite(error).all():
        return error
    return np.where(_both_finite(ours, theirs), np.minimum(error, sys.float_info.max), 0)


def _differences(ours: Array, theirs: Array) -> Array:
    error = _errors(ours, theirs)
    return error if theirs.dtype.kind == "c" else np.where(ours < theirs, -error, error)


def _outside(ours: Array, theirs: Array, band: Band | None) -> Array:
    """The finite elements that are further apart than is allowed. Without a band, floats have no limit."""
    error = _errors(ours, theirs)
    if band is None:
        return error > (np.inf if is_float(theirs) else 0)
    magnitude = np.abs(widen(theirs))
    if band.rule == "each":
        return error > _allowed(band, magnitude)
    larger = larger_magnitude(widen(ours), magnitude)
    outside: Array = error / larger > band.rel_at(larger)
    return outside


def _unmatched(ours: Array, theirs: Array, nan_agrees: bool) -> Array:
    """The NaNs and infinities that fail."""
    excused = np.isnan(ours) & np.isnan(theirs) & nan_agrees
    unmatched: Array = ~_both_finite(ours, theirs) & (ours != theirs) & ~excused
    return unmatched


def _collect(positions: list[int], chosen: Array, start: int, most: int) -> None:
    positions += (start + np.flatnonzero(chosen)[: most - len(positions)]).tolist()


def _mark(cells: Array, error: Array, start: int, height: int, width: int) -> None:
    """Raises each cell of the map to the largest error that this block has there."""
    rows = error.reshape(-1, min(width, error.size))
    top, left = divmod(start, width)
    down, across = cells.shape
    columns = np.arange(left * across // width, (left + rows.shape[1] - 1) * across // width + 1)
    edges = np.maximum(-(-columns * width // across) - left, 0)
    cell_rows = (top + np.arange(len(rows))) % height * down // height
    flat = (cell_rows[:, None] * across + columns).ravel()
    np.maximum.at(cells.ravel(), flat, np.maximum.reduceat(rows, edges, axis=1).ravel())


def _sample(size: int, needed: set[int], count: int) -> Array:
    """At most `count` flat positions, with the `needed` ones among them."""
    if size <= count:
        return np.arange(size)
    # Steps of the golden ratio cover the tensor evenly without falling into step with its rows.
    spread = np.arange(count - len(needed)) * 0.6180339887498949 % 1 * size
    return np.unique(np.append(spread.astype(np.intp), list(needed)))


def _values(sample: Array) -> list[float]:
    wide = np.abs(widen(sample)) if sample.dtype.kind == "c" else widen(sample)
    return [_short(value, VALUE_DIGITS) for value in wide.tolist()]


def _short(value: float, digits: int = 4) -> float:
    """That many significant digits, short of rounding up to infinity."""
    return float(f"{max(-1.797e308, min(value, 1.797e308)):.{digits}g}")
