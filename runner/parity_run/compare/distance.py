"""The distances between an actual and an expected tensor. They are measurements, and give no verdict."""

import math

import numpy as np

from parity_run.tensors import Array

_MIN_MASK_MAGNITUDE = 1e4
"""Attention masks hold values from this magnitude on, which would hide any error in the other elements."""


def compute_error(actual: Array, expected: Array) -> Array:
    """Return the absolute difference of each element, for two arrays of one shape.

    It is 0 between equal infinities and between NaNs, 1 between unequal strings, and never NaN.
    """
    if expected.dtype.kind in "OSTU":
        return np.asarray(actual != expected, np.float32)
    if expected.dtype.kind in "iub":
        with np.errstate(over="ignore"):
            return np.asarray(compute_integer_error(actual, expected), np.float32)
    dtype = np.float32 if expected.itemsize < 4 else expected.dtype
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(dtype, copy=False), expected.astype(dtype, copy=False)
        error = np.asarray(np.abs(actual - expected))
    if not np.isfinite(error).all():
        error[np.isnan(error)] = np.inf
        error[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    return error


def compute_magnitude(values: Array) -> Array:
    """Return the absolute value of each finite element, and 0 for the others."""
    magnitude = compute_error(values, np.zeros((), values.dtype))
    return np.where(np.isfinite(magnitude), magnitude, 0)


def compute_integer_error(actual: Array, expected: Array) -> Array:
    """Return the exact absolute difference of each pair of integers.

    The result is uint64, whose subtraction wraps around, so it is correct over the whole range of int64.
    """
    high, low = np.maximum(actual, expected), np.minimum(actual, expected)
    error: Array = high.astype(np.uint64) - low.astype(np.uint64)
    return error


def compute_rms_error(actual: Array, expected: Array) -> float:
    """Return the root-mean-square difference, or infinity if anything but finite numbers differs."""
    if actual.shape != expected.shape or actual.dtype.kind == "O":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype(np.complex128 if actual.dtype.kind == "c" else np.float64) - expected)
        error = np.where((actual == expected) | ((actual != actual) & (expected != expected)), 0, error)
        rms_error = float(np.sqrt(np.mean(np.square(error)))) if error.size else 0.0
    return math.inf if math.isnan(rms_error) else rms_error


def sum_squares(actual: Array, expected: Array) -> Array:
    """Return the sums of squares of the error and of `expected`, which can be added over several tensors.

    The first sum is infinite if anything but finite numbers differs.
    """
    if actual.shape != expected.shape:
        return np.array([np.inf, 1.0])
    if expected.dtype.kind not in "fiub":
        return np.array([0.0 if np.array_equal(actual, expected) else np.inf, 1.0])
    with np.errstate(all="ignore"):
        signal = expected.ravel().astype(np.result_type(expected, np.float32), copy=False)
        error = actual.ravel() - signal
        sums = np.array([error @ error, signal @ signal], np.float64)
        if np.isfinite(sums).all():
            return sums
        finite = _select_finite(actual.astype(np.float64), expected.astype(np.float64))
        if finite is None:
            return np.array([np.inf, 1.0])
        actual, expected = finite
        sums = np.array([np.square(actual - expected).sum(), np.square(expected).sum()])
        return np.where(np.isnan(sums), np.inf, sums)


def compute_relative_error(sums: Array) -> float:
    """Return the norm of the error over the norm of the expected values, from `sums` of `sum_squares`.

    If all expected values are 0, any error counts as 1.
    """
    return float(np.sqrt(sums[0] / sums[1])) if sums[1] else float(sums[0] > 0)


def compute_mask_aware_error(actual: Array, expected: Array) -> float:
    """Return the norm of the error over the norm of `expected`, in float64, for two arrays of one shape.

    Mask values and the other elements are measured separately, and the larger result counts.
    """
    if actual.dtype.kind not in "biuf" or expected.dtype.kind not in "biuf":
        return 0.0 if actual.dtype == expected.dtype and np.array_equal(actual, expected) else math.inf
    if expected.dtype.kind != "f" and np.array_equal(actual, expected):
        return 0.0
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    is_unmasked, max_error = np.abs(expected) < _MIN_MASK_MAGNITUDE, 0.0
    with np.errstate(all="ignore"):
        for selection in (is_unmasked, ~is_unmasked):
            finite = _select_finite(actual[selection], expected[selection])
            if finite is None:
                return math.inf
            finite_actual, finite_expected = finite
            if error_norm := np.linalg.norm(finite_actual - finite_expected):
                error = float(error_norm / np.linalg.norm(finite_expected))
                max_error = max(max_error, math.inf if math.isnan(error) else error)
    return max_error


def _select_finite(actual: Array, expected: Array) -> tuple[Array, Array] | None:
    """Return the elements of both arrays where `expected` is finite, or None if they differ elsewhere."""
    is_finite = np.isfinite(expected)
    if not np.array_equal(actual[~is_finite], expected[~is_finite], equal_nan=True):
        return None
    return actual[is_finite], expected[is_finite]
