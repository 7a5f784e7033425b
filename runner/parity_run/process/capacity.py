"""How many cores and how much memory this process may really use, under a container, systemd or Slurm."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
_FILE_CACHE = ("active_file", "inactive_file")


def cores() -> int:
    counts = [os.process_cpu_count() or 1]
    for group in _control_groups("cpu"):
        quota = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(quota) == 2 and quota[0] > 0:
            counts.append(math.ceil(quota[0] / quota[1]))
    return min(counts)


def free_memory() -> int:
    import psutil

    amounts = [int(psutil.virtual_memory().available)]
    for group in _control_groups("memory"):
        if limits := _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes"):
            amounts.append(max(min(limits) - _memory_in_use(group), 0))
    return min(amounts)


def _memory_in_use(group: Path) -> int:
    """Without cached files, which the kernel gives back before it kills."""
    counted = sum(_numbers(group, "memory.current", "memory.usage_in_bytes"))
    words = _text(group / "memory.stat").split()
    stat = dict(zip(words[::2], words[1::2], strict=False))
    # In version 1, only the totals count the groups below.
    cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in _FILE_CACHE)
    return max(counted - cached, 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """The folder of this process's group and of each above it, since any of them may set the limit."""
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):  # version 2 names none
            continue
        for root, folder in _mounts(controller if controllers else None):
            # A container is shown only its own part of the tree.
            if PurePosixPath(group).is_relative_to(root):
                below = PurePosixPath(group).relative_to(root)
                yield from (folder / part for part in (below, *below.parents))


def _mounts(controller: str | None) -> Iterator[tuple[str, Path]]:
    """Which group is shown in which folder: of a controller of version 1, or else of version 2."""
    for line in _text(_PROCESS / "mountinfo").splitlines():
        place, _, system = line.partition(" - ")
        if controller:
            wanted = system.startswith("cgroup ") and controller in system.split()[-1].split(",")
        else:
            wanted = system.startswith("cgroup2 ")
        if wanted:
            root, folder = place.split()[3:5]
            yield root, Path(folder)


def _numbers(group: Path, *files: str) -> list[int]:
    """Nothing for a file that is absent, or that says `max`."""
    found = []
    for file in files:
        with suppress(ValueError):
            found += [int(word) for word in _text(group / file).split()]
    return found


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
