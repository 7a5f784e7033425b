"""Run subgraphs of one model on any engine, with the captured values of its tensors as their inputs."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from parity_run.engines import BASELINE
from parity_run.errors import UnusableError
from parity_run.evaluate.capture import capture_tensors, list_capturable
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.graph.signature import Dim, Port
from parity_run.graph.subgraph import build_subgraph_model, list_missing_values, list_subgraph_inputs
from parity_run.sessions.cache import SessionCache
from parity_run.sessions.connection import Connection
from parity_run.sessions.faults import EngineError
from parity_run.sessions.host import Host
from parity_run.sessions.hosted import HostedSession
from parity_run.sessions.model_files import Edit, ModelFile, saved
from parity_run.sessions.prepare import Pins
from parity_run.sessions.pulses import whole_run_like
from parity_run.spec import Engine
from parity_run.tensors import Tensors

RUN_ERRORS = (EngineError, UnusableError)
"""The exceptions that loading or running a subgraph can raise."""


class _SubgraphFile(NamedTuple):
    key: object
    file: ModelFile


class _LastRun(NamedTuple):
    key: object
    outputs: Tensors


class SubgraphRunner:
    """Runs subgraphs of one model. Each engine keeps its most recent subgraph loaded."""

    def __init__(self, host: Host, file: ModelFile, model: Any) -> None:
        self._host = host
        self.graph_index = GraphIndex(model)
        self.directory = os.path.dirname(file.path if file.signature.external_files else host.new_path())
        """The directory for subgraph files, which is that of the model's external data if it has any."""
        self.values: Tensors = {}
        self._inferred: dict[str, Port] = {}
        self._dims: dict[str, Sequence[Dim]] = {}
        self._shapes_hash = 0
        self._capture_count = 0
        self._sessions = SessionCache()
        self._files: dict[str, _SubgraphFile] = {}
        self._last_runs: dict[str, _LastRun] = {}

    def capture(
        self, inputs: Tensors, connections: Sequence[Connection], stream_dimension: str | None = None
    ) -> str:
        """Capture every tensor with the first of `connections` that runs the graph, and return its label.

        If none runs the full graph, the first runs the longest prefix that it can. `stream_dimension` is the
        name of the pulsed dimension.
        """
        self.values = dict(inputs)
        self._capture_count += 1
        self._hash_shapes()
        source = next(
            (
                connection
                for connection in connections
                if self._capture_prefix(connection, len(self.graph_index.nodes))
            ),
            None,
        )
        if not source:
            source = connections[0]
            self._capture_longest_prefix(source)
        self._hash_shapes()
        self._dims |= _infer_symbolic_shapes(
            self.graph_index.model.graph, self.values, self._inferred, stream_dimension
        )
        return source.label

    def _hash_shapes(self) -> None:
        self._shapes_hash = hash(tuple(array.shape for array in self.values.values()))

    def _capture_longest_prefix(self, connection: Connection) -> None:
        low, high = 0, len(self.graph_index.nodes)
        while low + 1 < high:
            middle = (low + high) // 2
            if self._capture_prefix(connection, middle):
                low = middle
            else:
                high = middle

    def _capture_prefix(self, connection: Connection, node_count: int) -> bool:
        """Capture the outputs of the first `node_count` nodes. Return False if the engine fails."""
        nodes = tuple(range(node_count))
        subgraph = Subgraph(nodes, tuple(self.graph_index.list_outputs(nodes)), symbolic=True)
        try:
            if connection.engine.use == BASELINE:  # it infers shapes, and fails on unusual dtypes
                self._inferred = self.load(connection, subgraph).facts()
                subgraph = subgraph._replace(outputs=list_capturable(self._inferred))
            session = self.load(connection, subgraph)
            self.values |= capture_tensors(session, subgraph.outputs, self.get_inputs(subgraph))
        except RUN_ERRORS:
            return False
        return True

    def can_build(self, subgraph: Subgraph) -> bool:
        return bool(subgraph.nodes) and not list_missing_values(self.graph_index, subgraph, self.values)

    def has_known_dims(self, name: str) -> bool:
        """Return True if the symbolic dimensions of the tensor `name` were inferred, not guessed."""
        shape = self._inferred[name].shape if name in self._inferred else None
        return shape is not None and list(shape) == list(self._dims.get(name, ()))

    def is_streaming(self, name: str, symbol: str) -> bool:
        return symbol in self._dims.get(name, ())

    def build_model(self, subgraph: Subgraph, values: Tensors | None = None) -> Any:
        values = self.values | (values or {})
        if missing := list_missing_values(self.graph_index, subgraph, values):
            raise UnusableError(f'the value of "{missing[0]}" is not known')
        return build_subgraph_model(self.graph_index, subgraph, values, self._dims)

    def get_inputs(self, subgraph: Subgraph, values: Tensors | None = None) -> Tensors:
        known = self.values | (values or {})
        return {name: known[name] for name in list_subgraph_inputs(self.graph_index, subgraph)}

    def get_pins(self, engine: Engine, subgraph: Subgraph, values: Tensors | None = None) -> Pins:
        return _compute_pins(engine, self.get_inputs(subgraph, values), self._dims)

    def load(
        self,
        connection: Connection,
        subgraph: Subgraph,
        values: Tensors | None = None,
        edit: Edit | None = None,
    ) -> HostedSession:
        """Load `subgraph` on `connection`, or raise one of RUN_ERRORS. `values` override captured ones."""
        replaced = (values or {}).items()
        shapes = [(name, array.shape, array.dtype) for name, array in replaced]
        constants = [
            array.tobytes()
            for name, array in replaced
            if self.graph_index.producer_indices.get(name) in self.graph_index.static_nodes
        ]
        key = subgraph, edit, self._shapes_hash, shapes, constants

        def create_session() -> HostedSession:
            self._release_file(connection.label)
            shared = next((entry.file for entry in self._files.values() if entry.key == key), None)
            file = shared or self._write_model(subgraph, values, edit)
            self._files[connection.label] = _SubgraphFile(key, file)
            return HostedSession(
                connection, file, self.get_pins(connection.engine, subgraph, values), confirm=False
            )

        return self._sessions.get(connection.label, (connection, key), create_session)

    def run(
        self,
        connection: Connection,
        subgraph: Subgraph,
        values: Tensors | None = None,
        edit: Edit | None = None,
    ) -> Tensors:
        outputs = self.load(connection, subgraph, values, edit).run(self.get_inputs(subgraph, values))
        return dict(zip(subgraph.outputs, outputs.values(), strict=False))

    def run_pair(self, first: Connection, second: Connection, subgraph: Subgraph) -> tuple[Tensors, Tensors]:
        """Return the outputs of `subgraph` on two engines, aligned for comparison if one is pulsed."""
        if first.engine.pulse:
            return self._run_pulsed_and_unpulsed(first, second, subgraph)
        if second.engine.pulse:
            pulsed, unpulsed = self._run_pulsed_and_unpulsed(second, first, subgraph)
            return unpulsed, pulsed
        return self._run_cached(first, subgraph), self._run_cached(second, subgraph)

    def _run_cached(self, connection: Connection, subgraph: Subgraph) -> Tensors:
        key = connection, subgraph, self._capture_count
        last = self._last_runs.get(connection.label)
        if not last or last.key != key:
            last = self._last_runs[connection.label] = _LastRun(key, self.run(connection, subgraph))
        return last.outputs

    def _run_pulsed_and_unpulsed(
        self, pulsed: Connection, unpulsed: Connection, subgraph: Subgraph
    ) -> tuple[Tensors, Tensors]:
        """Return the outputs of `subgraph` on a pulsed engine, and the matching ones of an unpulsed engine.

        One file is run at two signal lengths, so the file itself must name the streaming dimension.
        """
        file, sessions = self._write_model(subgraph), SessionCache()
        dims = {port.name: port.shape or () for port in file.signature.inputs}

        def get_session(connection: Connection, inputs: Tensors) -> HostedSession:
            pins = _compute_pins(connection.engine, inputs, dims)
            return sessions.get(connection.label, pins, partial(HostedSession, connection, file, pins))

        def run_unpulsed(inputs: Tensors) -> Tensors:
            return get_session(unpulsed, inputs).run(inputs)

        try:
            signal = self.get_inputs(subgraph)
            unpulsed_outputs = run_unpulsed(signal)
            streaming = get_session(pulsed, signal)
            streamed = streaming.run(signal)
            return streamed, whole_run_like(streaming, signal, unpulsed_outputs, run_unpulsed)
        finally:
            sessions.close()
            _remove_file(file)

    def _write_model(
        self, subgraph: Subgraph, values: Tensors | None = None, edit: Edit | None = None
    ) -> ModelFile:
        model = self.build_model(subgraph, values)
        if edit:
            edit(model)
        return saved(model, os.path.join(self.directory, f"piece-{next(self._host.numbers)}.onnx"))

    def _release_file(self, label: str) -> None:
        released = self._files.pop(label, None)
        if released and all(entry.file is not released.file for entry in self._files.values()):
            _remove_file(released.file)

    def close(self) -> None:
        self._sessions.close()
        for label in list(self._files):
            self._release_file(label)


