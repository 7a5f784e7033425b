"""The criteria beside `abs` and `rel`. A new one is a function here and a line in CRITERIA.

Each gets two float tensors of one shape that are not empty, and whose NaNs and infinities already match.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from parity_run.compare.differences import measure_floats
from parity_run.compare.distance import compute_integer_error
from parity_run.compare.ranks import rankings
from parity_run.compare.scale import scale_of
from parity_run.compare.similarity import similarities
from parity_run.compare.tensors import block_pairs, widen
from parity_run.compare.tolerance import as_yaml, rounded_down
from parity_run.compare.vectors import position_before_move, with_axis_last
from parity_run.spec import Argmax, Cosine, Rbo
from parity_run.tensors import Array


class Score(NamedTuple):
    value: float
    holds: bool
    used: float
    """The share of the allowance that it takes."""
    complaint: str
    """What to say if it does not hold."""
    passing: Any
    """A setting under which it would hold; None if only one that checks nothing would."""
    position: int | None = None
    """The flat position of the element that shows the trouble best, if the criterion knows one."""
    elements_beyond: int | None = None
    """Set by a criterion that limits each element, so that `outliers` can excuse some."""


def ulp(got: Array, reference: Array, limit: int) -> Score:
    """The most steps between two elements, counted in representable values."""
    most = position = beyond = 0
    for start, ours, theirs in block_pairs(got, reference):
        steps = ulp_distance(ours, theirs)
        at = int(steps.argmax())
        beyond += int(np.count_nonzero(steps > limit))
        if steps.item(at) > most:
            most, position = steps.item(at), start + at
    complaint = f"{beyond:,} of {got.size:,} elements are more than {limit} ulp apart, by up to {most:,}"
    return Score(float(most), not beyond, _share(most, limit), complaint, most, position, beyond)


def ulp_distance(got: Array, reference: Array) -> Array:
    """In the coarser of the two types. It is 0 where neither is finite."""
    if got.dtype.kind == "c":
        parts: Array = np.maximum(
            ulp_distance(got.real, reference.real), ulp_distance(got.imag, reference.imag)
        )
        return parts
    coarser = min(got.dtype, reference.dtype, key=lambda dtype: dtype.itemsize).newbyteorder("=")
    ours, theirs = got.astype(coarser), reference.astype(coarser)
    steps = compute_integer_error(_ordinal(ours), _ordinal(theirs))
    # A float32 beyond float16's range is not one step from its largest value.
    steps[~(np.isfinite(ours) & np.isfinite(theirs))] = 256**coarser.itemsize - 1
    steps[~(np.isfinite(got) | np.isfinite(reference))] = 0
    return steps


def _ordinal(block: Array) -> Array:
    """Floats numbered in order, with both zeros at 0."""
    steps = np.abs(block).view(f"u{block.itemsize}").astype(np.int64)
    ordinal: Array = steps * (1 - 2 * np.signbit(block))
    return ordinal


def cosine(got: Array, reference: Array, setting: Cosine) -> Score:
    """Of the vector where it is lowest: one along `axis`, or else one item of the leading axis."""
    minimum, axis = setting.min, setting.axis
    ours, theirs = with_axis_last(got, axis), with_axis_last(reference, axis)
    leading = min(1, reference.ndim - 1) if axis is None else reference.ndim - 1
    value, lowest, vectors, below = 1.0, 0, 0, 0
    for scores in similarities(ours, theirs, leading, scale_of(reference).masks_from):
        at = int(scores.argmin())
        if scores.item(at) < value:
            value, lowest = scores.item(at), vectors + at
        vectors += scores.size
        below += int(np.count_nonzero(scores < minimum))
    complaint = f"the cosine similarity is {value:.9g}, below {as_yaml(minimum)}"
    position = None
    if below and vectors > 1:
        complaint = (
            f"the cosine similarity of {below:,} of {vectors:,} vectors is below {as_yaml(minimum)}, "
            f"down to {value:.9g}"
        )
        index = np.unravel_index(lowest, theirs.shape[:leading])
        furthest = measure_floats(ours[index], theirs[index], None, True).excess.position
        position = position_before_move(lowest * theirs[index].size + furthest, reference, axis)
    return Score(*_at_least(minimum, value), complaint, _lowered(setting, value), position)


def argmax(got: Array, reference: Array, setting: Argmax) -> Score:
    """The share of rows whose largest element is in the same place."""
    minimum, axis = setting.min, setting.axis
    tensors = with_axis_last(got, axis), with_axis_last(reference, axis)
    rows = wrong = 0
    position = None
    for starts, ours, theirs in rankings(*tensors, 1):
        differing = np.flatnonzero(ours != theirs)
        if position is None and differing.size:
            row = differing[0]
            moved = _moved(*tensors, starts[row], ours[row, 0], theirs[row, 0])
            position = position_before_move(moved, reference, axis)
        rows += len(starts)
        wrong += differing.size
    value = (rows - wrong) / rows if rows else 1.0
    complaint = (
        f"the argmax differs in {wrong:,} of {rows:,} rows: "
        f"the share that agrees is {value:.6g}, below {as_yaml(minimum)}"
    )
    return Score(*_at_least(minimum, value), complaint, _lowered(setting, value), position)


def rbo(got: Array, reference: Array, setting: Rbo) -> Score:
    """The rank-biased overlap of the row where it is lowest. Equal rankings score 1 - p^depth."""
    minimum, p = setting.min, setting.p
    depth = min(setting.depth, np.atleast_1d(reference).shape[-1])
    depths = np.arange(1, depth + 1)
    weights = (1 - p) * p ** (depths - 1.0)
    # Rounded, so that a minimum worked out on paper is not missed by the last bit of a sum.
    value = best = round(float(weights.sum()), 12)
    position = None
    for starts, ours, theirs in rankings(got, reference, depth):
        scores = (_shared(ours, theirs) / depths * weights).sum(axis=1)
        row = scores.argmin()
        if (score := round(float(scores[row]), 12)) < value:
            value = score
            rank = (ours[row] != theirs[row]).argmax()
            position = _moved(got, reference, starts[row], ours[row, rank], theirs[row, rank])
    complaint = (
        f"the rank-biased overlap is {value:.6g}, below {as_yaml(minimum)} "
        f"(equal rankings score {best:.6g} at p {p} and depth {depth})"
    )
    return Score(*_at_least(minimum, value, best), complaint, _lowered(setting, value), position)


def _shared(ours: Array, theirs: Array) -> Array:
    """For each row and depth d, how many items the top d of both rankings have in common."""
    rows, depth = ours.shape
    both = np.hstack([ours, theirs])
    order = both.argsort(axis=1)
    items, ranks = np.take_along_axis(both, order, axis=1), order % depth
    # Sorting puts an item's two mentions side by side. It is shared from the later of its two ranks on.
    row, at = np.nonzero(items[:, 1:] == items[:, :-1])
    joins = row * depth + np.maximum(ranks[row, at], ranks[row, at + 1])
    return np.bincount(joins, minlength=rows * depth).reshape(rows, depth).cumsum(axis=1)


def _moved(got: Array, reference: Array, start: int, ours: int, theirs: int) -> int:
    """Of two columns that changed places in a row, the flat position of the one whose value changed more."""
    positions = [start + theirs, start + ours]
    return int(positions[np.abs(widen(got.flat[positions]) - widen(reference.flat[positions])).argmax()])


def _at_least(minimum: float, value: float, best: float = 1.0) -> tuple[float, bool, float]:
    """The first three fields of a score that must reach a minimum."""
    return value, value >= minimum, _share(best - value, best - minimum) if minimum <= best else math.inf


def _lowered(setting: Cosine | Argmax | Rbo, value: float) -> Cosine | Argmax | Rbo | None:
    """With a minimum that `value` reaches."""
    return replace(setting, min=rounded_down(value)) if value > 0 else None


def _share(amount: float, allowed: float) -> float:
    return amount / allowed if allowed else math.inf if amount else 0.0


CRITERIA: dict[str, Callable[[Array, Array, Any], Score]] = {
    "ulp": ulp,
    "cosine": cosine,
    "argmax": argmax,
    "rbo": rbo,
}
