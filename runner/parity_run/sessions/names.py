"""The suite's names for a model's inputs and outputs, and those in one engine's own file."""

from collections.abc import Mapping


class NameMap:
    def __init__(self, names: Mapping[str, str]) -> None:
        """`names` are an engine's key of that name."""
        self._in_file = names
        self._in_suite = {theirs: ours for ours, theirs in names.items()}

    def in_file(self, name: str) -> str:
        return self._in_file.get(name, name)

    def in_suite(self, name: str) -> str | None:
        """None where the suite's tensor of this name is another of the file's."""
        if name in self._in_suite:
            return self._in_suite[name]
        return None if name in self._in_file else name

    def for_file[T](self, values: Mapping[str, T]) -> dict[str, T]:
        return {self.in_file(name): value for name, value in values.items()}

    def for_suite[T](self, values: Mapping[str, T]) -> dict[str, T]:
        named = ((self.in_suite(name), value) for name, value in values.items())
        return {name: value for name, value in named if name is not None}
