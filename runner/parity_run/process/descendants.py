"""Ends whatever a child has started, also where that has left its process group or lost its parent.

Each child leads a process group, and has a variable that holds its scratch folder. Its descendants inherit
both, and are found while they keep either. The folder of a child's child lies inside the child's.
"""

import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

VARIABLE = "PARITY_RUN_CHILD"

_FLAG = "starts-programs"


def expect_descendants(scratch: str) -> None:
    """Only then are they looked for, which a plain run is spared."""
    with open(os.path.join(scratch, _FLAG), "wb"):
        pass


def has_descendants(scratch: str) -> bool:
    return os.path.exists(os.path.join(scratch, _FLAG))


def kill_group(leader: int) -> None:
    """Raises OSError where it leads none. Windows has no groups, and ends that one process."""
    if os.name == "posix":
        os.killpg(leader, signal.SIGKILL)
    else:
        os.kill(leader, signal.SIGTERM)


def kill_descendants(scratch: str) -> None:
    """The child too, unless it is this process."""
    import psutil

    killed = {psutil.Process()}
    while found := _marked_with(scratch) - killed:  # again, since one may start another meanwhile
        for process in found:
            with suppress(OSError):
                kill_group(process.pid)
            with suppress(psutil.Error):
                process.kill()
        killed |= found


def _marked_with(scratch: str) -> "set[psutil.Process]":
    """With their own children, which may have cleared their environment."""
    import psutil

    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            mark = process.environ().get(VARIABLE, "")
            if mark == scratch or mark.startswith(scratch + os.sep):
                found |= {process, *process.children(recursive=True)}
    return found
