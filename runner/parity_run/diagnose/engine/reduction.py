"""Find a small subgraph that fails in the same way as the full graph.

Every accepted subgraph was observed to fail, and is smaller than the previous one. None is tried twice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from parity_run.diagnose.core.builder import DiagnosisBuilder
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Evidence, Finding
from parity_run.diagnose.core.subgraph_runner import SubgraphRunner
from parity_run.graph.index import Subgraph
from parity_run.graph.inline import inline_branch

FailurePredicate = Callable[[SubgraphRunner, Subgraph], Sequence[str]]
"""Returns the outputs of a subgraph that show the failure; none if it passes or fails in another way."""

SEARCH_BUDGET_FRACTION = 0.7
"""The fraction of the time budget for reduction. The rest is for the blame and the reproducer."""


class Reduced(NamedTuple):
    runner: SubgraphRunner
    subgraph: Subgraph
    minimal: bool
    """True if no single node can be removed. False if the time budget ran out."""


class _BudgetExceededError(Exception):
    pass


def reduce_subgraph(
    runner: SubgraphRunner,
    full_graph: Subgraph,
    predicate: FailurePredicate,
    builder: DiagnosisBuilder,
    include_symbolic: bool = True,
) -> Reduced | None:
    """Return a small subgraph of `full_graph` for which `predicate` holds, or None if none was found.

    Concrete shapes are tried before symbolic ones, since they allow a cut at any tensor.
    """
    search = _Reduction(runner, predicate, builder)
    starts = [full_graph._replace(symbolic=False)]
    if include_symbolic:
        starts.append(full_graph._replace(symbolic=True))
    minimal = True
    try:
        for start in starts:
            if search.accept_any(search.iter_halves(start)) or search.accept_any([start]):
                search.shrink()
                break
    except _BudgetExceededError:
        minimal = False
    return Reduced(runner, search.best, minimal) if search.best else None


def reduce_into_branches(
    case: FailingCase, reduced: Reduced, predicate: FailurePredicate, builder: DiagnosisBuilder
) -> Reduced:
    """Continue the reduction inside the branch that an `If` takes, as long as the failure persists."""
    runner, subgraph, _ = reduced
    for subgraph_index, index in enumerate(subgraph.nodes):
        node = runner.graph_index.nodes[index]
        if (
            node.op_type == "If"
            and node.input[0] in runner.values
            and builder.budget_fraction_used <= SEARCH_BUDGET_FRACTION
        ):
            model = runner.build_model(subgraph)
            inline_branch(model.graph, subgraph_index, bool(runner.values[node.input[0]].all()))
            inner = case.create_runner(model)
            inner.capture(runner.get_inputs(subgraph), case.wait_for_oracles())
            full_graph = Subgraph(inner.graph_index.find_ancestors(subgraph.outputs), subgraph.outputs)
            if deeper := reduce_subgraph(inner, full_graph, predicate, builder):
                builder.add_evidence(
                    Finding(Evidence.INSIDE_BRANCH, node_name=runner.graph_index.node_names[index])
                )
                return reduce_into_branches(case, deeper, predicate, builder)
    return reduced


def find_similar_failures(
    runner: SubgraphRunner,
    cause: Subgraph,
    nodes: Iterable[int],
    predicate: FailurePredicate,
    builder: DiagnosisBuilder,
) -> list[int]:
    """If `cause` is one node, return the `nodes` with the same operator that also fail in isolation.

    Repeated layers often all fail in the same way.
    """
    graph_index, similar = runner.graph_index, list[int]()
    if len(cause.nodes) > 1:
        return similar
    for index in sorted(nodes):
        if graph_index.nodes[index].op_type == graph_index.nodes[cause.nodes[0]].op_type:
            subgraph = cause._replace(nodes=(index,), outputs=tuple(graph_index.node_outputs[index]))
            if (
                builder.budget_fraction_used <= SEARCH_BUDGET_FRACTION
                and runner.can_build(subgraph)
                and predicate(runner, subgraph)
            ):
                similar.append(index)
    return similar


class _Reduction:
    def __init__(
        self, runner: SubgraphRunner, predicate: FailurePredicate, builder: DiagnosisBuilder
    ) -> None:
        self._runner = runner
        self._graph_index = runner.graph_index
        self._predicate = predicate
        self._builder = builder
        self._tried: set[Subgraph] = set()
        self.best: Subgraph | None = None

    def accept_any(self, subgraphs: Iterable[Subgraph]) -> bool:
        for subgraph in subgraphs:
            if subgraph in self._tried or not self._runner.can_build(subgraph):
                continue
            if self._builder.budget_fraction_used > SEARCH_BUDGET_FRACTION:
                raise _BudgetExceededError
            self._tried.add(subgraph)
            if failing_outputs := self._predicate(self._runner, subgraph):
                self.best = subgraph
                self._builder.set_smallest_subgraph(self._graph_index, subgraph)
                if len(failing_outputs) < len(subgraph.outputs):
                    self.accept_any([self._graph_index.prune_to_outputs(subgraph, failing_outputs[:1])])
                return True
        return False

    def iter_halves(self, subgraph: Subgraph) -> Iterator[Subgraph]:
        """Yield the first, last and middle half of `subgraph`, each with its constant and shape nodes."""
        graph_index = self._graph_index
        dynamic_nodes = [index for index in subgraph.nodes if index not in graph_index.static_nodes]
        size = (len(dynamic_nodes) + 1) // 2
        remaining_count = len(dynamic_nodes) - size
        if not remaining_count:
            return
        for start in (0, remaining_count, remaining_count // 2):
            half = dynamic_nodes[start : start + size]
            ancestors = graph_index.find_ancestors(
                graph_index.list_inputs(half),
                graph_index.static_nodes if subgraph.symbolic else graph_index.constant_nodes,
            )
            yield self._restrict_to_nodes(subgraph, {*half, *ancestors})

    def shrink(self) -> None:
        previous = None
        while self.best and self.best != previous:
            previous = self.best
            while self.accept_any(self.iter_halves(self.best)):
                pass
            self.accept_any([self.best._replace(symbolic=False)])
            self._drop_nodes(self._graph_index.static_nodes)
            self._drop_longest_prefix(self.best.nodes)
            self._drop_longest_prefix(self.best.nodes[::-1])
            size = len(self.best.nodes) // 2
            while size:
                nodes = self.best.nodes
                for end in range(len(nodes), 0, -size):
                    self._drop_nodes(nodes[max(0, end - size) : end])
                size //= 2
            for name in self.best.outputs:
                others = [other for other in self.best.outputs if other != name]
                self.accept_any([self._graph_index.prune_to_outputs(self.best, others)])

    def _drop_longest_prefix(self, nodes: Sequence[int]) -> None:
        """Drop the longest prefix of `nodes` without which the subgraph still fails."""
        low, high = 0, len(nodes)
        while low + 1 < high:
            middle = (low + high) // 2
            if self._drop_nodes(nodes[:middle]):
                low = middle
            else:
                high = middle

    def _drop_nodes(self, nodes: Iterable[int]) -> bool:
        """Drop `nodes` if the subgraph still fails without them. Return True if none of them remains."""
        assert self.best
        kept = set(self.best.nodes).difference(nodes)
        return len(kept) == len(self.best.nodes) or self.accept_any(
            [self._restrict_to_nodes(self.best, kept)]
        )

    def _restrict_to_nodes(self, subgraph: Subgraph, nodes: Iterable[int]) -> Subgraph:
        """Restrict `subgraph` to `nodes`.

        A tensor without a captured value, such as a sequence, becomes an output only if there is no other.
        """
        kept = self._graph_index.restrict_to_nodes(subgraph, nodes)
        known = [name for name in kept.outputs if name in self._runner.values or name in subgraph.outputs]
        return self._graph_index.prune_to_outputs(kept, known or kept.outputs)
