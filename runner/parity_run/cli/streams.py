"""Standard streams that cannot end a command whose work is a verdict or a file."""

import io
import os
import sys
from typing import Any


def open_closed_streams() -> None:
    """Otherwise the next file to be opened would get a closed stream's number, and what is printed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="backslashreplace"))  # noqa: SIM115


def ignore_failed_writes() -> None:
    """From now on, what cannot be printed is dropped, as after `| head`."""
    for name in ("stdout", "stderr"):
        if not (stream := getattr(sys, name)).isatty():
            lossy = io.BufferedWriter(_Lossy(os.dup(stream.fileno()), "w"))
            setattr(sys, name, io.TextIOWrapper(lossy, stream.encoding, stream.errors, line_buffering=True))


class _Lossy(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)
