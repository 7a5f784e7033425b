"""A model that one engine has loaded, in whichever process, with its tensors under the suite's names."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from parity_run.engines.protocol import Checkpoint, LoadRequest
from parity_run.errors import UnusableError
from parity_run.graph.signature import Port
from parity_run.sessions import requests
from parity_run.sessions.connection import Connection
from parity_run.sessions.faults import EngineError
from parity_run.sessions.model_files import ModelFile, discard, edited
from parity_run.sessions.names import NameMap
from parity_run.sessions.prepare import Pins, prepared
from parity_run.sessions.requests import LoadResult, Request
from parity_run.sessions.transports.base import Response
from parity_run.tensors import Array, Tensors, native


class HostedSession:
    """Making one, and every method, raises EngineError when the engine fails."""

    def __init__(
        self, connection: Connection, file: ModelFile, pins: Pins | None = None, confirm: bool = True
    ) -> None:
        """`pins` are needed where the engine's `prepare` has `pin`.

        With `confirm`, a crash counts only once it happens in a process that no other model has touched.
        """
        self.connection = connection
        self.given_file = file
        self.load_seconds = 0.0
        self.run_seconds = 0.0
        self.streamed_axes: dict[str, int] = {}
        self.streamed_length = 0
        """Of a pulsed engine's last run: how much it was fed along those axes, zeros included."""
        self._transport = connection.transport
        self._confirm = confirm
        self._names = NameMap(connection.engine.names)
        self._pins = self._names.for_file(pins or {})
        self._file, self.preparation = prepared(connection, file, self._pins)
        self._copies = [(self._file.path, file)] if self.preparation.edited else []
        """The files that were made for this session alone, each with the one that it was made from."""
        self._outputs = [self._names.in_suite(port.name) for port in self._file.signature.outputs]
        self._unsigned: tuple[int, ...] = ()
        """The outputs that leave the engine as uint64, and are int64 in the model."""
        self._handle = next(connection.host.numbers)
        self._generation: int | None = None
        try:
            self._ensure_loaded()
        except EngineError:
            self._discard_copies()
            raise

    def run(self, inputs: Tensors, key: object = None) -> Tensors:
        """Return the outputs for `inputs`. `key` distinguishes this run from the model's other runs."""
        fed = {port.name: self._input(port, inputs) for port in self._file.signature.inputs}
        if pulse := self.connection.engine.pulse:
            plan = self._call(Request(requests.plan_stream, self._handle, fed), "run", key).value
            response = self._call(Request(requests.run_stream, self._handle, fed, plan), "run", key)
            self.streamed_axes = self._names.for_suite(plan.axes)
            self.streamed_length = plan.pulses * pulse.size
        else:
            response = self._call(Request(requests.run_model, self._handle, fed), "run", key)
        outputs, self.run_seconds = response.value, response.seconds
        for position in self._unsigned:
            outputs[position] = outputs[position].view(np.int64)
        surplus = {f"#{position}": outputs[position] for position in range(len(self._outputs), len(outputs))}
        return self._named(outputs) | surplus

    def checkpoints(self, inputs: Tensors) -> list[Checkpoint]:
        fed = {port.name: self._input(port, inputs) for port in self._file.signature.inputs}
        return self._call(Request(requests.record_checkpoints, self._handle, fed), "run").value

    def facts(self) -> dict[str, Port]:
        facts = self._call(Request(requests.infer_facts, self._handle), "facts").value
        for position in self._unsigned:
            facts[position] = facts[position]._replace(dtype="int64")
        return self._named(facts)

    def operators(self) -> dict[str, int]:
        return self._call(Request(requests.count_operators, self._handle), "facts").value

    def close(self) -> None:
        if self._is_loaded:
            with suppress(EngineError):
                self._send(Request(requests.unload_model, self._handle), "unload")
        self._discard_copies()

    def _discard_copies(self) -> None:
        while self._copies:
            discard(*self._copies.pop())

    @property
    def _is_loaded(self) -> bool:
        return self._generation == self._transport.generation

    def _named[T](self, values: list[T]) -> dict[str, T]:
        return {name: value for name, value in zip(self._outputs, values, strict=False) if name is not None}

    def _input(self, port: Port, inputs: Tensors) -> Array:
        name, label = self._names.in_suite(port.name), self.connection.label
        if name is None or name not in inputs:
            raise UnusableError(
                f'the file of {label} has an input "{port.name}" that none of the model\'s feeds: '
                f"{', '.join(inputs)}. Map them under the engine's `names`"
            )
        array = native(inputs[name])
        pinned = self._pins.get(port.name, array.shape)
        if array.shape != tuple(pinned) and not any(isinstance(size, str) for size in pinned):
            raise UnusableError(
                f'{label} pins "{name}" to {list(pinned)}, but it grows to {list(array.shape)}. '
                "A pinned shape cannot change from step to step: remove pin"
            )
        return array.astype(np.float16) if port.dtype == "float16" and array.dtype == np.float32 else array

    def _call[T](self, request: Request[T], stage: str, key: object = None) -> Response[T]:
        """Send `request` for the loaded model, after reloading it if its process has been replaced."""
        self._ensure_loaded()
        may_retry = self._may_retry_crash(pending_load_count=0)
        try:
            return self._send(request, stage, key)
        except EngineError as error:
            # An engine can report a lack of memory and keep running. A retry would then never end.
            if not (may_retry and _ended_the_process(error)) or self._is_loaded:
                raise
        return self._call(request, stage, key)

    def _send[T](self, request: Request[T], stage: str, key: object = None) -> Response[T]:
        options = self.connection.create_call_options(stage, key)
        try:
            return self._transport.call(request, options)
        except EngineError as error:
            paths = self.given_file.path, self._file.path
            raise EngineError(self.connection.redact_fault(error.fault, paths)) from None

    def _ensure_loaded(self) -> None:
        if self._is_loaded:
            return
        may_retry = self._may_retry_crash(pending_load_count=1)
        try:
            self._load()
        except EngineError as error:
            if not (may_retry and _ended_the_process(error)):
                raise
            self._load()

    def _may_retry_crash(self, pending_load_count: int) -> bool:
        """Return True if the subprocess has loaded another model, which could be the cause of a crash."""
        return self._confirm and self._transport.load_count + pending_load_count > 1

    def _load(self) -> None:
        self.connection.details = {}
        response = self._send_load()
        self.load_seconds = response.seconds
        if response.value.indices_to_cast:
            from parity_run.graph.edits import cast_outputs_to_unsigned

            self._unsigned = response.value.indices_to_cast
            cast = partial(cast_outputs_to_unsigned, indices=self._unsigned)
            uncast, self._file = self._file, edited(self.connection.host, self._file, cast)
            self._copies.append((self._file.path, uncast))
            response = self._send_load()
        self.connection.details = response.value.details
        self._generation = self._transport.generation

    def _send_load(self) -> Response[LoadResult]:
        file, inputs = self._file, self._file.signature.inputs
        if self._pins:
            inputs = tuple(
                port._replace(shape=tuple(self._pins.get(port.name, port.shape or ()))) for port in inputs
            )
        options, scratch = self.connection.engine.options, self.connection.host.new_path()
        request: LoadRequest[Any] = LoadRequest(
            file.path, options, inputs, file.signature.outputs, self.preparation.own_steps, scratch, file.onnx
        )
        return self._send(Request(requests.load_model, self._handle, request), "load", self._pins)


def _ended_the_process(error: EngineError) -> bool:
    return error.fault.kind in ("crash", "memory")
