"""A child process that is killed when it passes a deadline: a plain subprocess, or a fork of one."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from parity_run.errors import UsageError
from parity_run.process import descendants
from parity_run.process.activity import Activity, ActivityRecord
from parity_run.process.channel import Channel, await_greeting, read_frame
from parity_run.process.fork import ForkedProcess, RequestFork
from parity_run.process.managed import ManagedProcess, spawn_process

_BOOT = os.path.join(os.path.dirname(__file__), "boot.py")
_POLL_SECONDS = 0.04
_FORCED = {"ORT_DISABLE_TELEMETRY": "1", "RUST_BACKTRACE": "0", "RUST_LIB_BACKTRACE": "0"}
_TUNING = {
    # Freed memory is kept for the next model, since faulting it in again costs a sixth of a run.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "OPENBLAS_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
_HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # fewer faults; the user's own tunables win


class Interpreter(NamedTuple):
    """The Python that a child runs in."""

    python: str = sys.executable
    launcher: tuple[str, ...] = ()
    """The words to put before it."""
    env: tuple[tuple[str, str | None], ...] = ()
    """A value of None removes the inherited variable."""

    @property
    def program(self) -> str:
        """The one that is started."""
        return self.launcher[0] if self.launcher else self.python

    def command(self) -> list[str]:
        if not self.launcher:
            return [self.python]
        return [*self.launcher, shutil.which(self.python) or self.python]  # an emulator searches no PATH

    def environment(self) -> dict[str, str | None]:
        inherited = _HUGE_PAGES | dict(os.environ) | _TUNING
        if self.python != sys.executable:
            inherited = {name: value for name, value in inherited.items() if not name.startswith("PYTHON")}
        return {**inherited, **dict(self.env), **_FORCED}


OWN_INTERPRETER = Interpreter()


class Death(NamedTuple):
    """How a child ended."""

    status: int
    activities: list[Activity]
    """What was under way. One that is overdue is why it was killed."""
    item: int
    """Of its batch, the one that it was at."""
    log: str
    """The end of what it printed."""


class ChildDiedError(Exception):
    def __init__(self, death: Death) -> None:
        self.death = death


class ScratchError(OSError, UsageError):
    """A child's temporary files cannot be made."""

    def __str__(self) -> str:
        return str(self.strerror)


def _make_scratch(inside: str | None) -> tuple[str, ActivityRecord]:
    scratch = None
    try:
        scratch = tempfile.mkdtemp(prefix="parity-run-", dir=inside)
        return scratch, ActivityRecord(scratch)
    except OSError as error:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        message = f"cannot write temporary files: {error.strerror}. Free some space, or set TMPDIR."
        raise ScratchError(error.errno, message) from None


def _spawn_server(
    module: str, interpreter: Interpreter, directory: str, packages: Mapping[str, str]
) -> subprocess.Popen[bytes]:
    command = [*interpreter.command(), _BOOT, module, directory, *chain.from_iterable(packages.items())]
    return spawn_process(command, interpreter.environment(), directory)


class Child:
    def __init__(
        self,
        target: str | RequestFork,
        interpreter: Interpreter = OWN_INTERPRETER,
        inside: str | None = None,
        packages: Mapping[str, str] | None = None,
    ) -> None:
        """Spawn a process that calls `serve` of the module `target`, or call `target` to have one forked.

        `inside` is the scratch directory of the child that starts this one.
        `packages` are name to file, for those that it must import and that its interpreter lacks.
        """
        self._deadline = math.inf
        self._expired = False
        self._greeted = False
        self.scratch, self._activity = _make_scratch(inside)
        self._is_nested = inside is not None
        self._overdue: list[Activity] = []
        self._closed, self._closing = threading.Event(), threading.Lock()
        try:
            if inside:
                descendants.expect_descendants(inside)
            process = (
                _spawn_server(target, interpreter, self.scratch, packages or {})
                if isinstance(target, str)
                else ForkedProcess(self.scratch, target)
            )
        except Exception:
            self._activity.detach()
            shutil.rmtree(self.scratch, ignore_errors=True)
            raise
        self._process = ManagedProcess(process, self.scratch, may_have_descendants=self._is_nested)
        self.pid = self._process.pid
        self._channel = Channel(partial(read_frame, self._process.stdout), self._process.stdin)
        threading.Thread(target=self._watch, daemon=True).start()

    def has_exited(self) -> bool:
        return self._process.has_exited()

    def send(self, message: Any, *, portable: bool = False) -> None:
        with suppress(OSError, ValueError):  # it is dead, which `receive` reports
            self._channel.send(message, portable=portable)

    def receive(self) -> Any:
        try:
            if not self._greeted:
                await_greeting(self._process.stdout)
                self._greeted = True
            return self._channel.receive()
        except (EOFError, ValueError):
            status = self._process.wait(1)  # its own status says more than that of our kill
            death = Death(status or 0, self._activities(), self._activity.item, self._process.read_log_tail())
            self.close()
            raise ChildDiedError(death) from None

    def limit(self, seconds: float | None) -> bool:
        """Kill it after so long, unless this is called again. Returns whether the last limit was kept."""
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        return not self._expired

    def resident_bytes(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_info().rss)
        return 0

    def kill(self) -> None:
        """Without waiting for it. It must still be closed."""
        with self._closing:
            if not self._closed.is_set():
                self._process.kill()

    def close(self) -> None:
        """Safe from any thread, and more than once."""
        with self._closing:
            if self._closed.is_set():
                return
            self._closed.set()
            self._process.kill()
            self._process.wait()
            self._process.close_pipes()
            self._activity.detach()
            self._process.remove_directory()

    def _activities(self) -> list[Activity]:
        return self._overdue or [found._replace(overdue=False) for found in self._activity.activities()]

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            if time.monotonic() > self._deadline:
                self._expired = True
                return self._process.kill()
            if self._is_nested and self.has_exited():
                return self._process.kill()  # what its launcher started may hold the pipe open
            # Read twice, since a deadline that is being written can look like any time.
            if any(found.overdue for found in self._activity.activities()):
                self._overdue = [found for found in self._activity.activities() if found.overdue]
                if self._overdue:
                    return self._process.kill()
        return None
