"""Workers that live for many tasks. Running jobs, diagnosis and `init` all use them."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from parity_run.process import capacity
from parity_run.process.child import Child, ChildDiedError, ScratchError

if TYPE_CHECKING:
    from parity_run.process.schedule import Batch, Schedule, Sized
    from parity_run.process.tasks import Message, Task


_RETIRING_BYTES = 2**30
"""A worker that holds more after a task is replaced, which gives all of it back."""
_BRIEF_SECONDS = 0.5
"""A worker cannot grow much in this time, so it is not measured."""


class _StoppedError(Exception):
    """The pool was closed, and hires no more workers for this work."""


class _SlotEnd(NamedTuple):
    error: Exception | None


class Pool:
    """Does one set of work at a time, and keeps its workers for the next."""

    def __init__(self, module: str, size: int | None = None) -> None:
        """Each worker runs `module.serve`, which calls `serve_tasks`."""
        self.size = size or capacity.cores()
        self._module = module
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def warm(self, count: int) -> None:
        """Start workers now, so that they do their imports while the caller does something else."""
        with self._lock, suppress(ScratchError):  # the work will meet it again, and tell of it
            while len(self._idle) + len(self._busy) < min(count, self.size):
                self._idle.append(Child(self._module))

    def close(self) -> None:
        """From another thread, this also ends the work that is under way."""
        self._stopped.set()
        with self._lock:
            workers = [*self._idle, *self._busy]
            self._idle, self._busy = [], set()
        for worker in workers:  # all first, so that they give their memory back side by side
            worker.kill()
        for worker in workers:
            worker.close()

    def map[ItemT, ResultT](
        self,
        handle: Callable[[Batch[ItemT], WorkerSlot], Iterator[ResultT]],
        work: Sequence[Sized[ItemT]],
    ) -> Generator[ResultT]:
        """All that `handle` yields for each batch, as it comes. Closing the generator stops the workers.

        `handle` runs in a thread of this process, and gives tasks to a worker through its slot.
        """
        from parity_run.process.schedule import Schedule

        self.warm(len(work))
        schedule = Schedule(work, self.size)
        self._stopped = stopped = threading.Event()
        events: queue.SimpleQueue[ResultT | _SlotEnd] = queue.SimpleQueue()
        open_slots = min(self.size, len(work))
        try:
            for _ in range(open_slots):
                arguments = schedule, handle, events.put, stopped
                threading.Thread(target=self._work_through, args=arguments, daemon=True).start()
            while open_slots:
                try:
                    event = events.get(timeout=0.2)  # without a time-out, Windows would hold Ctrl-C back
                except queue.Empty:
                    continue
                if not isinstance(event, _SlotEnd):
                    yield event
                elif event.error:
                    raise event.error
                else:
                    open_slots -= 1
        finally:
            if open_slots:
                schedule.cancel()
                self.close()

    def _work_through[ItemT, ResultT](
        self,
        schedule: Schedule[ItemT],
        handle: Callable[[Batch[ItemT], WorkerSlot], Iterator[ResultT]],
        report: Callable[[ResultT | _SlotEnd], None],
        stopped: threading.Event,
    ) -> None:
        try:
            while batch := schedule.take():
                for result in handle(batch, WorkerSlot(self, stopped, batch.memory)):
                    report(result)
                schedule.finish(batch)
        except _StoppedError:
            schedule.cancel()
        except Exception as error:
            report(_SlotEnd(error))
        report(_SlotEnd(None))

    def hire(self, stopped: threading.Event) -> Child:
        with self._lock:
            if stopped.is_set():
                raise _StoppedError
            worker = self._idle.pop(0) if self._idle else Child(self._module)
            self._busy.add(worker)
            return worker

    def release(self, worker: Child, keep: bool) -> None:
        if not keep:
            worker.close()
        with self._lock:
            if keep and worker in self._busy:
                self._idle.append(worker)
            self._busy.discard(worker)


class WorkerSlot:
    """One batch's way to a worker."""

    def __init__(self, pool: Pool, stopped: threading.Event, memory: int) -> None:
        self._pool, self._stopped, self._memory = pool, stopped, memory

    def ask[UpdateT](self, task: Task[Any, UpdateT], seconds: float | None = None) -> Iterator[UpdateT]:
        """Each update of the task. Raises ChildDiedError, as it does for a worker killed after `seconds`."""
        worker = self._pool.hire(self._stopped)
        started, finished = time.monotonic(), False
        worker.limit(seconds)
        try:
            worker.send(task)
            while not finished:
                message: Message = worker.receive()
                finished = message.is_last
                yield message.update
        except ChildDiedError:
            if self._stopped.is_set():
                raise _StoppedError from None
            raise
        finally:
            in_time = worker.limit(None)
            self._pool.release(worker, keep=finished and in_time and self._is_lean(worker, started))

    def _is_lean(self, worker: Child, started: float) -> bool:
        if time.monotonic() - started < _BRIEF_SECONDS and self._memory < _RETIRING_BYTES:
            return True
        return worker.resident_bytes() < _RETIRING_BYTES
