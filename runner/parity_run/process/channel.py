"""Messages between a process and its child."""

import atexit
import io
import os
import pickle
import queue
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from parity_run.process.descendants import has_descendants, kill_descendants, kill_group

_GREETING = b"parity-run is listening\n"
_LONGEST_FRAME = 2**48
"""Text that is read as a length gives more."""


class Channel:
    def __init__(self, read: Callable[[], bytes], output: IO[bytes]) -> None:
        self._read, self._output = read, output

    def send(self, message: Any, *, portable: bool = False) -> None:
        """`portable` is for messages with arrays, whose reader may have another release of numpy."""
        buffer = io.BytesIO()
        (_PortablePickler if portable else pickle.Pickler)(buffer, 5).dump(message)
        self._output.write(buffer.tell().to_bytes(8, "little"))
        self._output.write(buffer.getbuffer())
        self._output.flush()

    def receive(self) -> Any:
        """Raises EOFError once the other side is gone."""
        return pickle.loads(self._read())


def read_frame(stream: IO[bytes]) -> bytes:
    length = int.from_bytes(stream.read(8), "little")
    frame = stream.read(length) if length < _LONGEST_FRAME else b""
    if not length or len(frame) < length:
        raise EOFError
    return frame


def await_greeting(stream: IO[bytes]) -> None:
    """Pass over whatever a launcher prints before the child is up."""
    if not any(line.endswith(_GREETING) for line in stream):
        raise EOFError


def to_parent(scratch: str) -> Channel:
    """Take over standard input and output, and exit as soon as the parent is gone."""
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # engines print
    sink.write(_GREETING)  # it goes out with the first answer
    frames: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        # A thread goes on while an engine spins. A signal handler would not.
        try:
            with suppress(EOFError):
                while True:
                    frames.put(read_frame(source))
            # The main thread may now fail on its closed pipe, and must not end the process midway.
            atexit.register(threading.current_thread().join)
            must_search = has_descendants(scratch)
            shutil.rmtree(scratch, ignore_errors=True)  # first, so that no child can be started again
            if must_search:
                kill_descendants(scratch)
                shutil.rmtree(scratch, ignore_errors=True)
            kill_group(os.getpid())
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    return Channel(frames.get, sink)


class _PortablePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value).__name__ != "ndarray":
            return NotImplemented
        if value.dtype.kind in "OUS":
            return _array, (value.ravel().tolist(), "O", value.shape)
        if value.dtype.type.__module__ != "numpy":  # such as bfloat16, whose package pickles it by name
            return NotImplemented
        return _array, (pickle.PickleBuffer(value.ravel().view("u1")), value.dtype.str, value.shape)


def _array(data: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    import numpy as np

    return (np.array(data, object) if dtype == "O" else np.frombuffer(data, dtype)).reshape(shape)
