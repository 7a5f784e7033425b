"""Finds the tensors behind outputs that are sequences, maps or optionals, as scikit-learn's exports have."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from parity_run.graph.signature import Port, Signature

if TYPE_CHECKING:  # the parent process lists container outputs, and loads neither numpy nor protobuf
    from parity_run.graph.index import GraphIndex

_PACKED_INPUTS = {
    "ZipMap": slice(1),
    "SplitToSequence": slice(1),
    "Optional": slice(1),
    "SequenceConstruct": slice(None),
    "SequenceInsert": slice(1, 2),
}
"""For each operator that builds a container, the inputs that are the packed tensors."""
_FORWARDING_OPERATORS = ("Identity", "SequenceInsert", "SequenceErase")
"""Operators whose first input is a container of the same type as their output."""


def list_container_outputs(signature: Signature) -> list[Port]:
    return [port for port in signature.outputs if port.dtype in ("sequence", "map", "optional")]


def find_tensor_cut(graph: GraphIndex, signature: Signature) -> list[str]:
    """Return the numeric outputs, and the tensors that are packed into the container outputs.

    The list is empty if the tensors of any container are not found.
    """
    containers, names = list_container_outputs(signature), []
    for port in signature.outputs:
        if port.dtype == "string":  # keeping it would stop an engine without strings from giving the scores
            continue
        tensors = list(_iter_packed_tensors(graph, port.name)) if port in containers else [port.name]
        if not tensors:
            return []
        names += tensors
    return [name for name in dict.fromkeys(names) if graph.get_producer(name)]


def _iter_packed_tensors(graph: GraphIndex, name: str) -> Iterator[str]:
    seen = set()  # a damaged graph may have a cycle
    while name not in seen and (node := graph.get_producer(name)):
        seen.add(name)
        yield from node.input[_PACKED_INPUTS.get(node.op_type, slice(0))]
        if node.op_type not in _FORWARDING_OPERATORS or not node.input:
            return
        name = node.input[0]
