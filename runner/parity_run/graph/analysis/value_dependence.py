"""Finds what depends on the values of a model input: sizes, comparisons, NaN tests and branches."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from parity_run.graph.analysis import operator_sets
from parity_run.graph.nodes import get_attribute, iter_bodies

if TYPE_CHECKING:  # probes of most small models never index the graph, and so never load protobuf
    from onnx import NodeProto

    from parity_run.graph.index import GraphIndex


class Decision(NamedTuple):
    """A tensor of the main graph that selects between two results or branches."""

    tensor: str
    operator: str
    node: str


def controls_size(graph: GraphIndex, name: str) -> bool:
    """Return True if the values of the input `name` determine a tensor's size or a loop's iteration count.

    Other values of such an input may exhaust the memory or never terminate.
    """
    loop_conditions = {
        body.output[0].name
        for node in graph.all_nodes
        if node.op_type == "Loop"
        for body in iter_bodies(node)
        if body.output
    }
    if loop_conditions and loop_conditions & graph.find_dependent_tensors([name], operator_sets.SHAPE_ONLY):
        return True
    return any(
        index in operator_sets.SIZE_OPERANDS.get(node.op_type, ())
        for tensor in graph.find_dependent_tensors([name], operator_sets.BOUNDED)
        for node, index in graph.get_uses(tensor)
    )


def find_thresholds(graph: GraphIndex, name: str) -> list[float]:
    """Return the constants that the unscaled values of the input `name` are compared with."""
    thresholds = [
        value
        for node, index in graph.trace_uses(name, operator_sets.SCALE_PRESERVING)
        if node.op_type in operator_sets.COMPARISONS
        for value in graph.get_operand_values(node, 1 - index)
    ]
    return list(dict.fromkeys(thresholds))


def has_nan_test(graph: GraphIndex, name: str) -> bool:
    """Return True if the graph tests the input `name` for NaN."""
    return any(_is_nan_test(use.node) for use in graph.trace_uses(name, operator_sets.NAN_PROPAGATING))


def find_decisions(graph: GraphIndex, varied_inputs: Collection[str]) -> list[Decision]:
    """Return each `If` that depends on any input, and each decision on the values of `varied_inputs`."""
    inputs = [port.name for port in graph.graph.input]
    variable = graph.find_dependent_tensors(inputs) - graph.all_constants.keys()
    varied = graph.find_dependent_tensors(varied_inputs, operator_sets.SHAPE_ONLY | {"IsNaN", "IsInf"})
    decisions: dict[str, Decision] = {}
    for index, node in enumerate(graph.graph.node):
        op_type = node.op_type
        if op_type not in operator_sets.DECISIONS:
            continue
        tensor = node.input[0] if op_type in ("If", "Where") else node.output[0]
        if tensor in (variable if op_type == "If" else varied):
            decisions[tensor] = Decision(tensor, op_type, node.name or f"{op_type}#{index}")
    return list(decisions.values())


def _is_nan_test(node: NodeProto) -> bool:
    if node.op_type in operator_sets.TREES:
        tracks_missing = get_attribute(node, "nodes_missing_value_tracks_true")
        return tracks_missing is not None and any(tracks_missing.ints)
    if node.op_type == "Imputer":
        replaced = get_attribute(node, "replaced_value_float")
        return replaced is not None and math.isnan(replaced.f)
    return node.op_type == "IsNaN" or (node.op_type == "Equal" and len(set(node.input)) == 1)
