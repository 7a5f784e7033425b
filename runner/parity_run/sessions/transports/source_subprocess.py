"""Runs each session of a source model in a process that has run no other user code.

User code can modify any module or global state, so neither two engines nor two models share a process.
"""

from functools import partial
from typing import Any

from parity_run.engines.protocol import Runtime
from parity_run.process.child import Child, Interpreter
from parity_run.process.fork import SUPPORTS_FORK, ForkUnavailableError
from parity_run.sessions.requests import Request, load_model, start_runtime, unload_model
from parity_run.sessions.transports.base import CallOptions, Response
from parity_run.sessions.transports.engine_subprocess import SubprocessTransport
from parity_run.sessions.transports.in_process import fork_subprocess


class ForkServer(SubprocessTransport):
    """A subprocess that imports a runtime's library once, forks on request, and never loads a model."""

    _can_fork = SUPPORTS_FORK
    _has_forked = False

    def fork(self, options: CallOptions) -> Child | None:
        """Return a fork, or None if the caller must spawn a subprocess. Raises EngineError."""
        if not self._can_fork:
            return None
        if self._child and self._child.has_exited():
            self.close()
        if not self.is_started:
            self.send(Request(start_runtime), options)
        try:
            child = Child(partial(self._request_fork, options), inside=self._parent_directory)
        except ForkUnavailableError, OSError:
            if not self._has_forked:  # after a success the failure is transient, and forks may be running
                self._can_fork = False
                self.close()
            return None
        self._has_forked = True
        return child

    def _request_fork(self, options: CallOptions, directory: str) -> int | None:
        return self.send(Request(fork_subprocess, directory, self.spawn().pid), options).value


class SourceTransport(SubprocessTransport):
    """The subprocess of one connection. It exits when its session is unloaded."""

    def __init__(
        self, runtime: Runtime[Any], interpreter: Interpreter, parent_directory: str, server: ForkServer
    ) -> None:
        super().__init__(runtime, interpreter, parent_directory)
        self._server = server

    def call[T](self, request: Request[T], options: CallOptions) -> Response[T]:
        if request.handler is load_model and self.load_count:
            self.close()  # it has run user code, even if that load failed
        return super().call(request, options)

    def send[T](self, request: Request[T], options: CallOptions) -> Response[T]:
        if not self._child:
            self._child = self._server.fork(options)
        try:
            return super().send(request, options)
        finally:
            if request.handler is unload_model:
                self.close()
