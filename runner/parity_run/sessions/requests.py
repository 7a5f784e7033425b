"""The requests that an engine serves. Each handler runs in the process that has the engine."""

import sys
from collections.abc import Callable
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from parity_run.engines.protocol import (
    Checkpoint,
    LoadRequest,
    Runtime,
    Session,
    SizeOutputsError,
    Stage,
    StreamPlan,
    UnavailableError,
)
from parity_run.graph.signature import Port
from parity_run.tensors import Array, Tensors

P = ParamSpec("P")
T = TypeVar("T")


class Context(NamedTuple):
    """The first argument of every handler."""

    runtime: Runtime[Any]
    sessions: dict[int, Session]
    """The sessions that the process has loaded, by handle."""
    stage: Stage


class Request(Generic[T]):
    """A handler and its arguments. The handler is pickled by name, so it must be a module-level function."""

    def __init__(
        self, handler: Callable[Concatenate[Context, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        self.handler: Callable[..., T] = handler
        self.args, self.kwargs = args, kwargs


class Library(NamedTuple):
    """A runtime's installation in one process."""

    release: str
    own_steps: frozenset[str]
    python_version: str


class LoadResult(NamedTuple):
    details: dict[str, str]
    indices_to_cast: tuple[int, ...] = ()
    """The outputs that need a cast to uint64. If there are any, the model was not loaded."""


def start_runtime(context: Context) -> Library:
    """Import the runtime's library, or start its driver."""
    runtime = context.runtime
    try:
        return Library(runtime.release(), runtime.own_steps(), sys.version.split()[0])
    except ImportError as error:
        raise UnavailableError(f"{error}. {runtime.install_hint}".strip()) from None


def load_model(context: Context, handle: int, request: LoadRequest[Any]) -> LoadResult:
    try:
        context.sessions[handle] = session = context.runtime.open(request, context.stage)
    except SizeOutputsError as error:
        return LoadResult({}, error.positions)
    return LoadResult({name: str(value) for name, value in session.details().items()})


def run_model(context: Context, handle: int, inputs: Tensors) -> list[Array]:
    return context.sessions[handle].run(inputs)


def record_checkpoints(context: Context, handle: int, inputs: Tensors) -> list[Checkpoint]:
    return context.sessions[handle].checkpoints(inputs)


def plan_stream(context: Context, handle: int, inputs: Tensors) -> StreamPlan:
    return context.sessions[handle].plan_stream(inputs)


def run_stream(context: Context, handle: int, inputs: Tensors, plan: StreamPlan) -> list[Array]:
    return context.sessions[handle].stream(inputs, plan)


def infer_facts(context: Context, handle: int) -> list[Port]:
    return context.sessions[handle].facts()


def count_operators(context: Context, handle: int) -> dict[str, int]:
    return dict(context.sessions[handle].operators())


def unload_model(context: Context, handle: int) -> None:
    context.sessions.pop(handle, None)


def fold_model(context: Context, path: str, target_path: str, has_external_data: bool) -> None:
    context.runtime.fold(path, target_path, has_external_data)
