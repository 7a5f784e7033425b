"""The sizes that a model's inputs leave open, and whether it runs at others. Diagnosis and `init` ask."""

from collections.abc import Callable, Iterable, Mapping

from parity_run.graph.signature import Port
from parity_run.tensors import Tensors

Sizes = Mapping[str, int]


class OpenAxes:
    def __init__(self, ports: Iterable[Port], inputs: Tensors) -> None:
        self.inputs = inputs
        self._names: dict[tuple[str, int], str] = {}
        """The name of each open axis of an input."""
        for port in ports:
            for axis, dim in enumerate((port.shape or ())[: inputs[port.name].ndim]):
                if not isinstance(dim, int) and inputs[port.name].size:
                    self._names[port.name, axis] = dim or f"{port.name}[{axis}]"
        self.sizes = {dim: inputs[name].shape[axis] for (name, axis), dim in self._names.items()}

    def resized(self, inputs: Tensors, sizes: Sizes) -> Tensors:
        resized = dict(inputs)
        for (name, axis), dim in self._names.items():
            if dim in sizes:
                resized[name] = resized[name].take(range(sizes[dim]), axis, mode="wrap")
        return resized

    def frozen(self, runs: Callable[[Tensors], bool]) -> str | None:
        """A dimension at whose size the model runs, and neither above nor below.

        Sizes that depend on each other, as a cache and its mask do, still run when all are doubled.
        Those that must be equal, as one batch under two names, still run when they change together.
        """

        def runs_at(sizes: Sizes) -> bool:
            return runs(self.resized(self.inputs, sizes))

        doubled = {dim: 2 * size for dim, size in self.sizes.items()}
        if not doubled or runs_at(doubled) or not runs_at({}):
            return None
        for dim, size in self.sizes.items():
            equal = tuple(other for other in self.sizes if self.sizes[other] == size)
            changes = (
                dict.fromkeys(group, other)
                for group in dict.fromkeys([(dim,), equal])
                for other in sorted({2 * size, size + 1, size // 2} - {0})
            )
            if not any(map(runs_at, changes)):
                return dim
        return None
