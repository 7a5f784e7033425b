"""The rounding noise model: which values have noise, how much, and how large a difference it explains."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from parity_run.tensors import Array

NOISE_MARGIN = 5
"""Rounding explains a difference of up to this multiple of the largest change under perturbation."""
ROUNDING_STEPS = 50
"""The amplitude for probes. A correct engine has been measured at 12 times the effect of one step."""

_MAX_RELATIVE_NOISE = 2e-3
"""The limit for many rounding steps of a coarse type, which would otherwise change a value by percents."""
_TERMS_PER_STEP = 16
"""The worst sum is off by a step for every two terms. A sum of equal terms comes near that."""


class NoiseLevel(NamedTuple):
    """The amplitudes of uniform noise."""

    rounding_steps: float
    """For each float that an operator computes, in rounding steps of its type."""
    quantization_steps: float = 0
    """For the input of each per-tensor `QuantizeLinear`, in multiples of its scale."""

    def compute_amplitude(self, epsilon: float) -> float:
        """Return the relative amplitude for a float type whose machine epsilon is `epsilon`."""
        return min(self.rounding_steps * epsilon, _MAX_RELATIVE_NOISE)


FLOAT_NOISE = NoiseLevel(ROUNDING_STEPS)
REQUANTIZATION_NOISE = NoiseLevel(ROUNDING_STEPS, quantization_steps=0.1)
"""For a reference whose optimizer changes the result, as its fused integer kernels do."""
OPTIMIZER_NOISE = NoiseLevel(ROUNDING_STEPS, quantization_steps=1)
"""What must fail to explain a difference before the reference is blamed for it."""


def estimate_sum_steps(term_count: int) -> float:
    """Return the error of a sum of `term_count` terms, each of which is rounded, in rounding steps."""
    return term_count / _TERMS_PER_STEP


def is_integral(values: Array) -> bool:
    """Return True if `values` has no element with a fractional part."""
    return values.dtype.kind not in "fc" or bool((values == np.rint(values)).all())


def may_be_rounded(values: Array) -> bool:
    """Return False for exact values such as masks and counts, which no engine rounds."""
    if values.dtype.kind != "f":
        return False
    sample = values.flat[:: values.size // 1021 + 1]
    with np.errstate(all="ignore"):
        return bool(((sample != np.rint(sample)) & (np.frexp(sample)[0] * 256 % 1 > 0)).any())


def has_new_values(output: Array, inputs: Iterable[Array]) -> bool:
    """Return False if `output` only copies or negates elements of `inputs`, which involves no rounding."""
    magnitudes = [np.abs(values) for values in inputs if values.dtype == output.dtype]
    sample = np.abs(output.flat[:: output.size // 7 + 1])
    return any(value and not any((known == value).any() for known in magnitudes) for value in sample)
