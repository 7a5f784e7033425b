"""Generates input rows that reach the leaves of a tree ensemble, on both sides of its splits."""

import math
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from parity_run.graph.analysis import operator_sets
from parity_run.graph.index import GraphIndex
from parity_run.graph.nodes import get_attributes

if TYPE_CHECKING:
    from onnx import NodeProto

_TREES_PER_ROW = 16
_MARGIN = 1e-3
"""The relative distance of a value from a threshold, so that rounding cannot change the branch.
"""
_PREPROCESSING_OPERATORS = frozenset({"Cast", "Flatten", "Identity", "Imputer", "Reshape", "Scaler"})


class _Split(NamedTuple):
    feature: int
    threshold: float
    below: int
    above: int


_Tree = dict[int, _Split]
"""The splits by node id, with the root first. A node without an entry is a leaf."""


def generate_tree_rows(
    graph: GraphIndex, name: str, feature_count: int, seed: int, max_rows: int
) -> list[list[float]]:
    """Return up to `max_rows` distinct rows for the input `name`, or none if no tree ensemble consumes it."""
    consumers = [node for node, _ in graph.trace_uses(name, _PREPROCESSING_OPERATORS)]
    trees = [
        tree
        for node in consumers
        if node.op_type in operator_sets.TREES
        for tree in _iter_trees(node, feature_count)
    ]
    rng = random.Random(seed)
    count = min(max_rows, 8 * sum(map(len, trees)))
    rows = np.array([_generate_row(trees, feature_count, rng) for _ in range(count)]).reshape(
        count, feature_count
    )
    for scaler in (get_attributes(node) for node in consumers if node.op_type == "Scaler"):
        if {"scale", "offset"} <= scaler.keys() and all(scaler["scale"].floats):
            rows = rows / np.array(scaler["scale"].floats) + np.array(scaler["offset"].floats)
    distinct = dict.fromkeys(tuple(float(f"{value:.7g}") for value in row) for row in rows.tolist())
    return [list(row) for row in distinct]


def _iter_trees(node: NodeProto, feature_count: int) -> Iterator[_Tree]:
    attributes = get_attributes(node)
    keys = ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    if not all(f"nodes_{key}" in attributes for key in (*keys, "modes", "values")):
        return
    columns = [attributes[f"nodes_{key}"].ints for key in keys]
    trees: dict[int, _Tree] = {}
    for tree, node_id, feature, true, false, mode, threshold in zip(
        *columns, attributes["nodes_modes"].strings, attributes["nodes_values"].floats, strict=False
    ):
        if mode != b"LEAF" and 0 <= feature < feature_count and math.isfinite(threshold):
            below, above = (false, true) if mode.startswith(b"BRANCH_G") else (true, false)
            trees.setdefault(tree, {})[node_id] = _Split(feature, threshold, below, above)
    yield from trees.values()


def _generate_row(trees: list[_Tree], feature_count: int, rng: random.Random) -> list[float]:
    """Follow a random path through some `trees`, each within the feature ranges that earlier ones left."""
    lows, highs = [-math.inf] * feature_count, [math.inf] * feature_count
    for tree in rng.sample(trees, min(len(trees), _TREES_PER_ROW)):
        node_id = next(iter(tree))
        for _ in tree:  # bounded, since a damaged tree may have a cycle
            if node_id not in tree:
                break
            feature, threshold, below, above = tree[node_id]
            if threshold >= highs[feature] or (threshold > lows[feature] and rng.random() < 0.5):
                highs[feature], node_id = min(highs[feature], threshold), below
            else:
                lows[feature], node_id = max(lows[feature], threshold), above
    return [_pick_value(low, high, rng) for low, high in zip(lows, highs, strict=True)]


def _pick_value(low: float, high: float, rng: random.Random) -> float:
    """Return a value near one end of the range, where an incorrect split changes the result."""
    ends = [(end, side) for end, side in ((low, 1), (high, -1)) if math.isfinite(end)]
    if not ends:
        return 0.0
    end, side = rng.choice(ends)
    return end + side * min(_MARGIN * (abs(end) or 1), (high - low) / 2)
