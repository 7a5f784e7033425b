"""Counts the operators of a model file."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from parity_run.graph.signature import HeaderError
from parity_run.graph.wire import Bytes, iter_fields, map_file


def parse_operators(names: str) -> frozenset[str]:
    """Return the set of the space-separated operator `names`."""
    return frozenset(names.split())


def count_operators(path: str) -> dict[str, int]:
    """Count the nodes by `op_type`. Bodies are included, and a local function's nodes count once per call."""
    with map_file(path) as data:
        try:
            return _count_in_model(data)
        except (ValueError, IndexError, RecursionError):
            raise HeaderError(path, "a node is damaged. Get the file again") from None


def _count_in_model(data: Bytes) -> Counter[str]:
    model = 0, len(data)
    functions = {
        _read_strings(data, function, 1, 10, 13): function for function in _iter_messages(data, model, 25)
    }

    @cache
    def count_in_graph(body: tuple[int, int], node_field: int) -> Counter[str]:
        counts = Counter[str]()
        for node in _iter_messages(data, body, node_field):
            callee = _read_strings(data, node, 4, 7, 8)  # name, domain and overload, as for a function
            counts[callee[0]] += 1
            if callee in functions:
                counts.update(count_in_graph(functions[callee], 7))
            for attribute in _iter_messages(data, node, 5):
                for graph in _iter_messages(data, attribute, 6, 11):
                    counts.update(count_in_graph(graph, 1))
        return counts

    return sum((count_in_graph(graph, 1) for graph in _iter_messages(data, model, 7)), Counter[str]())


def _read_strings(data: Bytes, message: tuple[int, int], *numbers: int) -> tuple[str, ...]:
    strings = {
        number: data[a:b].decode() for number, a, b in iter_fields(data, *message) if number in numbers
    }
    return tuple(strings.get(number, "") for number in numbers)


def _iter_messages(data: Bytes, message: tuple[int, int], *numbers: int) -> Iterator[tuple[int, int]]:
    return ((start, end) for number, start, end in iter_fields(data, *message) if number in numbers)
