"""Decides in which process each engine runs, and keeps those processes from model to model."""

import itertools
import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from parity_run.engines import runtime_for
from parity_run.errors import UnusableError
from parity_run.process.activity import ActivityRecord
from parity_run.process.child import OWN_INTERPRETER, Interpreter
from parity_run.process.descendants import expect_descendants
from parity_run.sessions.requests import Library
from parity_run.sessions.transports.base import Transport
from parity_run.sessions.transports.engine_subprocess import SubprocessTransport
from parity_run.sessions.transports.in_process import InProcessTransport
from parity_run.sessions.transports.source_subprocess import ForkServer, SourceTransport
from parity_run.spec import Engine

if TYPE_CHECKING:
    from parity_run.engines.driver import DriverRuntime
    from parity_run.sessions.driver.transport import DriverTransport

_MOST_IDLE_GUESTS = 8


class Host:
    """All that a worker keeps from task to task."""

    def __init__(self, scratch: str) -> None:
        self.scratch = scratch
        self.activity = ActivityRecord(scratch)
        self.numbers = itertools.count()
        self.libraries: dict[tuple[Transport, str], Library] = {}
        """By process and runtime, once started."""
        self.job_cleanup = ExitStack()
        """Callbacks that `tidy` runs, which release what must not be shared with the next job."""
        self._local = InProcessTransport(self.activity)
        self._guests: dict[tuple[Interpreter, str], SubprocessTransport] = {}
        """The one that was last asked for comes last."""
        self._drivers: dict[object, DriverTransport] = {}
        self._installed: dict[tuple[str, str], str | UnusableError] = {}
        self._files = os.path.join(scratch, "files")
        os.makedirs(self._files, exist_ok=True)

    def get_transport(self, engine: Engine, *, isolated: bool, offline: bool) -> Transport:
        """Return the transport for `engine`. Raises UnusableError if its version cannot be installed."""
        if engine.runtime.starts_a_program:
            return self._driver(engine, offline)
        interpreter = self._interpreter_for(engine, offline)
        if engine.runtime.runs_source:
            return self._create_source_transport(interpreter, engine.use)
        if _can_run_here(interpreter, engine.use) and not isolated:
            return self._local
        return self._guest(interpreter, engine.use)

    def start_guest(self, use: str) -> None:
        """Ahead of need, so that it starts while this process does something else."""
        self._guest(OWN_INTERPRETER, use).spawn()

    def new_path(self) -> str:
        """A free name in a folder that is emptied by `tidy`."""
        return f"{self._files}{os.sep}{next(self.numbers)}"

    def tidy(self, keep_guests: bool = False) -> None:
        """After a job: remove its files, and the guests that were started only to isolate it."""
        self.job_cleanup.close()
        if os.listdir(self._files):
            shutil.rmtree(self._files, ignore_errors=True)
            os.makedirs(self._files, exist_ok=True)
        for (interpreter, use), guest in self._guests.items():
            if _can_run_here(interpreter, use) and not keep_guests:
                guest.close()
        for guest in list(self._guests.values())[:-_MOST_IDLE_GUESTS]:  # each model may have its own `env`
            guest.close()
        for driver in list(self._drivers.values())[:-_MOST_IDLE_GUESTS]:
            driver.close()

    def _guest(self, interpreter: Interpreter, use: str) -> SubprocessTransport:
        runtime = runtime_for(use)
        transport_type = ForkServer if runtime.runs_source else SubprocessTransport
        guest = self._guests.pop((interpreter, use), None) or transport_type(
            runtime, interpreter, self.scratch
        )
        self._guests[interpreter, use] = guest
        return guest

    def _create_source_transport(self, interpreter: Interpreter, use: str) -> SourceTransport:
        server = cast(ForkServer, self._guest(interpreter, use))
        guest = SourceTransport(runtime_for(use), interpreter, self.scratch, server)
        self.job_cleanup.callback(self.libraries.pop, (guest, use), None)
        self.job_cleanup.callback(guest.close)
        return guest

    def _driver(self, engine: Engine, offline: bool) -> DriverTransport:
        """One for each label, since a driver holds one model at a time."""
        from parity_run.sessions.driver.transport import DriverTransport, Launch
        from parity_run.sources.environments import folder_for

        if engine.python:
            raise UnusableError("it is a program of its own, so it has no `python`")
        runtime, installed = cast("DriverRuntime[Any]", engine.runtime), None
        expect_descendants(self.scratch)
        if version := engine.wanted_release or runtime.default_version:
            installed = self._once(engine.use, version, lambda: folder_for(runtime, version, offline=offline))
        launch = Launch(engine.launcher, tuple(engine.resolve_env(os.environ).items()), installed)
        key = engine.label, engine.use, runtime.program_key(engine.options), launch
        driver = self._drivers.pop(key, None) or DriverTransport(
            runtime, engine.options, launch, self.scratch
        )
        self._drivers[key] = driver
        return driver

    def _interpreter_for(self, engine: Engine, offline: bool) -> Interpreter:
        python = engine.python or OWN_INTERPRETER.python
        if version := engine.wanted_release:
            from parity_run.sources.environments import interpreter_for

            runtime = engine.runtime
            python = self._once(
                engine.use, version, lambda: interpreter_for(runtime, version, offline=offline)
            )
        return Interpreter(python, engine.launcher, tuple(engine.resolve_env(os.environ).items()))

    def _once(self, use: str, version: str, install: Callable[[], Path]) -> str:
        """An install that failed is not tried again."""
        if (use, version) not in self._installed:
            try:
                self._installed[use, version] = str(install())
            except UnusableError as error:
                self._installed[use, version] = error
        path = self._installed[use, version]
        if isinstance(path, UnusableError):
            raise UnusableError(str(path))
        return path


def _can_run_here(interpreter: Interpreter, use: str) -> bool:
    return interpreter == OWN_INTERPRETER and runtime_for(use).shares_a_process
