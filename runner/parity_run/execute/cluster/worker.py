"""What runs inside a Dask worker: a store of files by hash, and batches of jobs in a Pool.

The store lies in the worker's own folder, which Dask removes when the worker ends. Engines run in the
pool's processes, so their aborts and hangs never reach Dask.
"""

import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import is_dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from distributed import get_worker

from parity_run import __version__
from parity_run.execute import new_pool
from parity_run.execute.job_files import moved, promised
from parity_run.execute.local import run_jobs
from parity_run.files import replacing
from parity_run.jobs import Job, JobOptions
from parity_run.process.pool import Pool
from parity_run.results import CaseResult
from parity_run.sources import fetch_sources

_POLL_SECONDS = 0.5

_lock = threading.Lock()
_idle: list[Pool] = []
"""At most one for each of Dask's threads. They are kept for the next run, which then starts warm."""
_busy: dict[Pool, str] = {}
"""With the run that each serves."""
_stopped: set[str] = set()


class FilePart(NamedTuple):
    """A part of a file, on its way to the store."""

    digest: str
    offset: int
    data: bytes
    last: bool


class Order(NamedTuple):
    """What a worker is to run."""

    jobs: list[Job]
    options: JobOptions
    digests: dict[str, str]
    """Of each file that the jobs read, by its path on the client."""


def _store(dask_worker: Any) -> Path:
    store = Path(dask_worker.local_directory, "parity-run").absolute()
    store.mkdir(mode=0o700, exist_ok=True)
    return store


def version() -> str:
    return __version__


def warm() -> None:
    """Starts a process for the engines, which imports them while the first files arrive."""
    with _lock:
        if not (_idle or _busy):
            _idle.append(new_pool(1))
            _idle[0].warm(1)


def stop(run: str, dask_worker: Any) -> None:
    """Ends the run's engines in the middle of their batches."""
    with _lock:
        _stopped.add(run)
        pools = [pool for pool, served in _busy.items() if served == run]
    for pool in pools:
        pool.close()
    for draft in _store(dask_worker).glob(f"*.{run}"):
        draft.unlink()


def has_begun(key: str, dask_worker: Any) -> bool:
    return _state_of(key, dask_worker) in ("executing", "memory", "error")


def _state_of(key: object, dask_worker: Any) -> str | None:
    task = dask_worker.state.tasks.get(key)
    return task.state if task else None


def lacking(digests: Iterable[str], dask_worker: Any) -> list[str]:
    store = _store(dask_worker)
    return [digest for digest in digests if not (store / digest).exists()]


def receive(run: str, pieces: Iterable[FilePart], dask_worker: Any) -> None:
    store = _store(dask_worker)
    for piece in pieces:
        draft = store / f"{piece.digest}.{run}"
        with draft.open("ab" if piece.offset else "wb") as file:
            file.write(piece.data)
        if piece.last:
            draft.replace(store / piece.digest)


def run_batch(run: str, order: bytes) -> bytes:
    """From an Order to results. Both are pickled, or Dask would take them apart."""
    jobs, options, digests = pickle.loads(order)
    worker = get_worker()
    store = _store(worker)
    with tempfile.TemporaryDirectory(dir=store) as root:

        def there(path: str) -> str:
            """The client's folders are made again under `root`, so files that lay side by side still do."""
            parts = path.replace("\\", "/").split("/")
            return "/".join([root, *(part for part in parts if part not in ("", os.pardir))])

        for path, digest in digests.items():
            _copy(store / digest, Path(there(path)))
        results = _run(run, [_fetched(moved(job, there), store, options.offline) for job in jobs], options)
    for result in results:
        result.host = worker.address
    return pickle.dumps(_without(root, results))


def _run(run: str, jobs: list[Job], options: JobOptions) -> list[CaseResult]:
    with _lock:
        if run in _stopped:
            return []
        pool = _idle.pop() if _idle else new_pool(1)
        _busy[pool] = run
    try:
        with _closing_if_cancelled(pool) as cancelled, closing(run_jobs(pool, jobs, options)) as coming:
            return list(takewhile(lambda _: run not in _stopped and not cancelled.is_set(), coming))
    finally:
        with _lock:
            del _busy[pool]
            _idle.append(pool)


@contextmanager
def _closing_if_cancelled(pool: Pool) -> Iterator[threading.Event]:
    """Dask cancels the tasks of a client that is gone, but lets those that are under way run on."""
    worker = get_worker()
    key, cancelled, ended = worker.get_current_task(), threading.Event(), threading.Event()

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            if _state_of(key, worker) == "cancelled":
                cancelled.set()
                pool.close()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield cancelled
    finally:
        ended.set()
        watcher.join()


def _copy(stored: Path, path: Path) -> None:
    """Not a link: ONNX's tools refuse external weights that are links of either kind."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(stored, path)


def _fetched(job: Job, store: Path, offline: bool) -> Job:
    """What the client lacks comes from the store, or else from its source and is then kept."""
    absent = {
        Path(path): store / digest for path, digest in promised(job).items() if not os.path.exists(path)
    }
    for path, stored in absent.items():
        if stored.exists():
            _copy(stored, path)
    (job,) = fetch_sources([job], offline=offline, progress=False)
    for path, stored in absent.items():
        if path.exists() and not stored.exists():
            with replacing(stored) as draft:
                shutil.copyfile(path, draft)
    return job


def _without(root: str, value: Any) -> Any:
    """`value` with the client's paths again, in every text that it holds."""
    if isinstance(value, str):
        return value.replace(root, "")
    if isinstance(value, list) and value and not isinstance(value[0], int | float | tuple):
        return [_without(root, item) for item in value]
    if is_dataclass(value):
        vars(value).update({name: _without(root, item) for name, item in vars(value).items() if item})
    return value
