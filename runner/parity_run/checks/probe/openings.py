"""What a suite leaves open. A written range, shape or file is the user's word, and a guess is not."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

from parity_run.evaluate.open_job import OpenJob
from parity_run.graph.analysis.dimensions import DynamicDim
from parity_run.graph.analysis.names import has_word
from parity_run.graph.analysis.state import find_states
from parity_run.graph.operators import count_operators
from parity_run.graph.signature import HeaderError, Port
from parity_run.inputs.feed import Feed
from parity_run.inputs.names import input_specs
from parity_run.spec import Input

if TYPE_CHECKING:  # it needs protobuf, which most small models never do
    from parity_run.graph.index import GraphIndex

_UNWRITTEN = Input()


class Openings:
    def __init__(self, open_job: OpenJob, feed: Feed) -> None:
        """`feed` holds the usual inputs."""
        self.job, self.signature, self.feed = open_job.job, open_job.signature, feed
        written = input_specs(self.job.model, self.signature, self.job.origin)
        self.specs = {port.name: _UNWRITTEN for port in self.signature.inputs}
        self.specs |= {name: one.spec for name, one in written.items()}
        self.values = [port for port in self.signature.inputs if self._has_open_values(port)]
        """The inputs whose values may vary."""
        self.masks = [port for port in self.values if has_word(port.name, "masks?")]
        self.noise = [port for port in self.values if port not in self.masks and self._is_noise(port)]
        """Of those, the ones that hold no particular number, such as a rate or a factor."""
        # State keeps to its own small range, even where the suite does not carry it.
        states = {state.input for state in find_states(self.signature)}
        self.floats = [port for port in self.noise if port.dtype.startswith("float") and port not in states]
        self.axes = self._open_axes()
        """For each dimension that may vary: the inputs and axes that have it."""

    @cached_property
    def _operators(self) -> dict[str, int]:
        try:
            return count_operators(self.job.model.path)
        except HeaderError:
            return {}

    def has_any(self, operators: frozenset[str]) -> bool:
        """Quicker than reading the graph."""
        return not operators.isdisjoint(self._operators)

    @cached_property
    def graph(self) -> GraphIndex:
        from parity_run.graph.index import GraphIndex

        return GraphIndex.read_inlined(self.job.model.path)

    def elements(self, port: Port) -> int:
        return math.prod(self.feed.shapes[port.name])

    @property
    def has_real_data(self) -> bool:
        """Whether a file feeds the model, or every value is spelled out."""
        specs = self.specs.values()
        if self.feed.stored or self.feed.preprocessed or any(spec.file for spec in specs):
            return True
        return all(spec.value is not None for spec in specs)

    def _has_open_values(self, port: Port) -> bool:
        spec = self.specs[port.name]
        if port.name in self.feed.carries or port.name in self.feed.preprocessed:
            return False
        if spec.first or spec.file or not _is_numeric(port):
            return False
        return self.job.guessed or not (spec.generators or port.name in self.feed.stored)

    def _is_noise(self, port: Port) -> bool:
        return set(self.specs[port.name].generators) <= {"uniform", "integers"}

    def _open_axes(self) -> dict[DynamicDim, list[tuple[Port, int]]]:
        axes: dict[DynamicDim, list[tuple[Port, int]]] = {}
        fixed: set[object] = {
            name for name, size in self.feed.point.dims if not (self.job.guessed and isinstance(size, int))
        }
        for port in self.signature.inputs:
            spec = self.specs[port.name]
            is_given = port.name in self.feed.stored or port.name in self.feed.preprocessed
            if is_given or spec.file or spec.value is not None or (spec.first and spec.first.shape):
                fixed.update(port.shape or (), spec.shape or ())
                continue
            for axis, declared in enumerate(port.shape or ()):
                written = declared if spec.shape is None else spec.shape[axis]
                if written != declared:
                    fixed.add(declared)
                if isinstance(declared, int):
                    continue
                if isinstance(written, str) and (written == declared or written.isidentifier()):
                    axes.setdefault(written, []).append((port, axis))
                elif written is None or (self.job.guessed and isinstance(written, int)):
                    axes.setdefault((port.name, axis), []).append((port, axis))
        return {dim: places for dim, places in axes.items() if dim not in fixed and dim != "step"}


def _is_numeric(port: Port) -> bool:
    return port.dtype == "bool" or port.dtype.startswith(("float", "int", "uint"))
