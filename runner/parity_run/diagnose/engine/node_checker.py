"""Check nodes individually, with as few model loads as the engine allows."""

from collections.abc import Sequence
from typing import Literal

from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Finding, NodeProblem
from parity_run.diagnose.core.formatter import format_finding
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.graph.index import Subgraph
from parity_run.graph.subgraph import list_missing_values, list_subgraph_inputs
from parity_run.results import NodeCheck
from parity_run.sessions.faults import EngineError
from parity_run.tensors import Tensors

_NodeState = Literal["right", "wrong", "failed", "unchecked"]
_STATES_BY_SEVERITY = ("unchecked", "right", "wrong", "failed")


class NodeChecker:
    """Compares each node's outputs with expected values, and keeps its worst result over all steps."""

    def __init__(
        self, runner: SubgraphRunner, case: FailingCase, comparator: Comparator, cumulative: bool
    ) -> None:
        self._runner, self._graph_index = runner, runner.graph_index
        self._candidate, self._reference = case.candidate, case.reference
        self._comparator, self._cumulative = comparator, cumulative
        self._checks: dict[int, NodeCheck] = {}
        self._step: int | None = None
        self.candidate_values: Tensors = {}
        """With `cumulative`, the candidate's own tensors, which its later nodes consume."""

    def check_nodes(
        self,
        nodes: Sequence[int],
        expected: Tensors,
        candidate_inputs: Tensors | None = None,
        step: int | None = None,
    ) -> None:
        """Check `nodes` against `expected`. `candidate_inputs` override the reference's inputs."""
        self._step, self.candidate_values = step, dict(candidate_inputs or {})
        runnable = []
        for index in nodes:
            unknown = (
                []
                if self._cumulative
                else list_missing_values(self._graph_index, Subgraph((index,), ()), self._runner.values)
            )
            if index in self._graph_index.random_nodes:
                self._record(index, "unchecked", Finding(NodeProblem.RANDOM_OUTPUTS))
            elif unknown:
                self._record(index, "unchecked", Finding(NodeProblem.UNKNOWN_INPUT, tensor=unknown[0]))
            else:
                runnable.append(index)
        if pulse := self._candidate.engine.pulse:
            for index in runnable:
                self._check_pulsed(index, pulse.symbol, expected)
        else:
            self._check_together([index for index in runnable if not self._is_failed(index)], expected)

    def _check_together(self, nodes: Sequence[int], expected: Tensors) -> None:
        """Check `nodes` in one model. If the engine fails on it, check each half separately."""
        captured = self._runner.values
        outputs = [name for name in self._graph_index.list_outputs(nodes) if name in captured]
        subgraph = self._graph_index.prune_to_outputs(
            Subgraph(tuple(nodes), (), isolated=not self._cumulative), outputs
        )
        try:
            actual = self._runner.run(self._candidate, subgraph, self.candidate_values) if outputs else {}
        except RUN_ERRORS as error:
            if len(nodes) == 1:
                self._record_failure(nodes[0], error)
            else:
                self._check_together(nodes[: len(nodes) // 2], expected)
                self._check_together(nodes[len(nodes) // 2 :], expected)
            return
        if self._cumulative:
            self.candidate_values |= {
                name: array.astype(captured[name].dtype) for name, array in actual.items()
            }
        for index in nodes:
            self._compare(index, actual, expected)

    def _check_pulsed(self, index: int, symbol: str, expected: Tensors) -> None:
        """Check one node in its own model, since streams of different rates cannot share a model."""
        outputs = tuple(self._graph_index.node_outputs[index])
        subgraph = Subgraph(
            self._graph_index.find_ancestors(outputs) if self._cumulative else (index,),
            outputs,
            symbolic=True,
        )
        streaming = [
            self._runner.is_streaming(name, symbol)
            for name in list_subgraph_inputs(self._graph_index, subgraph)
        ]
        if index in self._graph_index.static_nodes or not streaming or not all(streaming):
            self._record(index, "unchecked", Finding(NodeProblem.NOT_STREAMING))
            return
        try:
            actual, unpulsed = self._runner.run_pair(self._candidate, self._reference, subgraph)
        except RUN_ERRORS as error:
            self._record_failure(index, error)
        else:
            self._compare(index, actual, unpulsed if expected is self._runner.values else expected)

    def _compare(self, index: int, actual: Tensors, expected: Tensors) -> None:
        outputs = self._graph_index.node_outputs[index]
        results = self._comparator.compare(
            {name: actual[name] for name in outputs if name in actual}, expected
        )
        max_abs = max(
            (result.max_abs for result in results.values() if result.max_abs is not None), default=None
        )
        if mismatches := [result for result in results.values() if result.problem]:
            problem = Finding(NodeProblem.FAILED, message=mismatches[0].message, step=self._step)
            self._record(index, "wrong", problem, max_abs)
        elif unknown := [name for name in outputs if name not in results]:
            self._record(index, "unchecked", Finding(NodeProblem.UNKNOWN_OUTPUT, tensor=unknown[0]), max_abs)
        elif not any(result.elements for result in results.values()):
            self._record(index, "unchecked", Finding(NodeProblem.EMPTY_OUTPUTS))
        else:
            self._record(index, "right", None, max_abs)

    def _record_failure(self, index: int, error: Exception) -> None:
        is_candidate_fault = isinstance(error, EngineError) and error.fault.engine == self._candidate.label
        problem = Finding(NodeProblem.FAILED, message=str(error), step=self._step)
        self._record(index, "failed" if is_candidate_fault else "unchecked", problem)

    def _record(
        self,
        index: int,
        state: _NodeState,
        problem: Finding[NodeProblem] | None,
        max_abs: float | None = None,
    ) -> None:
        message = format_finding(problem) if problem else ""
        new = NodeCheck(
            self._graph_index.node_names[index],
            self._graph_index.nodes[index].op_type,
            state,
            max_abs,
            message,
        )
        old = self._checks.get(index, new)
        worst = max(old, new, key=lambda check: _STATES_BY_SEVERITY.index(check.state))
        worst.max_abs = max(
            (check.max_abs for check in (old, new) if check.max_abs is not None), default=None
        )
        self._checks[index] = worst

    def _is_failed(self, index: int) -> bool:
        return index in self._checks and self._checks[index].state == "failed"

    def is_wrong(self, index: int) -> bool:
        return self._checks[index].state == "wrong"

    def get_checks(self, nodes: Sequence[int]) -> list[NodeCheck]:
        return [self._checks[index] for index in nodes]
