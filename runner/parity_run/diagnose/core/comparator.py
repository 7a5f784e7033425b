"""Compare two values of a model output or an intermediate tensor."""

from dataclasses import replace

import numpy as np

from parity_run.compare import compare_tensors
from parity_run.compare.scale import Scale, scale_of
from parity_run.compare.tensors import is_float
from parity_run.compare.tolerance import DEFAULT_ABS, DEFAULT_REL, resolve
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.results import OutputResult
from parity_run.spec import Tolerance
from parity_run.tensors import Array, Tensors

_RELATIVE_NOISE = 1e-4
"""The rounding error of a sum of large terms, even one near zero, as a fraction of the tensor's peak."""


class Comparator:
    """Compares tensors, using the suite's rules for model outputs, except that NaN equals NaN.

    Its messages never suggest a wider tolerance, which would only hide a fault.
    """

    def __init__(self, case: FailingCase, output_names: list[str]) -> None:
        """Use the default tolerance for intermediate tensors, unless one of `output_names` is stricter."""
        rules = case.rules
        self.rules = rules
        self._suite_names = {case.names.in_file(name): name for name in rules.names}
        self._strict_tolerance = next(
            filter(
                _is_stricter_than_default,
                (_drop_vector_criteria(rules.tolerance(name)) for name in output_names),
            ),
            None,
        )

    def get_tolerance(self, name: str, expected: Array) -> Tolerance:
        if name in self._suite_names:
            return self.rules.tolerance(self._suite_names[name])
        return self._strict_tolerance or self._compute_noise_tolerance(expected)

    def compare(self, actual: Tensors, expected: Tensors) -> dict[str, OutputResult]:
        """Compare the tensors that are in both `actual` and `expected`, in the order of `actual`."""
        names = [
            name
            for name in actual
            if all(isinstance(tensors.get(name), np.ndarray) for tensors in (actual, expected))
        ]
        output_names = [name for name in names if name in self._suite_names]
        results = self.rules.compare(
            {self._suite_names[name]: actual[name] for name in output_names},
            {self._suite_names[name]: expected[name] for name in output_names},
            stored=True,
            advise=False,
        )
        output_results = {result.name: result for result in results}
        return {
            name: output_results[self._suite_names[name]]
            if name in self._suite_names
            else self._compare_intermediate(name, actual[name], expected[name])
            for name in names
        }

    def find_mismatches(self, actual: Tensors, expected: Tensors) -> dict[str, OutputResult]:
        return {name: result for name, result in self.compare(actual, expected).items() if result.problem}

    def compute_failure_mask(self, name: str, actual: Array, expected: Array) -> Array | None:
        """Return a mask of the elements that exceed `abs` and `rel`, or None if those do not decide."""
        if (
            actual.shape != expected.shape
            or not actual.size
            or {actual.dtype.kind, expected.dtype.kind} != {"f"}
        ):
            return None
        bounds = resolve(self.get_tolerance(name, expected), actual, expected, scale_of(expected)).band
        if (
            bounds is None
            or bounds.rule == "max"
            or not np.array_equal(np.isfinite(actual), np.isfinite(expected))
        ):
            return None
        with np.errstate(all="ignore"):
            return np.asarray(
                np.abs(actual - expected) > bounds.abs + bounds.rel * bounds.counted(np.abs(expected))
            )

    def _compute_noise_tolerance(self, expected: Array) -> Tolerance:
        """Return the default tolerance, with `abs` widened to the rounding noise of large values."""
        scale = scale_of(expected) if is_float(expected) and expected.size else Scale(0.0)
        noise = _RELATIVE_NOISE * scale.peak
        if noise <= DEFAULT_ABS:
            return Tolerance()
        # An explicit `abs` disables the default cap, so `rel` is set to its capped value at the peak.
        coarsest = np.empty(0, np.float16) if self.rules.half else expected
        bounds = resolve(Tolerance(), coarsest, expected, scale).band
        if bounds and bounds.cap:
            return Tolerance(abs=noise, rel=float(bounds.rel_at(scale.peak)))
        return Tolerance(abs=noise)

    def _compare_intermediate(self, name: str, actual: Array, expected: Array) -> OutputResult:
        tolerance = self.get_tolerance(name, expected)
        return compare_tensors(
            name, actual, expected, tolerance, stored=True, allow_cast=self.rules.half, advise=False
        )


def _drop_vector_criteria(configured: Tolerance) -> Tolerance:
    """Remove `cosine`, `argmax` and `rbo`, whose axes and classes an intermediate tensor does not have."""
    kept = replace(configured, cosine=None, argmax=None, rbo=None)
    if kept != configured and kept.preset is None and (kept.abs is not None or kept.rel is not None):
        return replace(kept, abs=kept.abs or 0, rel=kept.rel or 0)  # a criterion makes the default 0
    return kept


def _is_stricter_than_default(configured: Tolerance) -> bool:
    ones = np.ones(1, np.float32)
    bounds = resolve(configured, ones, ones, Scale(1.0)).band
    return configured.ulp is not None or (
        bounds is not None and bounds.abs + bounds.rel < DEFAULT_ABS + DEFAULT_REL
    )
