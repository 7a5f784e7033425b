"""Build a diagnosis incrementally.

The search may be killed at any time, so each conclusion and each piece of evidence is sent to the parent
process immediately.
"""

import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from graphlib import CycleError

from parity_run.diagnose.core.findings import (
    Conclusion,
    Evidence,
    Finding,
    ModelDefect,
    NamedNode,
    StopReason,
    get_verdict,
)
from parity_run.diagnose.core.formatter import format_finding
from parity_run.errors import UnusableError
from parity_run.evaluate.workarounds import Cure
from parity_run.graph.analysis.source_locations import find_module_path, find_source_line
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.graph.signature import HeaderError
from parity_run.results import Diagnosis, GraphNode, NodeCheck, NodeSource
from parity_run.sessions.faults import EngineError

MAX_CAUSES = 12
_MAX_FAULTY_NODES = 24
"""A failing subgraph with more nodes is reported as a region to inspect, not as the cause."""


def describe_nodes(graph_index: GraphIndex, nodes: Iterable[int]) -> list[NamedNode]:
    return [
        NamedNode(
            graph_index.node_names[index], graph_index.nodes[index].op_type, _find_source(graph_index, index)
        )
        for index in nodes
    ]


def _find_source(graph_index: GraphIndex, index: int) -> NodeSource | None:
    module, line = find_module_path(graph_index.nodes[index]), find_source_line(graph_index.nodes[index])
    if line:
        return NodeSource(graph_index.node_names[index], module or "", line.file, line.line, line.code)
    return NodeSource(graph_index.node_names[index], module) if module else None


class DiagnosisBuilder:
    def __init__(self, budget_seconds: float, send: Callable[[Diagnosis], None]) -> None:
        self._budget_seconds, self._send, self._started = budget_seconds, send, time.monotonic()
        self.diagnosis = Diagnosis("unknown", summary=format_finding(Finding(Conclusion.NO_FAILING_SUBGRAPH)))
        self.cause_index = 0
        """The index of this diagnosis among the causes of its case."""

    @property
    def diagnoses(self) -> list[Diagnosis]:
        return [self.diagnosis, *self.diagnosis.others]

    def create_child(self) -> DiagnosisBuilder:
        """Return a builder for another cause, with the same time budget.

        Its diagnosis is not reported until it is passed to `add_child`.
        """
        child = DiagnosisBuilder(self._budget_seconds, lambda diagnosis: None)
        child._started, child.cause_index = self._started, len(self.diagnoses)
        return child

    def add_child(self, child: DiagnosisBuilder) -> None:
        self.diagnosis.others.append(child.diagnosis)
        self._send(self.diagnosis)

    @property
    def budget_fraction_used(self) -> float:
        return (time.monotonic() - self._started) / self._budget_seconds

    def add_evidence(self, *evidence: Finding[Evidence]) -> None:
        messages = map(format_finding, evidence)
        self.diagnosis.evidence += [line for line in messages if line not in self.diagnosis.evidence]
        self._send(self.diagnosis)

    def replace_evidence(self, evidence: Iterable[Finding[Evidence]]) -> None:
        self.diagnosis.evidence = list(map(format_finding, evidence))

    def set_conclusion(self, conclusion: Finding[Conclusion] | Finding[ModelDefect]) -> None:
        """Set the verdict, nodes and summary from `conclusion`, replacing any earlier conclusion."""
        self.diagnosis.verdict = get_verdict(conclusion)
        self.diagnosis.nodes = [node.name for node in conclusion.nodes]
        self.diagnosis.sources = [node.source for node in conclusion.nodes if node.source]
        self.diagnosis.summary = format_finding(conclusion)
        self._send(self.diagnosis)

    def set_smallest_subgraph(self, graph_index: GraphIndex, subgraph: Subgraph) -> None:
        """Record `subgraph` as the smallest failing subgraph found so far."""
        self.diagnosis.graph = _list_graph_nodes(graph_index, subgraph)
        self.set_conclusion(
            Finding(Conclusion.SMALLEST_SUBGRAPH, subgraph=describe_nodes(graph_index, subgraph.nodes))
        )

    def clear_subgraph(self) -> None:
        self.diagnosis.graph = []
        self.set_conclusion(Finding(Conclusion.NO_EXPLAINING_SUBGRAPH))

    def set_final_subgraph(
        self,
        graph_index: GraphIndex,
        subgraph: Subgraph,
        minimal: bool,
        conclusion: Finding[Conclusion] | Finding[ModelDefect],
    ) -> None:
        """Record `subgraph` as the result of the search, and set `conclusion` if it is small enough."""
        self.set_smallest_subgraph(graph_index, subgraph)
        size = len(subgraph.nodes)
        if size == 1 or (minimal and size <= _MAX_FAULTY_NODES):
            self.set_conclusion(conclusion)
        if size > 1:
            self.add_evidence(Finding(Evidence.MINIMAL if minimal else Evidence.NO_TIME_TO_MINIMIZE))

    def set_blame(self, label: str | None) -> None:
        self.diagnosis.blame = label

    def set_node_checks(self, checks: list[NodeCheck]) -> None:
        self.diagnosis.node_checks = checks

    def set_reproducer(self, directory: str) -> None:
        self.diagnosis.reproducer = directory

    def set_workaround(self, workaround: Cure) -> None:
        self.diagnosis.fix = {"engines": {workaround.engine.label: workaround.keys}}
        self._send(self.diagnosis)

    def record_stop(self, reason: Finding[StopReason]) -> None:
        """Record `reason` as the summary if nothing was found yet, and otherwise as evidence."""
        if self.diagnosis.verdict == "unknown" and not self.diagnosis.graph:
            self.diagnosis.summary = f"{format_finding(reason)}."
        else:
            self.add_evidence(Finding(Evidence.SEARCH_STOPPED, reason=reason))

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Record an exception from the enclosed search in the diagnosis instead of raising it."""
        try:
            yield
        except CycleError:
            self.set_conclusion(Finding(ModelDefect.CHECKER_ERROR, error="its nodes form a cycle"))
        except (UnusableError, HeaderError, EngineError, OSError, MemoryError) as error:
            if str(error):
                self.record_stop(Finding(StopReason.SEARCH_ERROR, error=error))
            else:
                self.record_stop(Finding(StopReason.OUT_OF_MEMORY))
        except Exception as error:
            self.record_stop(Finding(StopReason.INTERNAL_ERROR, error=error))
            self.add_evidence(Finding(Evidence.TRACEBACK, text=traceback.format_exc()))


def _list_graph_nodes(graph_index: GraphIndex, subgraph: Subgraph) -> list[GraphNode]:
    members, graph = set(subgraph.nodes), []
    for index in subgraph.nodes:
        producers = {
            graph_index.producer_indices[name]
            for name in graph_index.node_inputs[index]
            if name in graph_index.producer_indices
        }
        predecessors = [graph_index.node_names[producer] for producer in sorted(producers & members)]
        graph.append(GraphNode(graph_index.node_names[index], graph_index.nodes[index].op_type, predecessors))
    return graph
