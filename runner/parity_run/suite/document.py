"""Reads YAML into plain data that remembers its lines.

Scalars stay text, and the format decides what each means: so `1e-3` is a number, `no` is a name,
`0.20` is a version, and quoting changes nothing. No tag is ever constructed, so reading runs no code.
"""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from parity_run import limits
from parity_run.suite.problems import Place, SuiteError, SuiteProblem

_MALFORMED_ENTRY = re.compile(r"[^:=\s]*[:=\s]|\d")
"""YAML reads `{abs:0}`, `{MODE=fast}` and the end of `{abs: 0,5}` as a key whose value is null."""
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_NEED_NO_SETTINGS = ("sine", "normal", "ramp", "unordered", "within")
"""With nothing after the colon, these and an engine's label ask for the thing. Only `null` removes."""
_PLAIN_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq")),
}
_SYNTAX_HINTS = {
    "escape": " Inside double quotes a backslash starts an escape: use single quotes.",
    "hexdecimal": " Inside double quotes a backslash starts an escape: use single quotes.",
    "tab character": " Indent with spaces, not tabs.",
    "cannot start any token": " Indent with spaces, not tabs, and quote text that starts with @, ` or %.",
    "alphabetic or numeric": " Quote text that starts with * or &.",
    "expected ',' or": " Inside braces and brackets, quote text that holds one of {}[], itself.",
}


class Table(dict[str, Any]):
    """A mapping, with the place of each key."""

    __slots__ = ("places", "removed")

    def __init__(self) -> None:
        self.places: dict[Any, Place] = {}
        self.removed: frozenset[str] = frozenset()
        """The keys that a `null` took out in merging."""


class Items(list[Any]):
    """A list, with the place of each index."""

    __slots__ = ("places",)

    def __init__(self) -> None:
        self.places: dict[Any, Place] = {}


def locate(data: Any, keys: Iterable[str | int], start: Place) -> Place:
    """The place of the deepest of `keys` that was really written."""
    place = start
    for key in keys:
        if key not in getattr(data, "places", ()):
            break
        place, data = data.places[key], data[key]
    return place


def read_document(content: bytes, file: str, problems: list[SuiteProblem]) -> Any:
    """Parse one YAML document. What stops the parse is raised; the rest is added to `problems`."""
    try:
        return _Reader(content, file, problems).document()
    except yaml.MarkedYAMLError as error:
        hint = next((hint for cause, hint in _SYNTAX_HINTS.items() if cause in str(error.problem)), "")
        opened = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        place = Place(file, error.problem_mark.line + 1 if error.problem_mark else 1)
        problem = SuiteProblem(place, f"not valid YAML: {error.problem}{opened}.{hint}")
    except yaml.reader.ReaderError as error:
        place = Place(file, content.count(b"\n", 0, error.position) + 1)
        problem = SuiteProblem(place, f"not YAML text: {error.reason}. Save the file as UTF-8.")
    raise SuiteError([*problems, problem])


class _Reader:
    """Builds data from libyaml's events, so that limits hold before anything large or deep exists."""

    def __init__(self, content: bytes, file: str, problems: list[SuiteProblem]) -> None:
        self.next_event: Any = yaml.CSafeLoader(content).get_event
        self.file = file
        self.problems = problems
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self.size = 0
        self.deepest = 0

    def document(self) -> Any:
        self.next_event()
        if isinstance(start := self.next_event(), yaml.StreamEndEvent):
            raise self.refusal(start, "the file is empty. A suite starts with `models:`.")
        data = self.value(self.next_event(), "", 0)
        self.next_event()
        while isinstance(start := self.next_event(), yaml.DocumentStartEvent):
            if self.value(self.next_event(), "", 0) is not None:
                raise self.refusal(start, "a second YAML document starts here. Keep one suite to a file.")
            self.next_event()
        return data

    def value(self, event: Any, key: str, depth: int) -> Any:
        if type(event) is yaml.AliasEvent:
            if event.anchor not in self.anchors:
                raise self.refusal(
                    event, f"*{event.anchor} names no anchor above. Quote text that starts with *."
                )
            data, size, height = self.anchors[event.anchor]
            self.grow(event, size, depth + height)
            return data
        if event.anchor is None:
            return self.build(event, key, depth)
        size, deepest, self.deepest = self.size, self.deepest, depth
        data = self.build(event, key, depth)
        self.anchors[event.anchor] = data, self.size - size, self.deepest - depth
        self.deepest = max(deepest, self.deepest)
        return data

    def build(self, event: Any, key: str, depth: int) -> Any:
        self.grow(event, 1, depth)
        if event.tag not in _PLAIN_TAGS:
            raise self.refusal(event, f"the tag {event.tag} is not allowed: a suite is plain data.")
        if type(event) is yaml.ScalarEvent:
            return None if event.implicit[0] and event.value in _NULLS else event.value
        return (
            self.table(key, depth + 1)
            if type(event) is yaml.MappingStartEvent
            else self.items(key, depth + 1)
        )

    def items(self, key: str, depth: int) -> Items:
        items = Items()
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            place = items.places[len(items)] = Place(
                self.file, event.start_mark.line + 1, f"{key}[{len(items)}]"
            )
            items.append(self.value(event, place.key, depth))
        return items

    def table(self, key: str, depth: int) -> Table:
        table, merged = Table(), list[Any]()
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            name = self.value(event, key, depth)
            if not isinstance(name, str):
                raise self.refusal(event, "a key must be text. Quote text that starts with { or [.")
            place = Place(self.file, event.start_mark.line + 1, f"{key}.{name[:200]}" if key else name[:200])
            data = self.value(written := self.next_event(), place.key, depth)
            if name == "<<":
                merged += data if isinstance(data, list) else [data]
                if not all(isinstance(other, Table) for other in merged):
                    raise self.refusal(event, "<< takes a mapping or a list of mappings.")
            elif name in table:
                first = table.places[name].line
                self.problems.append(
                    SuiteProblem(place, f'repeated key "{name}", first written on line {first}.')
                )
            elif data is not None or getattr(written, "value", None) != "":
                table[name], table.places[name] = data, place
            elif name in _NEED_NO_SETTINGS or key.endswith("engines"):
                table[name], table.places[name] = Table(), place
            elif malformed := _MALFORMED_ENTRY.match(name):
                # Only the start is quoted, since the rest may be a secret under `env`.
                message = (
                    f'the entry that starts with "{malformed[0]}" has no value. '
                    "Write `key: value` with a colon and a space, and numbers without a comma."
                )
                self.problems.append(SuiteProblem(place._replace(key=key), message))
            else:
                table[name], table.places[name] = None, place
        for other in merged:
            for name in other:
                if name not in table:
                    table[name], table.places[name] = other[name], other.places[name]
        return table

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        if self.size > limits.SUITE_VALUES:
            raise self.refusal(event, f"over the limit of {limits.SUITE_VALUES:,} values, aliases expanded.")
        if depth > self.deepest:
            self.deepest = depth
            if depth > limits.NESTING:
                raise self.refusal(event, f"nested deeper than the limit of {limits.NESTING} levels.")

    def refusal(self, event: Any, message: str) -> SuiteError:
        return SuiteError(
            [*self.problems, SuiteProblem(Place(self.file, event.start_mark.line + 1), message)]
        )
