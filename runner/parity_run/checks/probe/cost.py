"""Reckons from the graph what a longer input costs, so that no clock decides which probes are made."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from parity_run.graph.analysis import operator_sets
from parity_run.graph.index import GraphIndex
from parity_run.graph.nodes import get_attributes, iter_bodies

_LEAST_PER_NODE = 64
_LEAST_WIDTH = 32


class Cost(NamedTuple):
    """In multiplications. A position is one token, frame, sample or pixel of the input."""

    per_position: float
    per_pair: float
    """Attention relates each position to every other."""
    stride: float
    """How many positions make one frame where the model has fewest."""

    def of(self, positions: int) -> float:
        return self.per_position * positions + self.per_pair * positions**2


def cost_of(graph: GraphIndex, inputs: Collection[str]) -> Cost:
    """Of a longer run of these inputs. What the graph does not show plainly is reckoned too high."""
    strides = dict.fromkeys(inputs, 1.0)
    per_position = pairs = 0.0
    weights = products = 0
    for node in graph.all_nodes:
        read = [*node.input, *(port.name for body in iter_bodies(node) for port in body.output)]
        before = [strides[name] for name in read if name in strides]
        if not before or node.op_type in operator_sets.SHAPE_ONLY:
            continue
        after = min(before) * _stride(graph, node)
        strides.update(dict.fromkeys(node.output, after))
        own = _weights(graph, node)
        weights += own
        per_position += max(own, _LEAST_PER_NODE) / max(after, min(before))
        if node.op_type in operator_sets.ATTENTIONS or (
            node.op_type in operator_sets.PRODUCTS and all(name in strides for name in node.input[:2])
        ):
            products += 1
            pairs += 1 / after**2
    # A transformer's layer has two such products, and twelve times its width squared in weights.
    width = max(math.sqrt(weights / (6 * products)), _LEAST_WIDTH) if products else 0
    return Cost(per_position, pairs * width, max(strides.values(), default=1))


def _weights(graph: GraphIndex, node: Any) -> int:
    sizes = [
        math.prod(dims)
        for position in range(len(node.input))
        if (dims := graph.get_operand_dims(node, position))
    ]
    if node.op_type == "Gather" and sizes:  # one row of its table
        return sizes[0] // max((graph.get_operand_dims(node, 0) or [1])[0], 1)
    return sum(sizes)


def _stride(graph: GraphIndex, node: Any) -> float:
    if node.op_type == "STFT":
        return max([1, *graph.get_operand_values(node, 1)])
    written = get_attributes(node).get("strides")
    stride: int = max(math.prod(written.ints), 1) if written else 1
    return 1 / stride if node.op_type == "ConvTranspose" else stride
