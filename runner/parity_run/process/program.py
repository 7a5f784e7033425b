"""Somebody else's program, with pipes to it. Neither it nor what it starts outlives its `close`."""

import os
import queue
import shutil
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BufferedReader
from typing import Any, NamedTuple, cast

from parity_run.process.managed import ManagedProcess, spawn_process

_POLL_SECONDS = 0.05
_LINGER_SECONDS = 2
_KEPT_LOG_BYTES = 2**20


class _Ending(NamedTuple):
    """Of one exchange."""

    value: Any = None
    error: Exception | None = None


class Program:
    def __init__(
        self, command: Sequence[str], folder: str, variables: Mapping[str, str | None], scratch: str
    ) -> None:
        """`scratch` is an empty folder, which is removed with it. Raises OSError."""
        try:
            process = spawn_process(command, {**os.environ, **variables}, scratch, cwd=folder)
        except OSError:
            shutil.rmtree(scratch, ignore_errors=True)
            raise
        self._process = ManagedProcess(process, scratch, may_have_descendants=True)
        self.input = self._process.stdin
        self.output = cast(BufferedReader, self._process.stdout)
        self._exchanges: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._endings: queue.SimpleQueue[_Ending] = queue.SimpleQueue()
        self._has_talked = False
        self._logged_before_talk = 0
        self._closed = False
        threading.Thread(target=self._serve_exchanges, daemon=True).start()

    def talk[T](self, exchange: Callable[[], T], seconds: float) -> T:
        """Call `exchange`, which uses the pipes. Raises TimeoutError, or EOFError once it is gone."""
        deadline = time.monotonic() + seconds
        if self._has_talked:
            self._mark_log()
        self._has_talked = True
        self._exchanges.put(exchange)
        while not (ending := self._next_ending(_POLL_SECONDS)):
            if self._process.has_exited():
                self._process.kill()  # what it started may hold the pipes open
                ending = self._next_ending(_LINGER_SECONDS) or _Ending(error=EOFError())
                break
            if time.monotonic() > deadline:
                raise TimeoutError
        if ending.error:
            raise EOFError if isinstance(ending.error, BrokenPipeError) else ending.error
        return cast(T, ending.value)

    def status(self, seconds: float = _LINGER_SECONDS) -> int | None:
        """How it ends by itself within that time, or None where it goes on."""
        return self._process.wait(seconds)

    def log(self, *, of_last_talk: bool = False) -> str:
        """The end of its standard error."""
        return self._process.read_log_tail(self._logged_before_talk if of_last_talk else 0)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._process.kill()
        self._process.wait()
        self._exchanges.put(None)
        self._process.remove_directory()

    def _mark_log(self) -> None:
        self._logged_before_talk = os.path.getsize(self._process.log_path)
        if self._logged_before_talk > _KEPT_LOG_BYTES:
            os.truncate(self._process.log_path, 0)
            self._logged_before_talk = 0

    def _serve_exchanges(self) -> None:
        """In a thread, which alone is stuck where something that we cannot kill holds a pipe."""
        while exchange := self._exchanges.get():
            try:
                self._endings.put(_Ending(exchange()))
            except Exception as error:
                self._endings.put(_Ending(error=error))
            del exchange  # and its tensors, while this thread waits
        self._process.close_pipes()

    def _next_ending(self, seconds: float) -> _Ending | None:
        with suppress(queue.Empty):
            return self._endings.get(timeout=seconds)
        return None
