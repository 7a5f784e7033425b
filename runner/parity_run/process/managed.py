"""The subprocess wrapper: a process with a temporary directory and a log, whose descendants end with it.

`Child` adds our own message channel to it, and `Program` the pipes of an external program.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from parity_run.process import descendants
from parity_run.process.fork import ForkedProcess

_MAX_LOG_TAIL_BYTES = 2**15


def spawn_process(
    command: Sequence[str], env: Mapping[str, str | None], directory: str, cwd: str | None = None
) -> subprocess.Popen[bytes]:
    """Start `command` for a `ManagedProcess` with the temporary directory `directory`. Raises OSError.

    `env` is its whole environment. Variables whose value is None are omitted.
    """
    variables = {**env, descendants.VARIABLE: directory}
    with open(os.path.join(directory, "log"), "ab") as log:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=cwd,
            env={name: value for name, value in variables.items() if value is not None},
            start_new_session=True,  # the parent handles Ctrl-C
        )


class ManagedProcess:
    """Owns a spawned or forked process, and its temporary directory."""

    def __init__(
        self, process: subprocess.Popen[bytes] | ForkedProcess, directory: str, *, may_have_descendants: bool
    ) -> None:
        """Without `may_have_descendants`, `kill` searches for them only if the process has announced any."""
        assert process.stdin and process.stdout
        self.pid, self.stdin, self.stdout = process.pid, process.stdin, process.stdout
        self.log_path = os.path.join(directory, "log")
        self._process, self._directory = process, directory
        self._may_have_descendants = may_have_descendants

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def wait(self, timeout: float | None = None) -> int | None:
        """Return the exit status, or None if the process is still running after `timeout` seconds."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode

    def kill(self) -> None:
        """Kill the process and its descendants, without waiting for them."""
        if self._may_have_descendants or descendants.has_descendants(self._directory):
            descendants.kill_descendants(self._directory)
        with suppress(OSError):
            descendants.kill_group(self.pid)

    def read_log_tail(self, min_offset: int = 0) -> str:
        """Return the end of the process's standard error, without the bytes before `min_offset`."""
        with suppress(OSError), open(self.log_path, "rb") as log:
            log.seek(max(min_offset, os.fstat(log.fileno()).st_size - _MAX_LOG_TAIL_BYTES))
            return log.read(_MAX_LOG_TAIL_BYTES).decode(errors="replace")
        return ""

    def close_pipes(self) -> None:
        """Close both pipes. This blocks while another thread is reading or writing one."""
        for pipe in (self.stdout, self.stdin):
            with suppress(OSError):
                pipe.close()

    def remove_directory(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
