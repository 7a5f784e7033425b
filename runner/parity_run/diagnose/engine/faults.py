"""Diagnose an engine that rejects a model, crashes or hangs, and then find further causes in the model."""

import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from parity_run.diagnose.core.builder import MAX_CAUSES, DiagnosisBuilder, describe_nodes
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Blame, Conclusion, Evidence, Finding, ModelDefect, StopReason
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.diagnose.engine.blame import assign_fault_blame, list_other_oracles
from parity_run.diagnose.engine.dynamic_dimensions import DimensionChecker, FrozenDimension
from parity_run.diagnose.engine.model_defects import report_defect, report_training_mode, run_onnx_checker
from parity_run.diagnose.engine.reduction import (
    SEARCH_BUDGET_FRACTION,
    Reduced,
    find_similar_failures,
    reduce_into_branches,
    reduce_subgraph,
)
from parity_run.diagnose.engine.workarounds import find_cut, iter_valid_workarounds, try_workarounds
from parity_run.diagnose.reproducer.writer import Reproducer
from parity_run.errors import UnusableError
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.results import Fault
from parity_run.sessions.faults import EngineError
from parity_run.sessions.model_files import Edit


def diagnose_fault(
    case: FailingCase, fault: Fault, builder: DiagnosisBuilder, reproducer_directory: Path
) -> None:
    if fault.kind == "memory" or fault.stage == "prepare":
        builder.record_stop(Finding(StopReason.FAULT_OUTSIDE_ENGINE, fault=fault))
        return
    _FaultSearch(case, builder, reproducer_directory).run(fault)


