"""Measures how far the elements of two tensors of one shape lie apart. It gives no verdict."""

import math
from dataclasses import dataclass

import numpy as np

from parity_run.compare.distance import compute_integer_error
from parity_run.compare.tensors import as_text, block_pairs, largest, widen
from parity_run.compare.tolerance import Band
from parity_run.tensors import Array, type_name

SMALLEST_MAGNITUDE = 1e-8


@dataclass(slots=True)
class Excess:
    """The elements that lie beyond one limit."""

    count: int = 0
    used: float = 0.0
    """The largest error as a multiple of what is allowed there; infinite where nothing is."""
    error: float = 0.0
    position: int = 0
    """The flat position of that error."""

    def add(self, start: int, error: Array, allowed: Array | float) -> bool:
        """Takes in one block, and says whether any of it is beyond the limit."""
        used = error / allowed
        at = used.argmax()
        if not math.isfinite(used.item(at)):
            used = np.fmax(used, 0)  # 0 / 0
            at = np.where(used == used.max(), error, -1).argmax()
        worst = used.item(at), error.item(at)
        if worst > (self.used, self.error):
            self.used, self.error = worst
            self.position = start + int(at)
        beyond = int(np.count_nonzero(error > allowed)) if worst[0] >= 1 else 0
        self.count += beyond
        return beyond > 0


@dataclass(slots=True)
class Differences:
    excess: Excess
    """Of finite elements. Without a band it counts those that are not equal."""
    max_abs: float = 0.0
    max_rel: float = 0.0
    needed_abs: float = 0.0
    """The `abs` that would leave no element beyond the band, where some are."""
    set_aside: int = 0
    """How many places are not finite on both sides."""
    both_nan: int = 0
    non_finite: int = 0
    """How many places hold a NaN or an infinity that is not acceptable."""
    first_non_finite: int = 0


def measure_floats(got: Array, reference: Array, band: Band | None, nan_agrees: bool) -> Differences:
    band = band or Band(0.0, 0.0)
    found = Differences(Excess())
    by_rel = Excess()
    for start, ours, theirs in block_pairs(got, reference):
        ours, theirs = widen(ours), widen(theirs)
        error = np.abs(ours - theirs)
        top = largest(error)
        scale: Array | float = 1.0
        finite = math.isfinite(top)
        if not finite or ours.dtype.kind == "c":
            _set_aside_non_finite(found, start, ours, theirs, nan_agrees)
            # Near the largest double a difference or a modulus overflows, so work on a quarter there.
            scale = np.where(np.isinf(np.abs(ours) + np.abs(theirs)), 0.25, 1.0)
            ours, theirs = ours * scale, theirs * scale
            error = np.abs(ours - theirs)
            top = largest(error / scale)
        if top == 0:
            continue
        magnitude = np.abs(theirs)
        larger = larger_magnitude(ours, magnitude)
        relative_error = error / larger
        found.max_abs = max(found.max_abs, top)
        found.max_rel = max(found.max_rel, largest(relative_error))
        if band.rule == "max":
            found.excess.add(start, error, band.abs * scale)
            by_rel.add(start, relative_error, band.rel_at(larger / scale))
            found.needed_abs = found.max_abs
            continue
        if band.cap:
            magnitude = band.counted(magnitude) if finite else band.counted(magnitude / scale) * scale
        if found.excess.add(start, error, band.abs * scale + band.rel * magnitude):
            found.needed_abs = max(found.needed_abs, largest((error - band.rel * magnitude) / scale))
    if band.rule == "max":
        found.excess = min(found.excess, by_rel, key=lambda excess: (excess.count, excess.used))
    return found


def larger_magnitude(got: Array, reference_magnitude: Array) -> Array:
    """What a relative difference is taken over."""
    larger: Array = np.maximum(np.abs(got), reference_magnitude)
    if larger.size and larger.item(larger.argmin()) >= SMALLEST_MAGNITUDE:
        return larger  # The maximum with a scalar takes several times as long as this check.
    clamped: Array = np.maximum(larger, SMALLEST_MAGNITUDE)
    return clamped


def _set_aside_non_finite(
    found: Differences, start: int, ours: Array, theirs: Array, nan_agrees: bool
) -> None:
    """Counts the places where either block is not finite, and puts zeros there in both."""
    odd = ~(np.isfinite(ours) & np.isfinite(theirs))
    both_nan = np.isnan(ours) & np.isnan(theirs)
    wrong = odd & (ours != theirs) & ~(both_nan & nan_agrees)
    if not found.non_finite:
        found.first_non_finite = start + int(wrong.argmax())
    found.non_finite += int(np.count_nonzero(wrong))
    found.set_aside += int(np.count_nonzero(odd))
    found.both_nan += int(np.count_nonzero(both_nan))
    ours[odd] = theirs[odd] = 0


def measure_exact(got: Array, reference: Array) -> Differences:
    """For integers, booleans and strings. Two strings that differ count as 1 apart."""
    found = Differences(Excess())
    strings = type_name(reference.dtype) == "string"
    for start, ours, theirs in block_pairs(got, reference):
        if strings:
            found.excess.add(start, widen(as_text(ours) != as_text(theirs)), 0.0)
        elif np.count_nonzero(ours != theirs):
            error = widen(compute_integer_error(ours, theirs))
            found.excess.add(start, error, 0.0)
            relative_error = error / larger_magnitude(widen(ours), np.abs(widen(theirs)))
            found.max_abs = max(found.max_abs, largest(error))
            found.max_rel = max(found.max_rel, largest(relative_error))
    return found
