"""The transport to an engine that runs in a driver. A crash of the driver is only an exception."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from parity_run.engines.driver import DriverRuntime
from parity_run.engines.protocol import (
    LoadRequest,
    Runtime,
    Session,
    Stage,
    UnavailableError,
    UnsupportedError,
)
from parity_run.graph.signature import read_signature
from parity_run.process.child import Death
from parity_run.results import Fault
from parity_run.sessions.driver.client import Client, DriverFailedError, RefusalError
from parity_run.sessions.external_data import locate_external_data
from parity_run.sessions.faults import EngineError, classify_error, fault_of_death
from parity_run.sessions.requests import Context, Request
from parity_run.sessions.transports.base import CallOptions, Response, Transport
from parity_run.tensors import Array, Tensors

_QUICK_FAILURE_SECONDS = 10


class Launch(NamedTuple):
    """What an engine's `launcher`, `env` and `version` mean for its driver."""

    launcher: tuple[str, ...]
    env: tuple[tuple[str, str | None], ...]
    installed: str | None
    """The folder that the runtime's `install` has filled."""


class DriverTransport(Transport, Runtime[Any]):
    """Acts as the handlers' runtime too. The driver serves many models, and restarts after a failure."""

    def __init__(self, runtime: DriverRuntime[Any], options: Any, launch: Launch, scratch: str) -> None:
        self._runtime, self._options, self._launch, self._scratch = runtime, options, launch, scratch
        self._client: Client | None = None
        self._sessions: dict[int, Session] = {}
        self._loaded: _DriverSession | None = None
        self._release = ""
        self._cannot_start = ""
        self._seconds = 0.0
        self._transfer_seconds = 0.0
        """The part of the current call's time that the engine did not spend."""
        self.is_started = False

    def send[T](self, request: Request[T], options: CallOptions) -> Response[T]:
        self._seconds, self._transfer_seconds = options.timeout, 0.0
        label, stage = options.label, options.stage
        context = Context(self, self._sessions, lambda stage: None)
        try:
            started = time.perf_counter()
            value = request.handler(context, *request.args, **request.kwargs)
            return Response(value, time.perf_counter() - started - self._transfer_seconds)
        except RefusalError as error:
            fault = classify_error(label, stage, str(error))
        except UnsupportedError as error:
            fault = Fault(label, "refused", stage, detail=str(error))
        except UnavailableError as error:
            fault = Fault(label, "unavailable", "start", detail=str(error))
        except DriverFailedError as error:
            self._forget()
            fault = _fault_of(error, label, stage)
        raise EngineError(fault)

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._forget()

    def release(self) -> str:
        if self._cannot_start:
            raise UnavailableError(self._cannot_start)
        began = time.monotonic()
        try:
            if not self._client:
                self._start()
        except (UnavailableError, RefusalError) as error:
            reason = f"{error}\n{self._runtime.start_advice(self._options)}".strip()
            # One that has started before may do so again, but no long wait is made twice.
            if not self._release or time.monotonic() - began > _QUICK_FAILURE_SECONDS:
                self._cannot_start = reason
            raise UnavailableError(reason) from None
        return self._release

    def open(self, request: LoadRequest[Any], stage: Stage) -> Session:
        session = _DriverSession(self, request)
        self._load(session)
        return session

    def run(self, session: _DriverSession, inputs: Tensors) -> list[Array]:
        """A driver holds one model at a time."""
        started = time.perf_counter()
        if self._loaded is not session:
            self._load(session)
        loaded = time.perf_counter()
        outputs, own_seconds = self._timed_client.run(inputs)
        ended = time.perf_counter()
        self._transfer_seconds += ended - started - (ended - loaded if own_seconds is None else own_seconds)
        return outputs

    @property
    def _timed_client(self) -> Client:
        assert self._client
        self._client.seconds = self._seconds
        return self._client

    def _start(self) -> None:
        command = self._runtime.command(self._options, self._launch.installed)
        command = command._replace(words=(*self._launch.launcher, *command.words))
        client = Client(command, dict(self._launch.env), self._scratch, self._seconds)
        try:
            self._release = client.hello()
        except DriverFailedError as error:
            raise UnavailableError(f"{' '.join(command.words)} did not start: {error}") from None
        except UnavailableError, RefusalError:
            client.close()
            raise
        self._client, self.is_started = client, True

    def _load(self, session: _DriverSession) -> None:
        request, self._loaded = session.request, None
        options = self._runtime.load_options(request.options)
        self.load_count += 1
        session.told = self._timed_client.load(_files(request), request.inputs, request.outputs, options)
        self._loaded = session

    def _forget(self) -> None:
        self._client = self._loaded = None
        self._sessions.clear()
        self.generation += 1
        self.is_started = False
        self.load_count = 0


class _DriverSession(Session):
    def __init__(self, driver: DriverTransport, request: LoadRequest[Any]) -> None:
        self._driver, self.request = driver, request
        self.told: dict[str, str] = {}

    def run(self, inputs: Tensors) -> list[Array]:
        return self._driver.run(self, inputs)

    def details(self) -> Mapping[str, object]:
        return self.told


def _files(request: LoadRequest[Any]) -> dict[str, str]:
    """Name to path, the model first. Raises UnusableError for weights outside the model's folder."""
    if not os.path.isfile(request.path):
        raise UnavailableError(f"a driver is sent files, and {request.path} is none. Pack it into an archive")
    files = {os.path.basename(request.path): request.path}
    if request.onnx:
        names = read_signature(request.path).external_files
        files |= {name: locate_external_data(request.path, name) for name in names}
    return files


def _fault_of(error: DriverFailedError, label: str, stage: str) -> Fault:
    if error.timed_out:
        detail = f"{error.reason}. If it is only slow, raise `timeout`"
        return Fault(label, "timeout", stage, detail=detail + error.end_of_log)
    if error.status is not None:
        fault = fault_of_death(Death(error.status, [], 0, error.recent_log), label, stage, 0)
        if fault.text or fault.kind == "memory":
            return replace(fault, detail=fault.detail + error.end_of_log)
    return Fault(label, "crash", stage, detail=str(error))
