"""Classifies each mismatching output of a probe: a fault of the candidate, of the reference, or noise."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Literal

import numpy as np

from parity_run.checks.probe.noise_sampler import NoiseSampler, Sample
from parity_run.checks.probe.reference import Reference
from parity_run.compare.distance import compute_error, compute_magnitude
from parity_run.compare.noise.elementwise import (
    DEFAULT_INPUT_MARGIN,
    FAR_MARGIN,
    Mismatch,
    NoiseRule,
    estimate_accepted_error,
)
from parity_run.compare.noise.model import FLOAT_NOISE, OPTIMIZER_NOISE, REQUANTIZATION_NOISE, NoiseLevel
from parity_run.evaluate.output_rules import OutputRules
from parity_run.evaluate.point_run import PointRun
from parity_run.results import OutputResult
from parity_run.tensors import Array, Tensors

Cause = Literal["candidate", "reference", "noise"]

_MAX_OPTIMIZER_ROUNDING = 1e-3
"""Up to this relative difference, an optimized float differs from the unoptimized one by rounding."""


class MismatchClassifier:
    def __init__(
        self, reference: Reference, rules: OutputRules, default_outputs: list[tuple[Tensors, Tensors]]
    ) -> None:
        """`default_outputs` are the actual and expected outputs at each step of the default input."""
        self._reference, self._rules, self._default_outputs = reference, rules, default_outputs
        self._sampler = NoiseSampler(reference)

    def close(self) -> None:
        self._sampler.close()

    def classify(
        self, run: PointRun, actual: Tensors, expected: Tensors, mismatches: list[OutputResult]
    ) -> dict[str, Cause]:
        """Return the cause of each of `mismatches`, which compare `actual` with `expected` in `run`."""
        actual, optimized = self._rules.align(actual, expected), run.get_outputs(self._reference.label)
        unoptimized = self._rules.align(self._reference.run_unoptimized(run), expected)
        causes: dict[str, Cause] = {}
        groups: dict[NoiseLevel, dict[str, NoiseRule]] = {}
        for result in mismatches:
            name, level = result.name, FLOAT_NOISE
            other = _restrict(unoptimized.get(name), expected[name], optimized[name])
            if other is not None and self._count_mismatches(name, expected[name], other):
                is_confirmed = not self._count_mismatches(name, other, actual[name])
                level = OPTIMIZER_NOISE if is_confirmed else REQUANTIZATION_NOISE
            causes[name] = "reference" if level == OPTIMIZER_NOISE else "candidate"
            if result.problem != "dtype":
                mismatch = self._create_mismatch(result, actual[name], expected[name], other)
                groups.setdefault(level, {})[name] = NoiseRule(mismatch)
        for level, rules in groups.items():
            unexplained = self._find_unexplained(run, level, rules, expected, unoptimized)
            causes.update((name, "noise") for name in rules if name not in unexplained)
        return causes

    def _find_unexplained(
        self,
        run: PointRun,
        level: NoiseLevel,
        rules: Mapping[str, NoiseRule],
        expected: Tensors,
        unoptimized: Tensors,
    ) -> list[str]:
        """Return the outputs that exceed their noise. Sampling stops as soon as there are none."""
        pending = {name: rule for name, rule in rules.items() if rule.exceeds_noise(is_final=False)}

        def add_samples(samples: Iterable[Sample]) -> int:
            """Add `samples` to the pending estimates, and return how many were used."""
            count = 0
            for sample in samples if pending else ():
                count += 1
                perturbed, unperturbed = (
                    self._rules.align(outputs, expected) for outputs in (sample.perturbed, sample.unperturbed)
                )
                for name in pending.keys() & perturbed.keys() & unperturbed.keys():
                    pending[name].estimate.add_sample(
                        perturbed[name], unperturbed[name], sample.is_graph_edited
                    )
                    if not pending[name].exceeds_noise(is_final=False):
                        del pending[name]
                if not pending:
                    break
            return count

        if level == OPTIMIZER_NOISE:
            # The optimized graph is under test, so no sample may come from it.
            if not add_samples(self._sampler.sample_graph(run, level)):
                add_samples(self._sampler.sample_unoptimized_inputs(run, unoptimized))
        else:
            add_samples(self._sampler.sample_inputs(run))
            if not add_samples(self._sampler.sample_graph(run, level)):
                # Without perturbed intermediate tensors, the optimizer's effect is the only sample of them.
                add_samples([Sample(unoptimized, run.get_outputs(self._reference.label))])
                add_samples(self._sampler.sample_more_inputs(run))
        return [name for name, rule in pending.items() if rule.exceeds_noise(is_final=True)]

    def _create_mismatch(
        self, result: OutputResult, actual: Array, expected: Array, unoptimized: Array | None
    ) -> Mismatch:
        name = result.name
        mismatch = Mismatch(actual, expected, partial(self._count_mismatches, name, expected))
        if actual.shape != expected.shape:
            return mismatch
        threshold: Array = np.zeros(expected.shape, np.float32)
        for default_actual, default_expected in self._default_outputs:
            if name in default_actual and name in default_expected:
                aligned = self._rules.align(default_actual, default_expected)[name]
                accepted = estimate_accepted_error(actual, expected, aligned, default_expected[name])
                threshold = np.maximum(threshold, DEFAULT_INPUT_MARGIN * accepted)
        # A criterion such as `cosine` scores whole vectors, so the threshold applies to all elements or none.
        if result.criteria and (compute_error(actual, expected) > threshold).any():
            threshold = np.zeros_like(threshold)
        if unoptimized is not None and unoptimized.shape == expected.shape and expected.dtype.kind in "fc":
            change = compute_error(unoptimized, expected)
            change[change > _MAX_OPTIMIZER_ROUNDING * compute_magnitude(expected)] = 0
            threshold = np.maximum(threshold, FAR_MARGIN * change)
        return mismatch._replace(min_threshold=threshold)

    def _count_mismatches(self, name: str, expected: Array, actual: Array) -> int:
        (result,) = self._rules.compare({name: actual}, {name: expected}, stored=False, advise=False)
        return max(result.differing, 1) if result.problem else 0


def _restrict(unoptimized: object, expected: Array, optimized: Array) -> Array | None:
    """Return `unoptimized` with the values of `expected` wherever `optimized` is not finite."""
    if not isinstance(unoptimized, np.ndarray):
        return None
    if expected.dtype.kind in "fc" and unoptimized.shape == expected.shape == optimized.shape:
        return np.where(np.isfinite(optimized), unoptimized, expected)
    return unoptimized
