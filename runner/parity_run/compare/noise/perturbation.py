"""Perturbs tensors by an amount that rounding in another engine could cause."""

from typing import NamedTuple

import numpy as np

from parity_run.compare.distance import compute_error
from parity_run.compare.noise.model import ROUNDING_STEPS
from parity_run.tensors import Array, Tensors

_MAX_RELATIVE_CHANGE = 2e-2


class InputPerturbation(NamedTuple):
    """A seeded change of every float input by `ROUNDING_STEPS`."""

    seed: int
    direction: int = 1
    """1 or -1. Together they move each value both ways, so one of them crosses any nearby discontinuity."""

    def apply(self, inputs: Tensors, include_zeros: bool = True) -> Tensors:
        return {name: self._perturb(values, include_zeros) for name, values in inputs.items()}

    def _perturb(self, values: Array, include_zeros: bool) -> Array:
        # Integers are exact: they are masks, ids or settings, which any change would break.
        if values.dtype.kind != "f" or (values.any() and (values == np.trunc(values)).all()):
            return values
        signs = np.random.default_rng(self.seed).choice(np.array([-1, 1], values.dtype), values.shape)
        steps = min(ROUNDING_STEPS, _MAX_RELATIVE_CHANGE / float(np.finfo(values.dtype).eps))
        with np.errstate(all="ignore"):
            # Tiny values are soon added to a bias, and then it is the bias that rounds.
            step = np.spacing(np.maximum(np.abs(values), 1))
            if not include_zeros:
                step = np.where(values == 0, 0, step)
            perturbed = np.where(
                np.isfinite(values), values + signs * step * (self.direction * steps), values
            )
        return np.asarray(perturbed, values.dtype)


def scale_randomly(values: Array, amplitude: float, generator: np.random.Generator) -> Array:
    """Return `values` with each element multiplied by a uniform factor within `amplitude` of 1."""
    return np.asarray(values * (1 + amplitude * generator.uniform(-1, 1, values.shape)), values.dtype)


def list_perturbations(count: int, start: int = 0) -> list[InputPerturbation]:
    """Return `count` perturbations, in pairs of opposite direction, that differ from the first `start`."""
    seeds = range(start // 2, (start + count) // 2)
    return [InputPerturbation(seed, direction) for direction in (1, -1) for seed in seeds]


def replace_zeros(inputs: Tensors) -> Tensors:
    """Return `inputs` with zeros changed by so little that only a test for zero detects it."""
    return {
        name: np.where(values == 0, np.sqrt(np.finfo(values.dtype).tiny), values).astype(values.dtype)
        if values.dtype.kind == "f"
        else values
        for name, values in inputs.items()
    }


def are_close(outputs: Tensors, expected: Tensors) -> bool:
    """Return True if `outputs` is within one float32 step of every finite element of `expected`."""
    for name, values in expected.items():
        if not isinstance(values, np.ndarray):
            continue
        if name not in outputs or outputs[name].shape != values.shape:
            return False
        error = compute_error(outputs[name], values)
        if values.dtype.kind in "fc":
            error = error[np.isfinite(values)]
        if (error > np.finfo(np.float32).eps).any():
            return False
    return True
