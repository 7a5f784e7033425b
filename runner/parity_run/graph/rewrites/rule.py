"""Defines a rewrite rule, and applies rules to every node of a model, including those in bodies."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from parity_run.graph.nodes import iter_graphs
from parity_run.graph.rewrites.replacement import NameGenerator, Replacement
from parity_run.graph.rewrites.scope import Scope

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto


class Rule(NamedTuple):
    operators: tuple[str, ...]
    input_counts: tuple[int, int]
    """The minimum and maximum number of inputs of a valid node."""
    write: Callable[[NodeProto, Scope, Replacement], None]
    """Writes a replacement for a node, or nothing. The function's name is the rule's public name."""


class _Change(NamedTuple):
    graph: GraphProto
    node_index: int
    nodes: list[NodeProto]


def apply_rules(model: ModelProto, rules: Iterable[Rule]) -> list[str]:
    root, names, applied = Scope(model), NameGenerator(model), []
    for rule in rules:
        # Collect all changes before applying any, since an edit invalidates the index.
        if changes := list(_find_changes(rule, root, names)):
            _apply_changes(changes, model)
            applied.append(rule.write.__name__)
            root = Scope(model)
    return applied


def _find_changes(rule: Rule, root: Scope, names: NameGenerator) -> Iterator[_Change]:
    for scope in root.iter_scopes():
        for index, node in scope.find_nodes(rule.operators):
            if _has_valid_operands(node, rule):
                rule.write(node, scope, new := Replacement(node, root.opset, names))
                if new.nodes:
                    yield _Change(scope.graph, index, new.nodes)


def _has_valid_operands(node: NodeProto, rule: Rule) -> bool:
    """Return False for an invalid node, which is left for the engines to report."""
    min_inputs, max_inputs = rule.input_counts
    return min_inputs <= len(node.input) <= max_inputs and any(node.output)


def _apply_changes(changes: list[_Change], model: ModelProto) -> None:
    inputs = {name for graph, index, _ in changes for name in graph.node[index].input}
    for graph, index, nodes in reversed(changes):
        del graph.node[index]
        for node in reversed(nodes):
            graph.node.insert(index, node)
    _remove_unused_producers(model, inputs - {""})


def _remove_unused_producers(model: ModelProto, tensors: set[str]) -> None:
    """Remove the nodes that only the replaced nodes consumed, since an engine may reject exactly those."""
    graphs = list(iter_graphs(model.graph))
    use_counts = Counter(name for graph in graphs for node in graph.node for name in node.input)
    use_counts.update(port.name for graph in graphs for port in graph.output)
    for graph in reversed(graphs):
        removed = set()
        for index in reversed(range(len(graph.node))):
            node = graph.node[index]
            if not tensors.isdisjoint(node.output) and not any(
                use_counts[name] for name in node.output if name
            ):
                removed.update(node.output)
                tensors.update(filter(None, node.input))
                use_counts.subtract(node.input)
                del graph.node[index]
        for index in reversed(range(len(graph.value_info))):
            if graph.value_info[index].name in removed:
                del graph.value_info[index]
