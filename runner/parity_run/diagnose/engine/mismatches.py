"""Diagnose outputs that differ between two engines.

A subgraph on which the engines differ is the cause only if rounding does not explain the difference, and the
difference is enough to fail the model's outputs.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from parity_run.diagnose.core.builder import MAX_CAUSES, DiagnosisBuilder, describe_nodes
from parity_run.diagnose.core.causes import list_differing_outputs
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Blame, Conclusion, Evidence, Finding, ModelDefect, StopReason
from parity_run.diagnose.core.subgraph_runner import SubgraphRunner
from parity_run.diagnose.engine.blame import assign_mismatch_blame
from parity_run.diagnose.engine.engine_pair import EnginePair
from parity_run.diagnose.engine.model_defects import find_validity_defect, report_training_mode
from parity_run.diagnose.engine.node_checker import NodeChecker
from parity_run.diagnose.engine.reduction import (
    SEARCH_BUDGET_FRACTION,
    Reduced,
    find_similar_failures,
    reduce_into_branches,
    reduce_subgraph,
)
from parity_run.diagnose.engine.reference_selection import select_reference
from parity_run.diagnose.engine.workarounds import find_cut, iter_promising_workarounds, try_workarounds
from parity_run.diagnose.reproducer.writer import Reproducer
from parity_run.graph.index import Subgraph

_MAX_ROUNDS = 6


def diagnose_mismatch(case: FailingCase, builder: DiagnosisBuilder, reproducer_directory: Path) -> None:
    if reason := select_reference(case):
        builder.record_stop(reason)
        return
    pair = EnginePair(case)
    search = _MismatchSearch(case, pair, builder)
    if cause := search.run():
        inner = _report_cause(case, pair, cause, builder, reproducer_directory)
        _try_workarounds(case, pair, inner, builder)
        for child_builder, other in search.iter_other_causes(cause):
            _report_cause(case, pair, other, child_builder, reproducer_directory)
    report_training_mode(search.graph_index, builder)


def _report_cause(
    case: FailingCase, pair: EnginePair, cause: Reduced, builder: DiagnosisBuilder, reproducer_directory: Path
) -> Reduced:
    """Report the blame and the reproducer for `cause`, and return the subgraph that they refer to."""
    inner = runner, subgraph, minimal = _find_innermost_cause(case, pair, cause, builder)
    if mismatches := list(pair.find_mismatches(runner, subgraph).values()):
        builder.add_evidence(Finding(Evidence.REDUCED_DIFFERENCE, output=mismatches[0]))
    builder.add_evidence(Finding(Evidence.REACHES_OUTPUTS))
    nodes = describe_nodes(runner.graph_index, subgraph.nodes)
    blame = _assign_blame(case, pair, inner)
    if not isinstance(blame, Blame):
        builder.set_final_subgraph(runner.graph_index, subgraph, minimal, blame.with_nodes(nodes))
        return inner
    builder.add_evidence(*blame.evidence)
    builder.set_blame(blame.engine)
    conclusion = Finding(
        Conclusion.ENGINES_DIFFER,
        candidate=case.candidate.label,
        reference=case.reference.label,
        blame=blame.engine,
        nodes=nodes,
    )
    builder.set_final_subgraph(runner.graph_index, subgraph, minimal, conclusion)
    reproducer = Reproducer(case, runner, subgraph, builder.cause_index, comparator=pair.comparator)
    reproducer.reproduce()
    reproducer.publish(builder, reproducer_directory)
    return inner


def _assign_blame(case: FailingCase, pair: EnginePair, cause: Reduced) -> Blame | Finding[ModelDefect]:
    runner, subgraph, minimal = cause
    if runner.graph_index.training_nodes.intersection(subgraph.nodes):
        return Finding(ModelDefect.TRAINING_MODE)
    if pair.is_rounding(runner, subgraph, thorough=minimal) or pair.may_be_rounding(runner, subgraph):
        return Blame(None, [Finding(Evidence.NEAR_ROUNDING)])
    blame = assign_mismatch_blame(case, runner, subgraph, pair.comparator)
    # The checker takes a second to start, and a graph on which ORT and an oracle agree is unambiguous.
    if (subgraph.symbolic or not blame.engine) and (defect := find_validity_defect(runner, subgraph)):
        return defect
    return blame


def _try_workarounds(case: FailingCase, pair: EnginePair, cause: Reduced, builder: DiagnosisBuilder) -> None:
    engine_pairs = [(case.candidate.label, case.reference)]
    if case.uses_suite_reference:
        engine_pairs.append((case.reference.label, case.candidate))
    diagnosis = builder.diagnosis
    for label, other in engine_pairs:
        if diagnosis.blame in (label, None) and diagnosis.verdict != "model" and not diagnosis.fix:
            workarounds = iter_promising_workarounds(
                case, cause.runner, cause.subgraph, pair.comparator, label, other
            )
            try_workarounds(case, builder, workarounds)


def _find_innermost_cause(
    case: FailingCase, pair: EnginePair, cause: Reduced, builder: DiagnosisBuilder
) -> Reduced:
    inner = reduce_into_branches(case, cause, pair.list_outputs_beyond_rounding, builder)
    outputs = [port.name for port in inner.runner.graph_index.model.graph.output]
    if inner.runner is cause.runner or pair.find_affected_outputs(inner.runner, inner.subgraph, outputs):
        return inner
    builder.add_evidence(Finding(Evidence.STAYS_IN_BRANCH))
    return cause


class _MismatchSearch:
    def __init__(self, case: FailingCase, pair: EnginePair, builder: DiagnosisBuilder) -> None:
        self._case, self._pair, self._builder = case, pair, builder
        self._runner: SubgraphRunner = case.create_runner()
        self.graph_index = self._runner.graph_index
        self._outputs = tuple(map(case.names.in_file, list_differing_outputs(case.result)))
        self._full_graph = Subgraph(
            self.graph_index.find_ancestors(self._outputs), self._outputs, symbolic=True
        )
        self._random_nodes = sorted(self.graph_index.random_nodes.intersection(self._full_graph.nodes))
        self._excluded_nodes = set(self._random_nodes)
        """The nodes that the next round omits."""
        self._noisy_subgraph: Subgraph | None = None
        """The first subgraph whose difference rounding explains."""
        self._explained_outputs: set[str] = set()
        """The outputs that the causes found so far are enough to fail."""

    def run(self) -> Reduced | None:
        """Return the subgraph that causes the mismatch, or report other findings and return None."""
        runner, pair, builder = self._runner, self._pair, self._builder
        if not self._capture():
            builder.record_stop(Finding(StopReason.NO_INTERMEDIATE_TENSORS))
            return None
        if self._random_nodes and (nondeterminism := pair.find_nondeterminism(runner, self._full_graph)):
            self._report_nondeterminism(self._random_nodes, nondeterminism)
            return None
        for _ in range(_MAX_ROUNDS):
            reduced = self._reduce()
            if not reduced:
                if self._exclude_noisy_subgraph():
                    continue
                return self._check_single_nodes(rounds_exhausted=False)
            if nondeterminism := pair.find_nondeterminism(runner, reduced.subgraph):
                self._report_nondeterminism(reduced.subgraph.nodes, nondeterminism)
                return None
            nodes = describe_nodes(self.graph_index, reduced.subgraph.nodes)
            if pair.is_rounding(runner, reduced.subgraph, thorough=reduced.minimal):
                if not self._noisy_subgraph:
                    builder.add_evidence(Finding(Evidence.ROUNDING_EXPLAINS, nodes=nodes))
                    self._noisy_subgraph = reduced.subgraph
            elif self._affects_outputs(reduced.subgraph):
                return reduced
            else:
                builder.add_evidence(Finding(Evidence.HARMLESS_DIFFERENCE, nodes=nodes))
                self._excluded_nodes.update(reduced.subgraph.nodes)
        return self._check_single_nodes(rounds_exhausted=reduced is not None)

    def iter_other_causes(self, first: Reduced) -> Iterator[tuple[DiagnosisBuilder, Reduced]]:
        """Yield each further cause with a builder, which the caller fills.

        The baseline's values replace the outputs of the causes found so far.
        """
        runner, pair, builder = self._runner, self._pair, self._builder
        self._exclude_cause(first.subgraph, builder)
        for _ in range(2 * MAX_CAUSES):  # some rounds only find harmless differences
            remainder = self._find_differing_remainder() if first.minimal else None
            if not remainder:
                break
            child_builder = builder.create_child()
            reduced = reduce_subgraph(
                runner, remainder, pair.list_outputs_beyond_rounding, child_builder, remainder.symbolic
            )
            if not reduced or not reduced.minimal or len(builder.diagnoses) >= MAX_CAUSES:
                self._explained_outputs.difference_update(pair.list_differing_outputs(runner, remainder))
                break
            if pair.is_rounding(runner, reduced.subgraph, thorough=True) or not self._affects_outputs(
                reduced.subgraph
            ):
                self._excluded_nodes.update(reduced.subgraph.nodes)
                continue
            yield child_builder, reduced
            self._exclude_cause(reduced.subgraph, child_builder)
            builder.add_child(child_builder)
        if unexplained := [name for name in self._outputs if name not in self._explained_outputs]:
            outputs = [self._case.names.in_suite(name) or name for name in unexplained]
            builder.add_evidence(Finding(Evidence.UNEXPLAINED_OUTPUTS, outputs=outputs))

    def _affects_outputs(self, subgraph: Subgraph) -> bool:
        affected = self._pair.find_affected_outputs(self._runner, subgraph, self._outputs)
        self._explained_outputs |= affected
        return bool(affected)

    def _exclude_cause(self, subgraph: Subgraph, builder: DiagnosisBuilder) -> None:
        self._excluded_nodes.update(subgraph.nodes)
        remainder = set(self._full_graph.nodes) - self._excluded_nodes
        predicate = self._pair.list_outputs_beyond_rounding
        if similar := find_similar_failures(self._runner, subgraph, remainder, predicate, builder):
            self._excluded_nodes.update(similar)
            builder.add_evidence(
                Finding(Evidence.SIMILAR_FAILURES, nodes=describe_nodes(self.graph_index, similar))
            )
            for index in similar:
                if not self._explained_outputs.issuperset(self._outputs):
                    self._affects_outputs(self._isolate_node(index))

    def _find_differing_remainder(self) -> Subgraph | None:
        """Return the remaining nodes if the engines differ on them. This takes fewer runs than reducing."""
        remainder = self.graph_index.restrict_to_nodes(
            self._full_graph, set(self._full_graph.nodes) - self._excluded_nodes
        )
        pinned = self._case.candidate.engine.is_pinned
        for symbolic in (False,) if pinned else (False, True):
            subgraph = remainder._replace(symbolic=symbolic)
            if self._runner.can_build(subgraph) and self._pair.list_outputs_beyond_rounding(
                self._runner, subgraph
            ):
                return subgraph
        return None

    def _capture(self) -> bool:
        case, started = self._case, time.monotonic()
        inputs, input_evidence = case.create_inputs()
        self._builder.add_evidence(*input_evidence)
        for connections in ([case.baseline], [case.reference], case.oracles[1:]):
            self._runner.capture(inputs, connections, case.stream_dimension)
            if self._runner.values.keys() >= set(self._outputs):
                case.limit_timeouts(time.monotonic() - started)
                case.start_slow_oracles()
                return True
        return False

    def _reduce(self) -> Reduced | None:
        runner, pair, full_graph = self._runner, self._pair, self._full_graph
        start = self.graph_index.restrict_to_nodes(full_graph, set(full_graph.nodes) - self._excluded_nodes)
        if not self._noisy_subgraph:
            return reduce_subgraph(runner, start, pair.list_differing_outputs, self._builder)
        include_symbolic = not pair.is_rounding(runner, full_graph)
        return reduce_subgraph(
            runner, start, pair.list_outputs_beyond_rounding, self._builder, include_symbolic
        )

    def _exclude_noisy_subgraph(self) -> bool:
        """Exclude the noisy subgraph, which may hide an interaction. Return True if another round is due."""
        if not self._noisy_subgraph or self._excluded_nodes.issuperset(self._noisy_subgraph.nodes):
            return False
        if self._builder.budget_fraction_used > SEARCH_BUDGET_FRACTION / 2:
            self._builder.add_evidence(Finding(Evidence.NO_TIME_TO_SEARCH_AGAIN))
            return False
        self._excluded_nodes.update(self._noisy_subgraph.nodes)
        return True

    def _check_single_nodes(self, rounds_exhausted: bool) -> Reduced | None:
        """Look for a single node as the cause after the reduction found none, or report why there is none."""
        runner, pair, builder = self._runner, self._pair, self._builder
        builder.clear_subgraph()
        if not pair.measure_noise(runner, self._full_graph):
            builder.record_stop(self._describe_agreement())
            return None
        if rounds_exhausted or builder.budget_fraction_used > SEARCH_BUDGET_FRACTION:
            builder.add_evidence(Finding(Evidence.SEARCH_INCOMPLETE))
            return None
        for subgraph in map(self._isolate_node, self._random_nodes):
            if pair.list_differing_outputs(runner, subgraph) and pair.find_affected_outputs(
                runner, subgraph, self._outputs
            ):
                self._report_nondeterminism(subgraph.nodes, Finding(Evidence.RANDOM_VALUES_DIFFER))
                return None
        if cause := self._find_wrong_node():
            return cause
        self._measure_rounding()
        return None

    def _find_wrong_node(self) -> Reduced | None:
        """Check each node in isolation. Reduction misses a fault that is as small as amplified rounding."""
        runner, pair, nodes = self._runner, self._pair, self._full_graph.nodes
        checker = NodeChecker(runner, self._case, pair.comparator, cumulative=False)
        checker.check_nodes(nodes, runner.values)
        for subgraph in map(self._isolate_node, filter(checker.is_wrong, nodes)):
            is_real = pair.list_differing_outputs(runner, subgraph) and not pair.is_rounding(
                runner, subgraph, thorough=True
            )
            if is_real and self._affects_outputs(subgraph):
                return Reduced(runner, subgraph, minimal=True)
        self._builder.add_evidence(
            Finding(Evidence.NODES_CHECKED_IN_ISOLATION, checks=checker.get_checks(nodes))
        )
        return None

    def _measure_rounding(self) -> None:
        """Report the rounding noise. The verdict is `rounding` only if a noisy subgraph was also found."""
        runner, pair, builder, nodes = self._runner, self._pair, self._builder, self._full_graph.nodes
        least_explained = min(
            pair.measure_noise(runner, self._full_graph), key=lambda growth: growth.explained
        )
        builder.add_evidence(
            Finding(
                Evidence.NOISE_MEASURED,
                engine=self._case.baseline.label,
                tensor=least_explained.name,
                noise=least_explained.noise_error,
                difference=least_explained.engine_error,
            )
        )
        if pair.noise.longest_sum:
            builder.add_evidence(Finding(Evidence.LONG_SUM, term_count=pair.noise.longest_sum))
        checker = NodeChecker(runner, self._case, pair.comparator, cumulative=True)
        checker.check_nodes(nodes, runner.values)
        builder.set_node_checks(checker.get_checks(nodes))
        if self._noisy_subgraph and least_explained.explained:
            first = next(filter(checker.is_wrong, nodes), self._noisy_subgraph.nodes[-1])
            builder.set_smallest_subgraph(self.graph_index, self._noisy_subgraph)
            builder.set_conclusion(
                Finding(Conclusion.ROUNDING_ACCUMULATES, nodes=describe_nodes(self.graph_index, [first]))
            )
            self._suggest_cut([first])

    def _isolate_node(self, index: int) -> Subgraph:
        return Subgraph(
            (index,),
            tuple(name for name in self.graph_index.node_outputs[index] if name in self._runner.values),
        )

    def _report_nondeterminism(self, nodes: Sequence[int], evidence: Finding[Evidence]) -> None:
        self._builder.add_evidence(evidence)
        if self.graph_index.training_nodes.issuperset(nodes):
            training = describe_nodes(self.graph_index, sorted(self.graph_index.training_nodes))
            self._builder.set_conclusion(Finding(ModelDefect.TRAINING_MODE, nodes=training))
            return
        self._builder.set_conclusion(
            Finding(Conclusion.NONDETERMINISTIC, nodes=describe_nodes(self.graph_index, nodes))
        )
        self._suggest_cut(nodes)

    def _suggest_cut(self, nodes: Sequence[int]) -> None:
        if cut := find_cut(self.graph_index, nodes):
            self._builder.add_evidence(cut)

    def _describe_agreement(self) -> Finding[StopReason]:
        """Return the stop reason for engines that agree when they get the same file and inputs."""
        case, graph_index = self._case, self.graph_index
        nan_ancestors = graph_index.find_ancestors(filter(self._has_nan, self._outputs))
        nan_producers = describe_nodes(
            graph_index,
            (index for index in nan_ancestors if any(map(self._has_nan, graph_index.node_outputs[index]))),
        )
        return Finding(
            StopReason.MISMATCH_NOT_REPRODUCED,
            candidate=case.candidate.label,
            reference=case.reference.label,
            first_nan=nan_producers[0] if nan_producers else None,
            step=case.result.failed_step or 0,
        )

    def _has_nan(self, name: str) -> bool:
        values = self._runner.values.get(name)
        return values is not None and values.dtype.kind == "f" and bool(np.isnan(values).any())
