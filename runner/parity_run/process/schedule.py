"""Which work a worker gets next: small items in batches, and no more at once than memory holds."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from parity_run.process import capacity

SMALL_BYTES = 2**20
_NEVER_SHORT = 2**28
"""Any machine has this much to give, so it need not be asked."""
_LARGEST_BATCH = 64


class Sized[T](NamedTuple):
    item: T
    memory: int
    """About how many bytes it takes while it runs."""
    alone: bool = False
    """Never in a batch with others."""

    @property
    def joins_batches(self) -> bool:
        return self.memory <= SMALL_BYTES and not self.alone


class Batch[T](NamedTuple):
    items: list[T]
    memory: int
    waiting: int
    """How many items were left when it was taken."""
    spare_core: bool
    """Some worker will have nothing to do meanwhile."""


def largest_first[T](work: Iterable[Sized[T]]) -> list[Sized[T]]:
    """So that the workers finish together. Small items keep their order."""
    return sorted(work, key=lambda sized: -sized.memory if sized.memory > SMALL_BYTES else 0)


def take_batch[T](waiting: deque[Sized[T]], workers: int, position: int = 0) -> list[Sized[T]]:
    """Remove the item at `position`, and small ones that follow it. Batches get shorter towards the end."""
    batch = [waiting[position]]
    del waiting[position]
    most = min(_LARGEST_BATCH, len(waiting) // (4 * workers)) if batch[0].joins_batches else 1
    while len(batch) < most and position < len(waiting) and waiting[position].joins_batches:
        batch.append(waiting[position])
        del waiting[position]
    return batch


class Schedule[T]:
    """Hands out work in the order given, passing over what does not fit yet. Safe from any thread."""

    def __init__(
        self, work: Iterable[Sized[T]], workers: int, free_memory: Callable[[], int] = capacity.free_memory
    ) -> None:
        self._waiting = deque(work)
        self._workers = workers
        self._running = 0
        largest = max((sized.memory for sized in self._waiting), default=0)
        may_be_short = len(self._waiting) > 1 and largest * workers > _NEVER_SHORT
        self._room = free_memory() if may_be_short else _NEVER_SHORT
        self._changed = threading.Condition()

    def take(self) -> Batch[T] | None:
        """Waits until something fits. What is larger than all memory runs alone."""
        with self._changed:
            while self._waiting:
                for position, sized in enumerate(self._waiting):
                    if sized.memory <= self._room or not self._running:
                        return self._start(position)
                self._changed.wait()
            return None

    def _start(self, position: int) -> Batch[T]:
        taken = take_batch(self._waiting, self._workers, position)
        self._running += 1
        self._room -= taken[0].memory
        left = len(self._waiting)
        items = [sized.item for sized in taken]
        return Batch(items, taken[0].memory, left, spare_core=self._running + left < self._workers)

    def finish(self, batch: Batch[T]) -> None:
        with self._changed:
            self._running -= 1
            self._room += batch.memory
            self._changed.notify_all()

    def cancel(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._changed.notify_all()
