"""Serves requests in this process. An engine subprocess uses it to serve those of its parent."""

import os
import time
from typing import Any, NoReturn, TypeVar

from parity_run.engines.protocol import Session, UnavailableError, UnsupportedError
from parity_run.graph.signature import HeaderError
from parity_run.process.activity import ActivityRecord
from parity_run.process.channel import Channel
from parity_run.process.fork import fork_child
from parity_run.results import Fault
from parity_run.sessions.faults import EngineError, classify_error
from parity_run.sessions.requests import Context, Request, start_runtime
from parity_run.sessions.transports.base import CallOptions, Response, Transport

T = TypeVar("T")


class InProcessTransport(Transport):
    """Writes each call to the activity record, from which the parent process enforces the timeout."""

    def __init__(self, activity: ActivityRecord) -> None:
        self._activity = activity
        self._sessions: dict[int, Session] = {}

    def send(self, request: Request[T], options: CallOptions) -> Response[T]:
        context = Context(options.runtime, self._sessions, self._activity.enter)
        self._activity.begin(options.operation, options.label_index, options.stage, options.timeout)
        try:
            started = time.perf_counter()
            value = request.handler(context, *request.args, **request.kwargs)
            seconds = time.perf_counter() - started
        except Exception as error:
            raise EngineError(_create_fault(error, request, options, self._activity.end())) from None
        self._activity.end()
        return Response(value, seconds)


def _create_fault(error: Exception, request: Request[Any], options: CallOptions, stage: str) -> Fault:
    label = options.label
    if isinstance(error, UnavailableError):
        return Fault(label, "unavailable", "start", detail=str(error))
    if isinstance(error, UnsupportedError):
        return Fault(label, "refused", stage, detail=str(error))
    if isinstance(error, MemoryError):
        return classify_error(label, stage, str(error), is_memory_error=True)
    may_be_native = request.handler is not start_runtime and not isinstance(error, HeaderError)
    if may_be_native and isinstance(error, options.runtime.own_errors()):
        return classify_error(label, stage, str(error) or type(error).__name__)
    return Fault(label, "refused", stage, detail=f"{type(error).__name__}: {error}")


def fork_subprocess(context: Context, directory: str, server_pid: int) -> int | None:
    """Fork this process into a child that serves requests. Return its pid, or None if it cannot fork."""
    return fork_child(directory, server_pid, serve)


def serve(channel: Channel, directory: str) -> NoReturn:
    """Run the main loop of an engine subprocess, whose temporary directory is `directory`."""
    transport = InProcessTransport(ActivityRecord(directory))
    while True:
        request, options = channel.receive()
        os.ftruncate(2, 0)  # so that the log holds only the output of this call
        try:
            channel.send(transport.send(request, options), portable=True)
        except EngineError as error:
            channel.send(error.fault)
        del request  # releases its tensors while this process waits
