"""Hashes files side by side, each once, and knows whether one was written to meanwhile."""

import hashlib
import os
from collections.abc import Container, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from parity_run.process import capacity

SMALL_BYTES = 2**18
"""Such a file is hashed sooner than a thread is told to."""
_CHUNK_BYTES = 2**21
"""After each a thread waits its turn for the interpreter. Larger ones fall out of the processor's cache."""


class Digest(NamedTuple):
    size: int
    sha256: str


class Digests:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(capacity.cores())
        self._found: dict[str, Future[Digest | None] | Digest | None] = {}
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        """Of each file that is wanted."""

    def start(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._found:
                self._stamps[path] = stamp = _stamp(path)
                if stamp and stamp[0] > SMALL_BYTES:
                    self._found[path] = self._threads.submit(self._digest, path, _CHUNK_BYTES)
                else:
                    self._found[path] = self._digest(path, SMALL_BYTES)

    def keep_only(self, wanted: Container[str]) -> None:
        """Give up the other files, and those that were written to since, as by a download."""
        for path in list(self._found):
            if path not in wanted or self.was_written_to(path):
                del self._found[path], self._stamps[path]

    def of(self, path: str) -> Digest | None:
        """None where it cannot be read."""
        self.start([path])
        found = self._found[path]
        return found.result() if isinstance(found, Future) else found

    def was_written_to(self, path: str) -> bool:
        """Since it was first looked at. A date can show that, though never the opposite."""
        return _stamp(path) != self._stamps[path]

    def close(self) -> None:
        self.keep_only(())
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _digest(self, path: str, chunk_bytes: int) -> Digest | None:
        digest = hashlib.sha256()
        try:
            with open(path, "rb", buffering=0) as file:
                while path in self._stamps:
                    if not (chunk := file.read(chunk_bytes)):
                        return Digest(file.tell(), digest.hexdigest())
                    digest.update(chunk)
        except OSError:
            pass
        return None


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino
