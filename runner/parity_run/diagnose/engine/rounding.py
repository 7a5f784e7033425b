"""Reruns a subgraph with perturbed values, to measure whether rounding explains a difference."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from parity_run.compare.noise.model import NoiseLevel, estimate_sum_steps, has_new_values, may_be_rounded
from parity_run.compare.noise.perturbation import scale_randomly
from parity_run.compare.noise.rms import (
    NoiseMeasurement,
    RmsMismatch,
    differs_in_stable_slice,
    has_widespread_error,
)
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.graph.index import Subgraph
from parity_run.graph.noise import insert_noise_factors
from parity_run.sessions.connection import Connection
from parity_run.tensors import Array, Tensors

_SAMPLE_COUNT = 16
_MIN_LONG_SUM_TERMS = 128


class SubgraphNoiseSampler:
    """Perturbs each rounded value by about one rounding step, on the baseline runtime."""

    def __init__(self, baseline: Connection, half: bool) -> None:
        """With `half`, the rounding steps are those of float16."""
        self._baseline, self._half = baseline, half
        self._generator = np.random.default_rng(0)
        self._sum_steps: dict[str, float] = {}
        """The rounding steps for the input and the output of each long sum."""
        self._min_steps = 1
        self.longest_sum = 0

    def measure_noise(
        self,
        runner: SubgraphRunner,
        subgraph: Subgraph,
        mismatches: dict[str, RmsMismatch],
        min_steps: int = 1,
    ) -> list[NoiseMeasurement]:
        """Return the largest change of each tensor of `mismatches`. Sampling stops once all are explained."""
        self._min_steps = min_steps
        sum_tensors = self._sum_steps.keys() & runner.graph_index.list_outputs(subgraph.nodes)
        rounded = {
            name: runner.values[name] for name in (*_find_rounded(runner, subgraph.nodes), *sum_tensors)
        }
        amplitudes = {name: self._compute_amplitude(name, values) for name, values in rounded.items()}
        edit = partial(insert_noise_factors, amplitudes=amplitudes, values=rounded)
        measurements = [NoiseMeasurement(name, mismatch.error, 0.0) for name, mismatch in mismatches.items()]
        with suppress(*RUN_ERRORS):  # a run that fails adds no sample
            unperturbed = runner.run(self._baseline, subgraph)
            for _ in range(_SAMPLE_COUNT):
                if all(measurement.explained for measurement in measurements):
                    break
                perturbed = runner.run(self._baseline, subgraph, self._perturb_inputs(runner, subgraph), edit)
                measurements = [
                    NoiseMeasurement(
                        name,
                        error,
                        max(noise, mismatches[name].measure_noise(perturbed[name], unperturbed[name])),
                    )
                    for name, error, noise in measurements
                ]
        return measurements

    def has_stable_error(
        self, runner: SubgraphRunner, subgraph: Subgraph, name: str, actual: Array, expected: Array
    ) -> bool:
        """Return True if the tensor `name` differs throughout, even in a slice that noise does not change."""
        if not has_widespread_error(actual, expected):
            return False
        unperturbed, noise = runner.run(self._baseline, subgraph)[name], np.zeros(expected.shape)
        for _ in range(_SAMPLE_COUNT):
            perturbed = runner.run(self._baseline, subgraph, self._perturb_inputs(runner, subgraph))[name]
            noise = np.fmax(noise, np.abs(perturbed - unperturbed))
        return differs_in_stable_slice(actual, expected, noise)

    def allow_for_long_sums(self, runner: SubgraphRunner, nodes: Iterable[int]) -> bool:
        """Raise the noise of the `nodes` that add many terms. Return True if a new one was found."""
        previous_count = len(self._sum_steps)
        for index in set(nodes) - runner.graph_index.static_nodes:
            subgraph = Subgraph((index,), tuple(runner.graph_index.node_outputs[index][:1]))
            if runner.can_build(subgraph):
                with suppress(*RUN_ERRORS):
                    self._allow_for_long_sum(runner, subgraph)
        return len(self._sum_steps) > previous_count

    def _allow_for_long_sum(self, runner: SubgraphRunner, subgraph: Subgraph) -> None:
        """Estimate the term count from the fraction of outputs that one NaN in the first input reaches."""
        inputs = runner.get_inputs(subgraph)
        if not inputs:
            return
        name, values = next(iter(inputs.items()))
        if values.size < _MIN_LONG_SUM_TERMS or not may_be_rounded(values):
            return
        marked = values.copy()
        marked.flat[values.size // 2] = np.nan
        (output,) = runner.run(self._baseline, subgraph, {name: marked}).values()
        term_count = int(np.mean(output != output) * values.size) if np.size(output) else 0
        if term_count >= _MIN_LONG_SUM_TERMS and subgraph.outputs[0] in runner.values:
            self._sum_steps |= dict.fromkeys((name, *subgraph.outputs), estimate_sum_steps(term_count))
            self.longest_sum = max(self.longest_sum, term_count)

    def _perturb_inputs(self, runner: SubgraphRunner, subgraph: Subgraph) -> Tensors:
        return {
            name: scale_randomly(values, self._compute_amplitude(name, values), self._generator)
            for name, values in runner.get_inputs(subgraph).items()
            if may_be_rounded(values)
        }

    def _compute_amplitude(self, name: str, values: Array) -> float:
        level = NoiseLevel(max(self._sum_steps.get(name, 1), self._min_steps))
        return level.compute_amplitude(float(np.finfo(np.float16 if self._half else values.dtype).eps))


def _find_rounded(runner: SubgraphRunner, nodes: Iterable[int]) -> Iterator[str]:
    """Yield the outputs of `nodes` whose values result from rounding."""
    values = runner.values
    for index in set(nodes) - runner.graph_index.static_nodes:
        inputs = [values[name] for name in runner.graph_index.node_inputs[index] if name in values]
        for name in runner.graph_index.node_outputs[index]:
            if name in values and may_be_rounded(values[name]) and has_new_values(values[name], inputs):
                yield name