class _FaultSearch:
    def __init__(self, case: FailingCase, builder: DiagnosisBuilder, reproducer_directory: Path) -> None:
        self._case, self._builder, self._reproducer_directory = case, builder, reproducer_directory
        self._runner = _create_captured_runner(case, builder)
        self._graph_index = self._runner.graph_index
        self._full_graph = _create_full_subgraph(self._graph_index)
        self._dimension_checker = DimensionChecker(case, self._runner)
        self._frozen: FrozenDimension | None = None
        self._excluded_nodes: dict[bool, set[int]] = {False: set(), True: set()}
        """The nodes of the causes found so far, keyed by whether they fail only with symbolic shapes."""
        self._causes: list[Subgraph] = []
        """The subgraphs for which an engine is blamed."""

    def run(self, fault: Fault) -> None:
        case, builder, runner = self._case, self._builder, self._runner
        predicate = _FaultPredicate(case, fault)
        workaround = try_workarounds(
            case,
            builder,
            iter_valid_workarounds(case, fault.engine),
            predicate.compute_timeout(runner, self._full_graph),
        )
        reduced = reduce_subgraph(runner, self._full_graph, predicate, builder)
        if not reduced:
            self._report_unreproduced(predicate)
            return
        if (
            reduced.subgraph.symbolic
            or case.candidate.engine.is_pinned
            or (workaround and workaround.engine.is_pinned)
        ):
            self._frozen = self._dimension_checker.find_frozen_dimension()
        if self._report_cause(reduced, predicate, builder):
            self._find_other_causes()
        if self._frozen:
            report_defect(
                self._frozen.defect.with_nodes(describe_nodes(self._graph_index, [self._frozen.node])),
                builder,
            )
        report_training_mode(self._graph_index, builder)
        nodes = self._excluded_nodes[False] | self._excluded_nodes[True]
        is_still_rejected = builder.diagnosis.blame and fault.kind == "refused" and not builder.diagnosis.fix
        if is_still_rejected and (cut := find_cut(self._graph_index, nodes)):
            builder.add_evidence(cut)

    def _report_unreproduced(self, predicate: _FaultPredicate) -> None:
        if predicate.fault.kind == "timeout" and predicate.finished:
            self._builder.record_stop(
                Finding(StopReason.TIMEOUT_NOT_REPRODUCED, engine=predicate.fault.engine)
            )
        elif not self._runner.can_build(self._full_graph) and (
            defect := run_onnx_checker(self._graph_index.model)
        ):
            self._builder.set_conclusion(defect)

    def _report_cause(self, reduced: Reduced, predicate: _FaultPredicate, builder: DiagnosisBuilder) -> bool:
        """Report `reduced` as a cause. Return True if it is understood, so that the search can continue."""
        case, fault = self._case, predicate.fault
        runner, subgraph, minimal = reduce_into_branches(case, reduced, predicate, builder)
        timeout = 3 * predicate.compute_timeout(runner, subgraph)
        reproducer = Reproducer(case, runner, subgraph, builder.cause_index, fault=fault, timeout=timeout)
        if not reproducer.reproduce() and fault.kind != "refused":
            builder.add_evidence(Finding(Evidence.INTERMITTENT_FAILURE))
            return False
        nodes = describe_nodes(runner.graph_index, subgraph.nodes)
        blame = self._assign_blame(fault, reduced, runner, subgraph)
        if isinstance(blame, Blame):
            builder.add_evidence(*blame.evidence)
            builder.set_blame(blame.engine)
            conclusion = Finding(Conclusion.ENGINE_FAILS, fault=fault, nodes=nodes)
            builder.set_final_subgraph(runner.graph_index, subgraph, minimal, conclusion)
        else:
            builder.set_final_subgraph(runner.graph_index, subgraph, minimal, blame.with_nodes(nodes))
        fails_without_nodes = (
            minimal and isinstance(blame, Blame) and bool(predicate(runner, subgraph, _remove_nodes))
        )
        if fails_without_nodes:
            builder.set_conclusion(Finding(Conclusion.ENGINE_FAILS_WITHOUT_NODES, fault=fault))
            builder.add_evidence(Finding(Evidence.FAILS_WITHOUT_NODES))
        elif subgraph.symbolic and minimal and not case.stream_dimension:
            builder.add_evidence(Finding(Evidence.NEEDS_SYMBOLIC_SHAPES))
        if isinstance(blame, Blame):
            reproducer.publish(builder, self._reproducer_directory)
        if fails_without_nodes or (isinstance(blame, Blame) and not blame.engine):
            return False
        # Exclude a model defect from the pass with concrete shapes too, which would only find it again.
        cause = reduced.subgraph if isinstance(blame, Blame) else reduced.subgraph._replace(symbolic=False)
        self._exclude_cause(cause, predicate, builder)
        if isinstance(blame, Blame):
            self._causes.append(cause)
        return minimal

    def _assign_blame(
        self, fault: Fault, outer: Reduced, runner: SubgraphRunner, subgraph: Subgraph
    ) -> Blame | Finding[ModelDefect]:
        if self._frozen and outer.subgraph.symbolic and self._frozen.node in outer.subgraph.nodes:
            defect, self._frozen = self._frozen.defect, None
            return defect
        blame = assign_fault_blame(self._case, fault, runner, subgraph)
        if isinstance(blame, Blame):
            may_be_sizes = not blame.engine
        else:
            may_be_sizes = blame.kind in (ModelDefect.CHECKER_ERROR, ModelDefect.WRONG_DECLARED_SHAPE)
        if may_be_sizes and not self._runner.values.keys() >= set(self._full_graph.outputs):
            return self._dimension_checker.find_unsupported_sizes(outer.subgraph) or blame
        return blame

    def _exclude_cause(
        self, subgraph: Subgraph, predicate: _FaultPredicate, builder: DiagnosisBuilder
    ) -> None:
        self._excluded_nodes[subgraph.symbolic].update(subgraph.nodes)
        if predicate.fault.kind != "timeout":  # each similar node would cost a full timeout
            remainder = set(self._full_graph.nodes).difference(*self._excluded_nodes.values())
            if similar := find_similar_failures(self._runner, subgraph, remainder, predicate, builder):
                self._excluded_nodes[subgraph.symbolic].update(similar)
                builder.add_evidence(
                    Finding(Evidence.SIMILAR_FAILURES, nodes=describe_nodes(self._graph_index, similar))
                )

    def _find_other_causes(self) -> None:
        """Search the remaining nodes, with captured values in place of the known causes.

        Nodes that fail only with symbolic shapes are kept in the first pass, which uses concrete shapes.
        """
        for symbolic in (False,) if self._case.candidate.engine.is_pinned else (False, True):
            while fault := self._find_fault(remainder := self._build_remainder(symbolic)):
                if not self._add_cause(remainder, fault):
                    return
        for cause in list(self._causes):
            related, known_count = [cause], len(self._causes)
            while (overlapping := self._build_overlapping_subgraph(related)) and (
                fault := self._find_fault(overlapping)
            ):
                if not self._add_cause(overlapping, fault):
                    return
                related = [cause, *self._causes[known_count:]]

    def _add_cause(self, remainder: Subgraph, fault: Fault) -> bool:
        """Reduce `remainder` and report it as another cause. Return True if the search can continue."""
        builder = self._builder
        if builder.budget_fraction_used <= SEARCH_BUDGET_FRACTION and len(builder.diagnoses) < MAX_CAUSES:
            child_builder, predicate = builder.create_child(), _FaultPredicate(self._case, fault)
            reduced = reduce_subgraph(
                self._runner, remainder, predicate, child_builder, include_symbolic=remainder.symbolic
            )
            if reduced and self._report_cause(reduced, predicate, child_builder):
                builder.add_child(child_builder)
                return True
        builder.add_evidence(Finding(Evidence.MORE_CAUSES))
        return False

    def _build_overlapping_subgraph(self, causes: Sequence[Subgraph]) -> Subgraph | None:
        """Return the remaining nodes plus all but the last node of each of `causes`, or None.

        Another cause may share those nodes. Descendants of a last node are dropped: a captured value in its
        place would fix a size that the shared nodes leave dynamic, and the engine might reject that although
        it accepts the user's graph. Shape tensors are not made outputs for the same reason.
        """
        graph_index, last_nodes = self._graph_index, {cause.nodes[-1] for cause in causes}
        shared = {index for cause in causes for index in cause.nodes} - last_nodes
        remainder = self._build_remainder(causes[0].symbolic, retained=shared)
        remainder = graph_index.restrict_to_nodes(
            remainder,
            set(remainder.nodes)
            - last_nodes
            - graph_index.find_descendants(graph_index.list_outputs(last_nodes)),
        )
        outputs = [
            name
            for name in remainder.outputs
            if graph_index.producer_indices[name] not in shared
            and (
                name in self._full_graph.outputs
                or graph_index.producer_indices[name] not in graph_index.static_nodes
            )
        ]
        remainder = graph_index.prune_to_outputs(remainder, outputs)
        return None if shared.isdisjoint(remainder.nodes) else remainder

    def _build_remainder(self, symbolic: bool, retained: Collection[int] = ()) -> Subgraph:
        graph_index, runner = self._graph_index, self._runner
        excluded = (
            self._excluded_nodes[False]
            .union(self._excluded_nodes[True] if symbolic else ())
            .difference(retained)
        )
        excluded_outputs = graph_index.list_outputs(excluded)
        # With guessed dimension names, the engine may reject a graph that differs from the user's.
        excluded |= graph_index.find_descendants(
            name for name in excluded_outputs if symbolic and not runner.has_known_dims(name)
        )
        excluded |= graph_index.find_descendants(
            name for name in excluded_outputs if name not in runner.values
        )
        return graph_index.restrict_to_nodes(
            self._full_graph._replace(symbolic=symbolic), set(self._full_graph.nodes) - excluded
        )

    def _find_fault(self, subgraph: Subgraph) -> Fault | None:
        if not self._runner.can_build(subgraph) or self._case.stream_dimension:
            return None
        try:
            self._case.candidate.timeout = self._case.baseline.timeout
            self._runner.run(self._case.candidate, subgraph)
        except EngineError as error:
            fault = error.fault
            return (
                fault if fault.kind in ("refused", "crash", "timeout") and fault.stage != "prepare" else None
            )
        except UnusableError:
            return None
        return None


