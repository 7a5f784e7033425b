"""Starts a child as a fork of another child, the fork server, so that it skips the server's imports.

Like a spawned child, the fork has its own process group, temporary directory and log. Its channel and exit
status use FIFOs in that directory. `fork_child` runs in the server, `ForkedProcess` in the server's parent.
"""

import gc
import os
import select
import signal
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from typing import IO, NoReturn

from parity_run.process import descendants
from parity_run.process.channel import Channel, to_parent

Serve = Callable[[Channel, str], NoReturn]
RequestFork = Callable[[str], int | None]
"""Forks the server for a temporary directory. Returns the pid, or None if the server cannot fork."""

SUPPORTS_FORK = sys.platform == "linux"
"""Windows has no fork, and the system libraries of macOS are unsafe in one."""
_OWN_THREAD_COUNT = 2
"""The main thread and the channel's listener."""


class ForkUnavailableError(Exception):
    """The server cannot fork, or the temporary directory does not support FIFOs."""


class ForkedProcess:
    """The parent's handle of a fork, with the members of `subprocess.Popen` that `ManagedProcess` uses."""

    def __init__(self, temporary_directory: str, request_fork: RequestFork) -> None:
        """Raises ForkUnavailableError."""
        self.returncode: int | None = None
        self._status_lock = threading.Lock()
        try:
            for name in ("stdin", "stdout", "status"):
                os.mkfifo(os.path.join(temporary_directory, name), 0o600)
        except OSError:
            raise ForkUnavailableError from None
        with ExitStack() as on_error:
            with _open_fifo(
                temporary_directory, "stdin", "rb"
            ):  # opening a FIFO for writing requires a reader
                self.stdin = on_error.enter_context(_open_fifo(temporary_directory, "stdin", "wb"))
            self.stdout = on_error.enter_context(_open_fifo(temporary_directory, "stdout", "rb"))
            self._status = on_error.enter_context(_open_fifo(temporary_directory, "status", "rb"))
            pid = request_fork(temporary_directory)
            if pid is None:
                raise ForkUnavailableError
            self.pid = pid
            on_error.pop_all()

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        with self._status_lock:
            if self.returncode is None:
                poller = select.poll()
                poller.register(self._status, select.POLLIN)
                if not poller.poll(None if timeout is None else timeout * 1000):
                    raise subprocess.TimeoutExpired("fork", timeout or 0)
                with self._status:
                    # No status is written if the server died, and its forks are killed with it.
                    self.returncode = int(os.read(self._status.fileno(), 16) or -signal.SIGKILL)
            return self.returncode


def fork_child(temporary_directory: str, server_pid: int, serve: Serve) -> int | None:
    """Fork a child that calls `serve`, and return its pid. Return None if forking is unsafe or fails.

    `server_pid` is the pid that the parent started. It is not this process's behind a launcher such as a
    container, where the pid of the fork could denote an unrelated process to the parent.
    """
    if not (SUPPORTS_FORK and os.getpid() == server_pid and _has_only_own_threads()):
        return None
    sys.stdout.flush()
    sys.stderr.flush()
    gc.freeze()  # otherwise a collection in the fork copies every page that holds an inherited object
    with (
        _open_fifo(temporary_directory, "stdin", "rb") as stdin,
        _open_fifo(temporary_directory, "stdout", "wb") as stdout,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", DeprecationWarning)  # about our threads, whose state no fork uses
        status = _open_fifo(temporary_directory, "status", "wb")
        try:
            pid = os.fork()
        except OSError:
            status.close()
            return None
        if pid == 0:
            os.dup2(stdin.fileno(), 0)
            os.dup2(stdout.fileno(), 1)
    if pid == 0:
        status.close()
        _run_child(temporary_directory, serve)
    with suppress(OSError):
        os.setpgid(pid, pid)  # here too, so that the group exists before the parent learns the pid
    threading.Thread(target=_report_exit_status, args=(pid, status), daemon=True).start()
    return pid


@cache
def _has_only_own_threads() -> bool:
    """Return False if an import has started a thread: a fork would inherit its locks, but not the thread.

    The result is cached, since each fork adds a thread that waits for its exit.
    """
    try:
        return len(os.listdir("/proc/self/task")) == _OWN_THREAD_COUNT
    except OSError:
        return False


def _run_child(temporary_directory: str, serve: Serve) -> NoReturn:
    try:
        os.setpgid(0, 0)
        os.environ[descendants.VARIABLE] = temporary_directory
        with open(os.path.join(temporary_directory, "log"), "ab") as log:
            os.dup2(log.fileno(), 2)
        serve(to_parent(temporary_directory), temporary_directory)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # never return into the server's loop


def _report_exit_status(pid: int, status: IO[bytes]) -> None:
    with suppress(OSError), status:
        status.write(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _open_fifo(temporary_directory: str, name: str, mode: str) -> IO[bytes]:
    """Open a FIFO without waiting for its other end. Reads and writes block."""
    descriptor = os.open(
        os.path.join(temporary_directory, name),
        (os.O_RDONLY if mode == "rb" else os.O_WRONLY) | os.O_NONBLOCK,
    )
    os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, mode)
