"""What the names in a shape stand for."""

import re
from collections.abc import Callable, Iterable, Sequence

from parity_run import limits
from parity_run.errors import UnusableError
from parity_run.graph.signature import Dim, Signature
from parity_run.inputs.names import input_specs
from parity_run.jobs import Job
from parity_run.spec import Input

_TERM = re.compile(r"\s*([+-])\s*")


class Sizes:
    """A name is looked up in `dims`, then among those that an input's shape fixes, then read as a sum."""

    def __init__(self, dims: Iterable[tuple[str, int | str]], place: str) -> None:
        self.dims, self._place = dict(dims), place
        self.used: set[str] = set()
        """The names under `dims` that some size has depended on."""
        self.unreadable = ""
        """To append to the message about a size that is unset."""
        self._bound: dict[str, int | str] = {}

    def bind(self, names: Sequence[Dim] | None, sizes: Sequence[Dim]) -> None:
        """Learn from a shape what the names in the same places stand for."""
        for name, size in zip(names or (), sizes, strict=False):
            if not isinstance(name, str) or size is None or size == name:
                continue
            if self.dims.get(name) == size:
                self.used.add(name)
            elif not isinstance(size, str) or name not in _TERM.split(size):
                self._bound.setdefault(name, size)

    def of(self, size: Dim, step: int = 0) -> int | None:
        """None where nothing gives it a value."""
        known: dict[str, int | None] = {}  # or sums of sums would take exponential time

        def value_of(term: Dim, depth: int) -> int | None:
            if not isinstance(term, str):
                return term
            if term not in known:
                known[term] = self._worked_out(term, step, depth, value_of)
            return known[term]

        return value_of(size, 0)

    def _worked_out(
        self, size: str, step: int, depth: int, value_of: Callable[[Dim, int], int | None]
    ) -> int | None:
        if depth > limits.NESTING:
            raise UnusableError(f'{self._place}: the size of "{size}" depends on itself')
        if size in self.dims:
            self.used.add(size)
            if (value := value_of(self.dims[size], depth + 1)) is None:
                problem = "which is not a number, `step`, a dimension that has a size, or a sum of those"
                self.unreadable = f' `dims` sets {size} to "{self.dims[size]}", {problem}.'
            return value
        if size in self._bound:
            return value_of(self._bound[size], depth + 1)
        if size == "step":
            return step
        if size.isascii() and size.isdigit():
            return int(size[:30])
        first, *rest = _TERM.split(size.strip())
        total = value_of(first, depth + 1) if rest else None
        for sign, term in zip(rest[::2], rest[1::2], strict=True):
            if total is None or (value := value_of(term, depth + 1)) is None:
                return None
            total += value if sign == "+" else -value
        return total


def use_written_sizes(sizes: Sizes, job: Job, signature: Signature) -> None:
    """Work out each size that the model's inputs or the suite name, so that `sizes.used` is complete."""
    specs = input_specs(job.model, signature, job.origin)
    named: list[object] = [size for rule in job.model.outputs.values() for size in rule.shape or ()]
    for port in signature.inputs:
        spec = specs[port.name].spec if port.name in specs else Input()
        sizes.bind(port.shape, spec.shape or ())
        if spec.shape is None:
            named += port.shape or ()
        for part in spec.parts:
            named += (*(part.shape or ()), part.fill)
    for size in named:
        if isinstance(size, str):
            sizes.of(size)
