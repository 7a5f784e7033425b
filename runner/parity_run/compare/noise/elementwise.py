"""The noise rule: whether the reference's rounding noise explains a mismatch, element by element."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from parity_run.compare.distance import compute_error, compute_magnitude
from parity_run.compare.noise.model import NOISE_MARGIN
from parity_run.tensors import Array

FAR_MARGIN = 100
"""From this multiple of an element's noise on, an underestimate of that noise is no explanation."""
MAX_CHANCE_FRACTION = 0.05
"""The fraction of the mismatching elements that may lie between the two margins."""
DEFAULT_INPUT_MARGIN = 4
"""A probe must also exceed this multiple of the error on the default input, which the suite accepts."""

_COMPARABLE_RATIO = 16
_JUMP_RATIO = 20
_JUMPS_PER_OUTLIER = 4


def _is_finite(values: Array) -> Array:
    return np.asarray(np.isfinite(values)) if values.dtype.kind in "fc" else np.ones(values.shape, bool)


class NoiseEstimate:
    """How far each element and each dimension of one output changes over the perturbed runs so far."""

    def __init__(self, expected: Array) -> None:
        self.largest: Array = np.zeros(expected.shape, np.float32)
        self.second_largest: Array = np.zeros(expected.shape, np.float32)
        self.shape_change: Array = np.zeros(expected.ndim)
        self.was_measured: Array = np.zeros(expected.shape, bool)
        self.was_discarded: Array = np.zeros(expected.shape, bool)
        """Whether any sample had a finite change of the element, and whether any had none."""
        self.was_non_finite: Array = np.zeros(expected.shape, bool)
        """Whether the unedited reference made the element NaN or infinite in any sample."""
        self._is_expected_finite = _is_finite(expected)

    def add_sample(self, perturbed: Array, unperturbed: Array, is_graph_edited: bool = False) -> None:
        """Add the change between two runs. An element that one of them lacks has infinite noise.

        If `is_graph_edited`, a NaN or infinity may be an artifact of the inserted noise, so it explains none.
        """
        shape = self.largest.shape
        change: Array = np.full(shape, np.inf, np.float32)
        if perturbed.ndim == unperturbed.ndim == len(shape):
            overlap: Any = (*map(slice, np.min([perturbed.shape, unperturbed.shape, shape], axis=0)), ...)
            error = compute_error(perturbed[overlap], unperturbed[overlap])
            # The error between two NaNs is 0, but that is no measurement of the noise of a finite element.
            is_measured = np.isfinite(error) & (
                _is_finite(unperturbed[overlap]) | ~self._is_expected_finite[overlap]
            )
            with np.errstate(over="ignore"):
                change[overlap] = np.where(is_measured, error, 0)
            self.was_measured[overlap] |= is_measured
            self.was_discarded[overlap] |= ~is_measured
            if not is_graph_edited:
                self.was_non_finite[overlap] |= ~np.isfinite(error)
            shape_change = np.abs(np.subtract(perturbed.shape, unperturbed.shape))
            self.shape_change = np.maximum(self.shape_change, shape_change)
        self.second_largest = np.maximum(self.second_largest, np.minimum(self.largest, change))
        self.largest = np.maximum(self.largest, change)

    def measure_jumps(self) -> tuple[int, float]:
        """Return the number and the largest size of the changes that only one sample shows.

        These are elements near a discontinuity. Their number predicts how many others no sample has hit.
        """
        with np.errstate(over="ignore"):
            jumps = self.largest[self.largest > _JUMP_RATIO * self.second_largest]
        size = float(jumps.max(initial=0))
        return int(np.count_nonzero(jumps >= size / _JUMP_RATIO)), size


class Mismatch(NamedTuple):
    """One output that is out of tolerance."""

    actual: Array
    expected: Array
    count_mismatches: Callable[[Array], int]
    """Given values in the shape of `expected`, returns how many fail the tolerance, or 0 if they pass."""
    min_threshold: Array | float = 0.0
    """For each element, an error up to which it counts as noise whatever the perturbed runs show."""