def _create_captured_runner(case: FailingCase, builder: DiagnosisBuilder) -> SubgraphRunner:
    runner = case.create_runner()
    started = time.monotonic()
    inputs, evidence = case.create_inputs()
    runner.capture(inputs, list_other_oracles(case), case.stream_dimension)
    builder.add_evidence(*evidence)
    case.limit_timeouts(time.monotonic() - started)
    return runner


def _create_full_subgraph(graph_index: GraphIndex) -> Subgraph:
    """Return a subgraph of all nodes. Unused nodes get outputs, since an engine may fail on them too."""
    nodes = tuple(range(len(graph_index.nodes)))
    outputs = [
        port.name for port in graph_index.model.graph.output if port.name in graph_index.producer_indices
    ]
    used = {*outputs, *graph_index.list_inputs(nodes)}
    outputs += [names[0] for names in graph_index.node_outputs if names and used.isdisjoint(names)]
    return Subgraph(nodes, tuple(outputs))


def _remove_nodes(model: Any) -> None:
    graph = model.graph
    del graph.node[:], graph.output[:], graph.value_info[:]
    for port in graph.input:
        graph.node.add(op_type="Identity", input=[port.name], output=[f"{port.name}/again"])
        graph.output.add(name=f"{port.name}/again")


class _FaultPredicate:
    """A FailurePredicate that holds if the candidate fails on a subgraph with the same fault as `fault`."""

    def __init__(self, case: FailingCase, fault: Fault) -> None:
        self._case, self.fault = case, fault
        self._candidate, self._baseline = case.candidate, case.baseline
        self.finished = False
        """True if the candidate completed the most recent subgraph without an error."""

    def compute_timeout(self, runner: SubgraphRunner, subgraph: Subgraph) -> float:
        """Return the candidate's timeout for `subgraph`.

        Reducing a hang waits for it on every attempt, so its timeout is derived from the baseline's time.
        """
        if self.fault.kind == "timeout":
            with suppress(*RUN_ERRORS):
                runner.run(self._baseline, subgraph)
                session = runner.load(self._baseline, subgraph)
                return 1 + 5 * (session.load_seconds + session.run_seconds)
        return self._baseline.timeout

    def __call__(self, runner: SubgraphRunner, subgraph: Subgraph, edit: Edit | None = None) -> Sequence[str]:
        self.finished = False
        try:
            self._candidate.timeout = self.compute_timeout(runner, subgraph)
            if self.fault.stage == "run":
                runner.run(self._candidate, subgraph, edit=edit)
            else:
                runner.load(self._candidate, subgraph, edit=edit)
        except EngineError as error:
            return subgraph.outputs if self._case.is_same_fault(error.fault, self.fault) else ()
        except UnusableError:
            return ()
        self.finished = True
        return ()
