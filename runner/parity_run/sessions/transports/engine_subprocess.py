"""Runs an engine in a subprocess, possibly of another interpreter, so that a crash is only an exception."""

import sys
from typing import Any

from parity_run.engines.protocol import Runtime
from parity_run.process.child import Child, ChildDiedError, Interpreter
from parity_run.results import Fault
from parity_run.sessions.faults import EngineError, fault_of_death, timed_out
from parity_run.sessions.requests import Request, load_model, start_runtime
from parity_run.sessions.transports.base import CallOptions, Response, Transport

_SERVER_MODULE = "parity_run.sessions.transports.in_process"


class SubprocessTransport(Transport):
    def __init__(self, runtime: Runtime[Any], interpreter: Interpreter, parent_directory: str) -> None:
        """`parent_directory` is the temporary directory of this process."""
        self._runtime, self._interpreter, self._parent_directory = runtime, interpreter, parent_directory
        self._child: Child | None = None
        self.is_started = False

    def spawn(self) -> Child:
        """Return the subprocess, after spawning it if there is none. Raises OSError."""
        if not self._child:
            packages = {} if self._interpreter.python == sys.executable else _locate_plugin(self._runtime)
            self._child = Child(_SERVER_MODULE, self._interpreter, self._parent_directory, packages)
        return self._child

    def send[T](self, request: Request[T], options: CallOptions) -> Response[T]:
        label, stage, timeout = options.label, options.stage, options.timeout
        try:
            child = self.spawn()
        except OSError as error:
            detail = f"cannot start {self._interpreter.program}: {error.strerror}"
            raise EngineError(Fault(label, "unavailable", "start", detail=detail)) from None
        if request.handler is load_model:
            self.load_count += 1
        if not self.is_started:  # it records no deadline until it has started, and a launcher may hang
            child.limit(timeout)
        child.send((request, options), portable=True)
        try:
            response: Response[T] | Fault = child.receive()
        except ChildDiedError as error:
            self.close()
            fault = fault_of_death(error.death, label, stage, timeout)
            if not child.limit(None):
                fault = timed_out(label, stage, timeout)
            if request.handler is start_runtime:
                detail = f"{self._interpreter.program} cannot run it: {fault.text or fault.detail}"
                fault = Fault(label, "unavailable", "start", detail=detail)
            raise EngineError(fault) from None
        child.limit(None)
        if isinstance(response, Fault):
            raise EngineError(response)
        self.is_started = True
        return response

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child = None
        self.generation += 1
        self.is_started = False
        self.load_count = 0


def _locate_plugin(runtime: Runtime[Any]) -> dict[str, str]:
    """Return {package name: file} for a plug-in runtime, which another interpreter has not installed."""
    name = type(runtime).__module__.partition(".")[0]
    file = sys.modules[name].__file__
    return {name: file} if file and name != "parity_run" else {}