class NoiseRule:
    """Evaluates one mismatch against a noise estimate, which grows between the calls."""

    def __init__(self, mismatch: Mismatch) -> None:
        self._mismatch = mismatch
        self.estimate = NoiseEstimate(mismatch.expected)
        actual, expected = mismatch.actual, mismatch.expected
        if actual.shape != expected.shape:
            return
        self._error = compute_error(actual, expected)
        self._mismatch_count = mismatch.count_mismatches(actual)
        self._is_significant = self._error > mismatch.min_threshold
        if expected.dtype.kind in "fc":
            with np.errstate(over="ignore"):
                rounding_step = np.finfo(expected.dtype).eps * compute_magnitude(expected)
                self._is_significant &= self._error >= FAR_MARGIN * rounding_step

    def exceeds_noise(self, is_final: bool) -> bool:
        """Return True if the estimate does not explain the mismatch.

        False also holds for any further sample. `is_final` means that there will be none, so that the jumps
        that only one sample shows can be counted.
        """
        actual, expected = self._mismatch.actual, self._mismatch.expected
        if actual.ndim != expected.ndim:
            return True
        if actual.shape != expected.shape:
            shape_error = np.abs(np.subtract(actual.shape, expected.shape))
            return bool((shape_error > NOISE_MARGIN * self.estimate.shape_change).any())
        is_non_finite = np.isinf(self._error)
        self._is_significant &= ~(self.estimate.was_non_finite & is_non_finite)
        if is_final:
            # One NaN spreads to whole tensors, so it explains a finite error only where no sample was finite.
            self._is_significant &= is_non_finite | self.estimate.was_measured | ~self.estimate.was_discarded
        jump_count, jump_size = self.estimate.measure_jumps() if is_final else (0, 0.0)
        allowed_outlier_count = jump_count // _JUMPS_PER_OUTLIER
        if (
            self._count_exceeding_noise(NOISE_MARGIN)
            > allowed_outlier_count + MAX_CHANCE_FRACTION * self._mismatch_count
        ):
            return True
        far_count = self._count_exceeding_noise(FAR_MARGIN)
        return far_count > allowed_outlier_count or bool(
            far_count and self._count_exceeding_noise(FAR_MARGIN, NOISE_MARGIN * jump_size)
        )

    def _count_exceeding_noise(self, margin: float, min_error: float = 0) -> int:
        """Count the elements that fail the tolerance and differ by more than `margin` times their noise."""
        with np.errstate(over="ignore"):
            exceeds_threshold = self._is_significant & (
                self._error > np.maximum(margin * self.estimate.largest, min_error)
            )
        if not exceeds_threshold.any():
            return 0
        return self._mismatch.count_mismatches(
            np.where(exceeds_threshold, self._mismatch.actual, self._mismatch.expected)
        )


def estimate_accepted_error(
    actual: Array, expected: Array, default_actual: Array, default_expected: Array
) -> Array | float:
    """Return, for each element of a probe, the largest error of comparable elements on the default input.

    Far larger elements are left out: their larger errors would hide a fault in a small column.
    """
    if default_actual.shape != default_expected.shape or expected.dtype.kind not in "fciub":
        return 0.0
    default_error = compute_error(default_actual, default_expected).ravel()
    default_error[~np.isfinite(default_error)] = 0
    if not default_error.any():
        return 0.0
    default_magnitude = compute_magnitude(default_expected).ravel()
    order = np.argsort(default_magnitude)
    # A probe with smaller outputs keeps the absolute errors, so its magnitudes are scaled up.
    magnitude = np.maximum(compute_magnitude(actual), compute_magnitude(expected)).astype(np.float64)
    peak = float(magnitude.max(initial=0))
    scale = max(1.0, float(default_magnitude.max()) / peak) if peak else 1.0
    with np.errstate(all="ignore"):
        count = np.searchsorted(default_magnitude[order], _COMPARABLE_RATIO * scale * magnitude, "right")
    return np.asarray(np.maximum.accumulate(default_error[order])[np.maximum(count - 1, 0)])
