"""Compare the candidate with the reference on a subgraph, and classify their difference."""

from collections.abc import Sequence
from contextlib import suppress

from parity_run.compare.noise.model import is_integral
from parity_run.compare.noise.rms import NoiseMeasurement, RmsMismatch
from parity_run.diagnose.core.causes import list_differing_outputs
from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Evidence, Finding
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.diagnose.engine.rounding import SubgraphNoiseSampler
from parity_run.graph.index import Subgraph
from parity_run.results import OutputResult

_MAX_OUTLIER_FRACTION = 1e-3
"""This fraction of elements may cross a threshold by chance. More indicate a different rule for ties."""
_INCONCLUSIVE_ROUNDING_STEPS = 32


class EnginePair:
    def __init__(self, case: FailingCase) -> None:
        self._candidate, self._reference, self._baseline = case.candidate, case.reference, case.baseline
        self._problems = {output.problem for output in case.result.outputs}
        self._noise_cache: dict[tuple[SubgraphRunner, Subgraph], list[NoiseMeasurement]] = {}
        self.comparator = Comparator(case, list_differing_outputs(case.result))
        self.noise = SubgraphNoiseSampler(self._baseline, self.comparator.rules.half)

    def find_mismatches(self, runner: SubgraphRunner, subgraph: Subgraph) -> dict[str, OutputResult]:
        """Return the outputs of `subgraph` on which the engines differ, or {} if one fails.

        An engine may keep an intermediate tensor in another dtype, so a dtype mismatch counts only if the
        case failed with one.
        """
        with suppress(*RUN_ERRORS):
            mismatches = self.comparator.find_mismatches(
                *runner.run_pair(self._candidate, self._reference, subgraph)
            ).items()
            return {
                name: result
                for name, result in mismatches
                if result.problem != "dtype" or "dtype" in self._problems
            }
        return {}

    def list_differing_outputs(self, runner: SubgraphRunner, subgraph: Subgraph) -> Sequence[str]:
        return list(self.find_mismatches(runner, subgraph))

    def list_outputs_beyond_rounding(self, runner: SubgraphRunner, subgraph: Subgraph) -> Sequence[str]:
        """Return the differing outputs, unless even a multiple of the rounding noise explains them.

        A search tries so many subgraphs that one rounding step would, by chance, fail to explain some.
        """
        mismatches = self.list_differing_outputs(runner, subgraph)
        if not mismatches or self.is_rounding(runner, subgraph) or self.may_be_rounding(runner, subgraph):
            return ()
        return mismatches

    def measure_noise(self, runner: SubgraphRunner, subgraph: Subgraph) -> list[NoiseMeasurement]:
        """Return the rounding noise and the engines' difference for each differing output of `subgraph`."""
        if (runner, subgraph) not in self._noise_cache:
            self._noise_cache[runner, subgraph] = self.noise.measure_noise(
                runner, subgraph, self._measure_gaps(runner, subgraph)
            )
        return self._noise_cache[runner, subgraph]

    def _measure_gaps(self, runner: SubgraphRunner, subgraph: Subgraph) -> dict[str, RmsMismatch]:
        actual, expected = runner.run_pair(self._candidate, self._reference, subgraph)
        return {
            name: RmsMismatch(
                actual[name],
                expected[name],
                self.comparator.compute_failure_mask(name, actual[name], expected[name]),
            )
            for name in self.comparator.find_mismatches(actual, expected)
        }

    def is_rounding(self, runner: SubgraphRunner, subgraph: Subgraph, thorough: bool = False) -> bool:
        """Return True if rounding noise explains the difference on `subgraph`.

        `thorough` also looks for long sums, which costs one load per node.
        """
        if all(result.explained for result in self.measure_noise(runner, subgraph)):
            return not self._has_exact_mismatch(runner, subgraph)
        if thorough and self.noise.allow_for_long_sums(runner, subgraph.nodes):
            self._noise_cache.clear()
            return self.is_rounding(runner, subgraph)
        return False

    def may_be_rounding(self, runner: SubgraphRunner, subgraph: Subgraph) -> bool:
        """Return True if the difference is too close to the rounding noise to blame an engine."""
        observed = self._measure_gaps(runner, subgraph)
        close = all(
            result.explained
            for result in self.noise.measure_noise(runner, subgraph, observed, _INCONCLUSIVE_ROUNDING_STEPS)
        )
        return close and not self._has_exact_mismatch(runner, subgraph)

    def _has_exact_mismatch(self, runner: SubgraphRunner, subgraph: Subgraph) -> bool:
        """Return True if a single node, given identical inputs, differs in a way that rounding cannot cause.

        That is the case if it returns different integers, or differs in a slice that noise does not affect.
        """
        if len(subgraph.nodes) > 1:
            return False
        for name, result in self.find_mismatches(runner, subgraph).items():
            many_differ = result.differing > _MAX_OUTLIER_FRACTION * result.elements
            if many_differ and name in runner.values and is_integral(runner.values[name]):
                return True
            with suppress(*RUN_ERRORS):
                actual, expected = runner.run_pair(self._candidate, self._reference, subgraph)
                if self.noise.has_stable_error(runner, subgraph, name, actual[name], expected[name]):
                    return True
        return False

    def find_nondeterminism(self, runner: SubgraphRunner, subgraph: Subgraph) -> Finding[Evidence] | None:
        """Return evidence that two runs of one of the engines differ on `subgraph`."""
        for engine in (self._reference, self._candidate):
            if mismatches := self.comparator.find_mismatches(
                runner.run(engine, subgraph), runner.run(engine, subgraph)
            ):
                return Finding(Evidence.RUNS_DIFFER, engine=engine.label, tensor=next(iter(mismatches)))
        return None

    def find_affected_outputs(
        self, runner: SubgraphRunner, subgraph: Subgraph, outputs: Sequence[str]
    ) -> set[str]:
        """Return the `outputs` that differ when later nodes get each engine's result for `subgraph`."""
        graph_index = runner.graph_index
        engine_outputs = runner.run_pair(self._candidate, self._reference, subgraph)
        affected = self.comparator.find_mismatches(*engine_outputs).keys() & outputs
        descendants = (
            graph_index.find_descendants(subgraph.outputs) - graph_index.random_nodes - set(subgraph.nodes)
        )
        downstream_outputs = [
            name for name in outputs if graph_index.producer_indices.get(name) in descendants
        ]
        if not downstream_outputs:
            return affected
        remainder = graph_index.prune_to_outputs(Subgraph(tuple(descendants), ()), downstream_outputs)
        captured = runner.values
        engine_inputs = [
            {name: array.astype(captured[name].dtype) for name, array in tensors.items() if name in captured}
            for tensors in engine_outputs
        ]
        try:
            return affected.union(
                self.comparator.find_mismatches(
                    *(runner.run(self._baseline, remainder, inputs) for inputs in engine_inputs)
                )
            )
        except RUN_ERRORS:  # the downstream nodes require the expected shapes
            return affected.union(downstream_outputs if "shape" in self._problems else ())
