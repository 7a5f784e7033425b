"""When two rows of an `unordered` output agree, and how far apart they lie."""

from typing import Any, NamedTuple

import numpy as np

from parity_run.compare.criteria import ulp_distance
from parity_run.compare.differences import larger_magnitude
from parity_run.compare.tolerance import EPSILONS, Band
from parity_run.tensors import Array


class Rows(NamedTuple):
    """One output on both sides, and when two of its rows agree.

    The values are doubles indexed by [column, row], since numpy is slow along a short last axis.
    """

    got: Array
    reference: Array
    band: Band | None
    peak: float = 0.0
    """The unit in which distances are measured; 0 where values are only equal or not."""
    ulp: int | None = None
    types: tuple[Any, Any] = (None, None)

    def agree(self, ours: Array, theirs: Array | list[int]) -> Array:
        got, reference = self.got.take(ours, axis=1), self.reference.take(theirs, axis=1)
        close: Any = np.isfinite(got) & np.isfinite(reference)
        if self.band:
            error, magnitude = np.abs(got - reference), np.abs(reference)
            if self.band.rule == "max":
                larger = larger_magnitude(got, magnitude)
                close &= error / larger <= self.band.rel_at(larger)
            else:
                close &= error <= self.band.abs + self.band.rel * self.band.counted(magnitude)
        if self.ulp is not None:
            close &= ulp_distance(got.astype(self.types[0]), reference.astype(self.types[1])) <= self.ulp
        agreeing: Array = (close | _same(got, reference)).all(axis=0)
        return agreeing

    def distance(self, ours: Array, theirs: Array | list[int]) -> Array:
        """An element adds at most 1, which is also what a NaN or a wrong label adds."""
        got, reference = self.got.take(ours, axis=1), self.reference.take(theirs, axis=1)
        gaps = np.abs(got - reference)
        gaps /= self.peak
        if not gaps.max() <= 1:
            gaps = np.fmin(gaps, 1) * ~_same(got, reference)
        distance: Array = gaps.sum(axis=0)
        return distance

    def reach(self, reference: Array) -> Array:
        """An upper bound on how far an agreeing value can lie from each of these."""
        magnitude = np.abs(reference)
        reach = np.full(reference.shape, np.inf)
        if self.band and self.band.rule == "each":
            reach = self.band.abs + self.band.rel * self.band.counted(magnitude)
        elif self.band and self.band.rel < 1:
            reach = self.band.rel * larger_magnitude(reference, magnitude) / (1 - self.band.rel)
        if self.ulp is not None and all(dtype.type in EPSILONS for dtype in self.types):
            coarser = np.finfo(min(self.types, key=lambda dtype: dtype.itemsize))
            share = (self.ulp + 2) * float(coarser.eps)  # two more steps, for rounding to that type
            if share < 0.25:  # then a step is at most twice as long at the other end
                reach = np.minimum(reach, 2 * share * (magnitude + float(coarser.smallest_normal)))
        return np.where(np.isfinite(reference), reach * (1 + 1e-9), 0.0)  # a little more, for rounding


def _same(got: Array, reference: Array) -> Array:
    same: Array = (got == reference) | (np.isnan(got) & np.isnan(reference))
    return same
