"""Gives batches of jobs to Dask's workers, and collects their results.

We choose each batch's worker ourselves, because its files must be on that worker's disk first. So it is
also we who notice that a worker is gone, and give its models to another.
"""

import hashlib
import os
import pickle
import queue
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import dask.config
from dask.utils import parse_timedelta

from parity_run import __version__
from parity_run.errors import UnusableError, UsageError
from parity_run.execute.cluster import worker as remote
from parity_run.execute.job_files import files_of, promised
from parity_run.jobs import Job, JobOptions, Obstacle
from parity_run.process.schedule import SMALL_BYTES, Sized, largest_first, take_batch
from parity_run.results import CaseResult

_PIECE_BYTES = 2**23
_ATTEMPTS = 3
_POLL_SECONDS = 0.5


class _Parcel(NamedTuple):
    """A job, and the files to send with it."""

    job: Job
    files: list[str]
    attempt: int = 1


_Batch = list[Sized[_Parcel]]


class Dispatch:
    def __init__(self, client: Any, jobs: Sequence[Job], options: JobOptions) -> None:
        self._client, self._options = client, options
        self._run = os.urandom(8).hex()
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self._waiting = deque(largest_first(map(_parcel, jobs)))
        self._running: dict[Any, tuple[str, _Batch]] = {}
        self._ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._given_up: list[CaseResult] = []
        self._greeted: set[str] = set()
        self._failures: dict[str, list[str]] = defaultdict(list)
        """By worker: why the last tries in a row could not give it a batch."""
        self._finished = False
        self._digests: dict[str, str] = {}

    def results(self) -> Iterator[CaseResult]:
        try:
            _check_install("the Dask scheduler", lambda: self._client.run_on_scheduler(remote.version))
            while self._waiting or self._running:
                self._hand_out(self._workers())
                yield from self._collect()
            self._finished = True
        except (OSError, UnusableError) as error:
            trouble = str(error) if isinstance(error, UnusableError) else f"lost the Dask scheduler: {error}"
            if not self._greeted:
                raise UsageError(f"--cluster: {trouble}") from None
            unfinished = [*self._waiting, *(sized for _, batch in self._running.values() for sized in batch)]
            yield from self._given_up
            for sized in unfinished:
                yield from _errors(sized.item.job, f"not run: {trouble}")

    def stop(self) -> None:
        with suppress(OSError):
            if not self._finished and (workers := self._greeted & self._threads().keys()):
                self._client.run(remote.stop, self._run, workers=list(workers), on_error="ignore")

    def _threads(self) -> dict[str, int]:
        if self._client.status != "running":
            raise ConnectionError("the connection is closed")
        return dict(self._client.nthreads())

    def _workers(self) -> dict[str, int]:
        """The threads of each worker that takes work. With nothing under way, waits a while for the first."""
        deadline = time.monotonic() + self._patience
        while True:
            known = self._threads()
            unpaused = self._client.sync(self._client.scheduler.ncores_running)
            self._take_back(known.keys(), unpaused.keys())
            workers = {name: count for name, count in unpaused.items() if len(self._failures[name]) < 2}
            if workers or self._running or not self._waiting:
                return workers
            if time.monotonic() > deadline:
                raise UnusableError(
                    "; ".join(
                        self._failures[name][-1] if name in unpaused else _paused(name) for name in known
                    )
                    or f"the Dask scheduler has had no worker for {self._patience:g} s. "
                    "Start one with `dask worker ADDRESS`."
                )
            time.sleep(_POLL_SECONDS / 5)

    def _take_back(self, known: Container[str], unpaused: Container[str]) -> None:
        """A paused worker finishes what it has begun, and may never begin the rest."""
        for future, (worker, batch) in list(self._running.items()):
            if worker in known and (worker in unpaused or future.done() or self._has_begun(worker, future)):
                continue
            del self._running[future]
            future.release()
            self._retry(batch, _paused(worker) if worker in known else f"the Dask worker {worker} was lost")

    def _has_begun(self, worker: str, future: Any) -> bool:
        with suppress(OSError, KeyError):  # it has gone meanwhile
            return bool(self._call(worker, remote.has_begun, future.key))
        return False

    def _hand_out(self, workers: dict[str, int]) -> None:
        free = Counter(workers) - Counter(worker for worker, _ in self._running.values())
        while self._waiting and free.total():
            ((worker, _),) = free.most_common(1)
            free[worker] -= 1
            batch = take_batch(self._waiting, sum(workers.values()))
            try:
                self._start(worker, batch)
                self._failures[worker].clear()
            except UnusableError as error:
                self._retry(batch, str(error))
            except UsageError:
                raise
            except Exception as error:  # Dask raises whatever the worker did, such as a full disk
                self._failures[worker].append(f"cannot send work to the Dask worker {worker}: {error}")
                self._waiting.extendleft(reversed(batch))
                del free[worker]

    def _start(self, worker: str, batch: _Batch) -> None:
        if worker not in self._greeted:
            self._greet(worker)
        digests = {path: self._digest(path) for sized in batch for path in sized.item.files}
        paths = {digest: path for path, digest in digests.items()}
        pieces, size = [], 0
        for digest in self._call(worker, remote.lacking, list(paths)):
            for offset, data, last in _pieces(paths[digest], digest):
                pieces.append(remote.FilePart(digest, offset, data, last))
                size += len(data)
                if size >= _PIECE_BYTES:
                    self._call(worker, remote.receive, self._run, pieces)
                    pieces, size = [], 0
        if pieces:
            self._call(worker, remote.receive, self._run, pieces)
        order = pickle.dumps(remote.Order([sized.item.job for sized in batch], self._options, digests))
        future = self._client.submit(remote.run_batch, self._run, order, workers=[worker], pure=False)
        self._running[future] = worker, batch
        future.add_done_callback(self._ended.put)

    def _greet(self, worker: str) -> None:
        _check_install(f"the Dask worker {worker}", lambda: self._call(worker, remote.version))
        self._call(worker, remote.warm)
        self._greeted.add(worker)

    def _call(self, worker: str, function: Any, *arguments: Any) -> Any:
        return self._client.run(function, *arguments, workers=[worker])[worker]

    def _digest(self, path: str) -> str:
        if path not in self._digests:
            whole = hashlib.sha256()
            for _, data, _ in _pieces(path):
                whole.update(data)
            self._digests[path] = whole.hexdigest()
        return self._digests[path]

    def _collect(self) -> Iterator[CaseResult]:
        with suppress(queue.Empty):
            future = self._ended.get(timeout=_POLL_SECONDS if self._running else 0)
            if future in self._running:
                worker, batch = self._running.pop(future)
                try:
                    results = pickle.loads(future.result(timeout=self._patience))
                except Exception as error:
                    self._retry(batch, f"the Dask worker {worker} failed: {error!r}")
                else:
                    yield from results
                future.release()
        while self._given_up:
            yield self._given_up.pop(0)

    def _retry(self, batch: _Batch, reason: str) -> None:
        """What was under way when a worker died runs alone, so that only the cause is given up."""
        for sized in reversed(batch):
            parcel = sized.item
            if parcel.attempt < _ATTEMPTS:
                again = parcel._replace(attempt=parcel.attempt + 1)
                self._waiting.appendleft(Sized(again, sized.memory, alone=True))
            else:
                self._given_up += _errors(parcel.job, f"{reason} (tried {_ATTEMPTS} times)")


