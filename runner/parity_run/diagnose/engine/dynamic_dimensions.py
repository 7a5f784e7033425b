"""Check whether a model runs at other sizes of its dynamic dimensions, by running it on the baseline."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Finding, ModelDefect
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.evaluate.open_axes import OpenAxes, Sizes
from parity_run.graph.index import Subgraph
from parity_run.graph.subgraph import read_shape_values
from parity_run.sessions.hosted import HostedSession
from parity_run.tensors import Tensors

_MAX_GUESSES = 12
_MAX_GUESSED_SIZE = 4096


class FrozenDimension(NamedTuple):
    """A dimension that the file declares as dynamic, but that runs at one size only."""

    defect: Finding[ModelDefect]
    node: int
    """The index of the first node that fails at another size."""


class DimensionChecker:
    def __init__(self, case: FailingCase, runner: SubgraphRunner) -> None:
        """Take the input sizes from `runner`, which must have captured the full graph."""
        self._case, self._runner = case, runner
        ports = case.file.signature.inputs
        self._axes = OpenAxes(ports, {port.name: runner.values[port.name] for port in ports})
        self._sizes = self._axes.sizes

    def find_unsupported_sizes(self, subgraph: Subgraph) -> Finding[ModelDefect] | None:
        """Return a defect if the baseline's failure in `subgraph` disappears at other input sizes."""
        for sizes in self._guess_sizes(subgraph):
            resized = self._axes.resized(self._axes.inputs, sizes)
            # The same values must fail at the original sizes. Otherwise a value caused the failure.
            if self._can_run(resized) and not self._can_run(self._axes.resized(resized, self._sizes)):
                fails_at = {dim: self._sizes[dim] for dim in sizes}
                return Finding(ModelDefect.UNSUPPORTED_SIZES, runs_at=sizes, fails_at=fails_at)
        return None

    def find_frozen_dimension(self) -> FrozenDimension | None:
        dim = self._axes.frozen(self._can_run)
        if not dim:
            return None
        runs_at, fails_at = {dim: self._sizes[dim]}, {dim: 2 * self._sizes[dim]}
        node = self._find_failing_node(fails_at)
        defect = Finding(ModelDefect.UNSUPPORTED_SIZES, runs_at=runs_at, fails_at=fails_at)
        return None if node is None else FrozenDimension(defect, node)

    def _find_failing_node(self, sizes: Sizes) -> int | None:
        """Return the index of the first node that the baseline cannot run at `sizes`."""
        resized_runner = self._case.create_runner()
        resized_runner.capture(self._axes.resized(self._axes.inputs, sizes), [self._case.baseline])
        missing = self._runner.values.keys() - resized_runner.values.keys()
        return next(
            (
                index
                for index, names in enumerate(resized_runner.graph_index.node_outputs)
                if not missing.isdisjoint(names)
            ),
            None,
        )

    def _guess_sizes(self, subgraph: Subgraph) -> Iterator[Sizes]:
        """Yield sizes to try. Tracing stores the size that it saw in the constants of the failing nodes."""
        graph_index, values = self._runner.graph_index, self._runner.values
        constants = [1]
        for name in graph_index.list_inputs(subgraph.nodes):
            if name in graph_index.initializers:
                constants += read_shape_values(graph_index.initializers[name])
                constants += graph_index.initializers[name].dims
            elif graph_index.producer_indices.get(name) in graph_index.static_nodes and name in values:
                is_shape = values[name].dtype == np.int64 and values[name].size <= _MAX_GUESSES
                constants += values[name].ravel().tolist() if is_shape else values[name].shape
        guesses = [size for size in dict.fromkeys(constants) if 0 < size <= _MAX_GUESSED_SIZE][:_MAX_GUESSES]
        for guess in guesses:
            yield from ({dim: guess} for dim, size in self._sizes.items() if size != guess)
        for guess in guesses if len(self._sizes) > 1 else ():
            first, *others = self._sizes
            yield {first: 1} | dict.fromkeys(others, guess)

    def _can_run(self, inputs: Tensors) -> bool:
        try:
            return self._session is not None and self._session.run(inputs) is not None
        except RUN_ERRORS:
            return False

    @cached_property
    def _session(self) -> HostedSession | None:
        try:
            return self._case.load_full_model(self._case.baseline)
        except RUN_ERRORS:
            return None
