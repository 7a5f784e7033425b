"""Whether rounding noise explains the difference in one tensor, by its root mean square."""

from typing import NamedTuple

import numpy as np

from parity_run.compare.distance import compute_rms_error
from parity_run.compare.noise.model import NOISE_MARGIN
from parity_run.tensors import Array

_COMPARABLE_RATIO = 16
_MIN_WIDESPREAD_FRACTION = 0.1
_STABLE_SLICE_MARGIN = 1000
_MIN_SLICE_SIZE = 16


class NoiseMeasurement(NamedTuple):
    """Two root-mean-square differences in the tensor `name`, as `RmsMismatch` measures them."""

    name: str
    engine_error: float
    noise_error: float

    @property
    def explained(self) -> bool:
        return self.noise_error * NOISE_MARGIN >= self.engine_error


class RmsMismatch:
    """The difference between two engines in the elements of a tensor that are out of tolerance.

    Noise counts if it changes as many other elements, since each run moves different values over a threshold.
    Far larger elements do not count: their rounding steps are larger too, and would explain any fault.
    """

    def __init__(self, actual: Array, expected: Array, is_failing: Array | None) -> None:
        """`is_failing` selects the elements. If it is None or selects none, all elements count."""
        self._is_comparable: Array | None = None
        self._failing_count = 0
        if is_failing is None or not is_failing.any():
            self.error = compute_rms_error(actual, expected)
            return
        self.error = compute_rms_error(actual[is_failing], expected[is_failing])
        self._failing_count = int(is_failing.sum())
        peak = max(float(np.abs(values[is_failing]).max()) for values in (actual, expected))
        self._is_comparable = is_failing | (np.abs(expected) <= _COMPARABLE_RATIO * peak)

    def measure_noise(self, perturbed: Array, unperturbed: Array) -> float:
        """Return the measure that corresponds to `error`, between two runs of one engine."""
        is_comparable = self._is_comparable
        if is_comparable is None or not perturbed.shape == unperturbed.shape == is_comparable.shape:
            return compute_rms_error(perturbed, unperturbed)
        perturbed, unperturbed = perturbed[is_comparable], unperturbed[is_comparable]
        with np.errstate(all="ignore"):
            change = np.where(np.isnan(perturbed) & np.isnan(unperturbed), 0, np.abs(perturbed - unperturbed))
            change[perturbed == unperturbed] = 0
        indices = np.argpartition(change, -self._failing_count)[-self._failing_count :]
        return compute_rms_error(perturbed[indices], unperturbed[indices])


def has_widespread_error(actual: Array, expected: Array) -> bool:
    """Return True if two float tensors of rank 2 or more differ substantially in most elements."""
    if actual.shape != expected.shape or expected.dtype.kind != "f" or expected.ndim < 2:
        return False
    return bool(np.median(np.abs(actual - expected)) > _MIN_WIDESPREAD_FRACTION * np.median(np.abs(expected)))


def differs_in_stable_slice(actual: Array, expected: Array, noise: Array) -> bool:
    """Return True if the error in some slice is far above `noise`, the largest change of each element.

    One measure for the whole tensor would let the chaotic end of a recurrence explain its stable start.
    """
    error = np.abs(actual - expected)
    for axis, length in enumerate(error.shape):
        slice_errors, slice_noise = (np.moveaxis(one, axis, 0).reshape(length, -1) for one in (error, noise))
        threshold = np.maximum(_STABLE_SLICE_MARGIN * slice_noise.max(axis=1), np.median(error) / 2)
        is_measurable = slice_errors.shape[1] >= _MIN_SLICE_SIZE and noise.any()
        if is_measurable and (np.median(slice_errors, axis=1) > threshold).any():
            return True
    return False