def _paused(worker: str) -> str:
    return f"the Dask worker {worker} is paused, as Dask does to one that is near its --memory-limit"


def _check_install(where: str, ask_version: Callable[[], str]) -> None:
    try:
        found = f"parity-run {ask_version()}"
    except OSError:
        raise
    except Exception as error:  # Dask does not keep the type of a failure to unpickle
        found = f"no working parity-run ({error})"
    if found != f"parity-run {__version__}":
        raise UsageError(
            f"--cluster: {where} has {found}. Install parity-run {__version__}, with its `cluster` extra, "
            "on the scheduler and on every worker."
        )


def _parcel(job: Job) -> Sized[_Parcel]:
    # Only our disk shows which name lies near a missing one.
    local = job.model_paths - promised(job).keys() - job.obstacles.keys()
    job = job.with_obstacles({path: Obstacle.no_file(path) for path in local if not os.path.exists(path)})
    files = files_of(job)
    size = sum(map(os.path.getsize, files))
    if promised(job).keys() - files:  # a download may be of any size
        size += SMALL_BYTES + 1
    return Sized(_Parcel(job, files), size)


def _pieces(path: str, digest: str | None = None) -> Iterator[tuple[int, bytes, bool]]:
    """Offset, bytes, and whether they are the last. What is stored under a digest must have that digest."""
    whole, offset, last = hashlib.sha256(), 0, False
    try:
        with open(path, "rb") as file:
            while not last:
                data = file.read(_PIECE_BYTES)
                last = len(data) < _PIECE_BYTES
                if digest:
                    whole.update(data)
                    if last and whole.hexdigest() != digest:
                        raise UnusableError(f"{path} changed during the run")
                yield offset, data, last
                offset += len(data)
    except OSError as error:
        raise UnusableError(f"cannot read {path}: {error.strerror}") from None


def _errors(job: Job, message: str) -> list[CaseResult]:
    return [job.result(case, "error", message) for case in job.cases]