def _compute_pins(engine: Engine, inputs: Tensors, dims: Mapping[str, Sequence[Dim]]) -> Pins:
    """Return the shapes of `inputs` if `engine` is pinned. A streaming dimension keeps its name."""
    if not engine.is_pinned:
        return {}
    pins: dict[str, list[int | str]] = {name: list(array.shape) for name, array in inputs.items()}
    if pulse := engine.pulse:
        for name, shape in pins.items():
            for axis, dim in enumerate(dims[name]):
                if dim == pulse.symbol:
                    shape[axis] = pulse.symbol
    return pins


def _remove_file(file: ModelFile) -> None:
    with suppress(OSError):
        os.remove(file.path)


def _infer_symbolic_shapes(
    graph: Any, values: Tensors, inferred: Mapping[str, Port], stream_dimension: str | None
) -> dict[str, Sequence[Dim]]:
    """Return the shape, with named dimensions, that each tensor has as an input of a symbolic subgraph.

    A dimension that shape inference cannot determine gets the name of an input dimension of the same size.
    """
    known = {name: port.shape or () for name, port in inferred.items()}
    for port in graph.input:
        known[port.name] = tuple(dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim)
    sizes = {
        dim: size
        for name in (port.name for port in graph.input if port.name in values)
        for dim, size in zip(known[name], values[name].shape, strict=False)
        if isinstance(dim, str)
    }
    declared_names = {
        dim.dim_param for value_info in graph.value_info for dim in value_info.type.tensor_type.shape.dim
    }
    names_by_size = {size: name for name, size in reversed(sizes.items())}

    def resolve_dimension(dim: Dim, size: int) -> Dim:
        if isinstance(dim, int):
            return size
        if stream_dimension:
            return stream_dimension if dim == stream_dimension or (dim not in sizes and size > 1) else size
        return dim if dim in sizes or dim in declared_names else names_by_size.get(size, size)

    shapes: dict[str, Sequence[Dim]] = {}
    for name, array in values.items():
        dims = known.get(name, ())
        shapes[name] = list(
            map(resolve_dimension, dims if len(dims) == array.ndim else array.shape, array.shape, strict=True)
        )
    return shapes
