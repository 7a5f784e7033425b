"""The interface between a session and the process in which its engine runs."""

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from parity_run.engines.protocol import Runtime
from parity_run.sessions.requests import Library, Request, start_runtime

T = TypeVar("T")

_MIN_START_TIMEOUT = 120


class CallOptions(NamedTuple):
    """The runtime that serves a request, the engine to which a failure is attributed, and the timeout."""

    runtime: Runtime[Any]
    label: str
    label_index: int
    """The index of `label` among the engines of its job."""
    stage: str
    timeout: float
    operation: int = 0
    """Identifies the call within its job, and is the same in every attempt."""


@dataclass
class Response(Generic[T]):
    value: T
    seconds: float


class Transport:
    """Delivers requests to an engine. `call`, `start_engine` and `send` raise EngineError if it fails."""

    generation = 0
    """Increases whenever the process ends, which unloads its models."""
    load_count = 0
    """The number of loads in the current subprocess, or 0 if the engine runs in this process."""
    is_started = True
    """Whether the process can serve requests without a call of `start_engine`."""

    def call(self, request: Request[T], options: CallOptions) -> Response[T]:
        """Send `request`, after starting the engine if necessary."""
        if not self.is_started:
            self.start_engine(options)
        return self.send(request, options)

    def start_engine(self, options: CallOptions) -> Library:
        """Start the runtime. This is not part of a load, so the model's timeout does not bound it."""
        timeout = max(options.timeout, _MIN_START_TIMEOUT)
        return self.send(
            Request(start_runtime), options._replace(stage="start", timeout=timeout, operation=0)
        ).value

    def send(self, request: Request[T], options: CallOptions) -> Response[T]:
        raise NotImplementedError

    def close(self) -> None:
        """End the engine's process, if it has one. A later call starts another."""
