"""Find attributes that an engine ignores: removing them changes only the other engine's outputs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.graph.index import Subgraph
from parity_run.sessions.connection import Connection
from parity_run.tensors import Tensors

_MAX_NODES = 4


class Attribute(NamedTuple):
    node: int
    name: str


def find_ignored_attributes(
    runner: SubgraphRunner, subgraph: Subgraph, comparator: Comparator, engine: Connection, other: Connection
) -> list[Attribute]:
    """Return the attributes that `engine` ignores, if `other` agrees with it once they are removed."""
    if len(subgraph.nodes) > _MAX_NODES:
        return []
    engine_outputs, other_outputs = runner.run_pair(engine, other, subgraph)

    def run_without(attributes: Sequence[Attribute], connection: Connection) -> Tensors:
        return runner.run(connection, subgraph, edit=partial(_remove_attributes, subgraph, attributes))

    ignored = []
    for attribute in _iter_attributes(runner, subgraph):
        with suppress(*RUN_ERRORS):  # the attribute is required
            is_unchanged = _are_equal(run_without([attribute], engine), engine_outputs)
            if is_unchanged and comparator.find_mismatches(run_without([attribute], other), other_outputs):
                ignored += [] if _is_default(runner, attribute) else [attribute]
    return (
        ignored
        if ignored and not comparator.find_mismatches(run_without(ignored, other), engine_outputs)
        else []
    )


def _iter_attributes(runner: SubgraphRunner, subgraph: Subgraph) -> Iterator[Attribute]:
    for index in set(subgraph.nodes) - runner.graph_index.static_nodes:
        yield from (Attribute(index, item.name) for item in runner.graph_index.nodes[index].attribute)


def _is_default(runner: SubgraphRunner, attribute: Attribute) -> bool:
    """Return True if `attribute` has its default value. An engine that changes without it is then wrong."""
    import onnx

    node = runner.graph_index.nodes[attribute.node]
    opset = next(
        (
            opset_id.version
            for opset_id in runner.graph_index.model.opset_import
            if opset_id.domain == node.domain
        ),
        0,
    )
    if not onnx.defs.has(node.op_type, opset, node.domain):
        return False
    schema_attribute = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes.get(attribute.name)
    node_attribute = next(item for item in node.attribute if item.name == attribute.name)
    if schema_attribute is None or not schema_attribute.default_value.type:
        # Schemas state no default for a list. It is 0 for pads, and 1 for strides and dilations.
        return (
            set(node_attribute.ints) == ({0} if "pad" in attribute.name else {1}) and attribute.name != "axes"
        )
    get_value = onnx.helper.get_attribute_value
    return bool(get_value(schema_attribute.default_value) == get_value(node_attribute))


def _remove_attributes(subgraph: Subgraph, attributes: Sequence[Attribute], model: Any) -> None:
    for index, name in attributes:
        items = model.graph.node[subgraph.nodes.index(index)].attribute
        del items[[item.name for item in items].index(name)]


def _are_equal(first: Tensors, second: Tensors) -> bool:
    return all(
        np.array_equal(first[name], values, equal_nan=np.asarray(values).dtype.kind == "f")
        for name, values in second.items()
    )
