"""Shared memory in which a child says what it is doing, so that its parent can tell after a crash.

Writing to it costs no system call, which counts when an operation takes a millisecond.
"""

import mmap
import os
import struct
import threading
import time
from typing import NamedTuple

_SLOT = struct.Struct("<dIH16p")  # deadline, operation, label, stage
_SLOTS = 2  # the main thread, and one that loads beside it
_ITEM = struct.Struct("<I")
_ITEM_AT = 32 * _SLOTS


class Activity(NamedTuple):
    operation: int
    """Names what it is doing, the same in every attempt."""
    label: int
    """The number of whoever it is charged to."""
    stage: str
    overdue: bool


class ActivityRecord:
    def __init__(self, scratch: str) -> None:
        with open(os.path.join(scratch, "activity"), "a+b") as file:
            # Real bytes: on a full disk, touching a page that has no room yet is a SIGBUS.
            file.write(bytes(_ITEM_AT + _ITEM.size - file.tell()))
            file.flush()
            self._memory: mmap.mmap | bytearray = mmap.mmap(file.fileno(), 0)

    def detach(self) -> None:
        """Unmap the file, or Windows would not remove it. Other threads can still read what it held."""
        self._memory = bytearray(self._memory)

    def begin(self, operation: int, label: int, stage: str, seconds: float) -> None:
        _SLOT.pack_into(
            self._memory, _own_slot(), time.monotonic() + seconds, operation, label, stage.encode()
        )

    def enter(self, stage: str) -> None:
        struct.pack_into("16p", self._memory, _own_slot() + _SLOT.size - 16, stage.encode())

    def end(self) -> str:
        """Returns the stage that was reached."""
        slot = _own_slot()
        struct.pack_into("<d", self._memory, slot, 0.0)
        return str(_SLOT.unpack_from(self._memory, slot)[3].decode())

    def activities(self) -> list[Activity]:
        slots = (_SLOT.unpack_from(self._memory, 32 * slot) for slot in range(_SLOTS))
        return [
            Activity(operation, label, stage.decode(errors="replace"), deadline < time.monotonic())
            for deadline, operation, label, stage in slots
            if deadline
        ]

    @property
    def item(self) -> int:
        """Which item of its batch a worker is at."""
        return int(_ITEM.unpack_from(self._memory, _ITEM_AT)[0])

    @item.setter
    def item(self, position: int) -> None:
        _ITEM.pack_into(self._memory, _ITEM_AT, position)


def _own_slot() -> int:
    return 0 if threading.current_thread() is threading.main_thread() else 32
