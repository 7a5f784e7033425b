"""Distributes the searches for several models among the workers of a pool."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from parity_run.errors import UsageError
from parity_run.execute.memory import memory_needed
from parity_run.graph.signature import HeaderError, read_signature
from parity_run.process.child import ChildDiedError
from parity_run.process.pool import Pool, WorkerSlot
from parity_run.process.schedule import Batch, Sized
from parity_run.scaffold.candidate import CandidateSettings, EntryRequest
from parity_run.scaffold.heuristics.proposals import needs_settings
from parity_run.scaffold.jobs import build_job
from parity_run.scaffold.model_paths import format_model_path, list_golden_files
from parity_run.scaffold.worker_task import FindEntry


def infer_inputs(pool: Pool, models: Sequence[Path]) -> list[CandidateSettings]:
    """Return input settings for each of `models`. A model that needs none is not searched."""
    requests = {
        model: EntryRequest({"path": format_model_path(model)}, str(model), {}, with_engines=False)
        for model in models
        if _needs_search(model)
    }
    found = dict(zip(requests, find_entries(pool, list(requests.values())), strict=True))
    return [found.get(model, CandidateSettings()) for model in models]


def _needs_search(model: Path) -> bool:
    try:
        return needs_settings(read_signature(str(model))) or bool(list_golden_files(str(model)))
    except HeaderError:
        return False


def find_entries(pool: Pool, requests: Sequence[EntryRequest]) -> Generator[CandidateSettings]:
    """Yield the settings for `requests` in order. Closing the generator early stops the workers."""

    def search(batch: Batch[int], slot: WorkerSlot) -> Iterator[tuple[int, CandidateSettings]]:
        for index in batch.items:
            yield index, _request_entry(slot, requests[index])

    pool.warm(len(requests))
    work = [Sized(index, _estimate_memory(request), alone=True) for index, request in enumerate(requests)]
    finished: dict[int, CandidateSettings] = {}
    next_index = 0
    with closing(pool.map(search, work)) as results:
        for index, candidate in results:
            finished[index] = candidate
            while next_index in finished:
                yield finished.pop(next_index)
                next_index += 1


def _estimate_memory(request: EntryRequest) -> int:
    try:
        return memory_needed(build_job(request, {}))
    except UsageError:
        return 0  # the search raises the same error and reports it


def _request_entry(slot: WorkerSlot, request: EntryRequest) -> CandidateSettings:
    try:
        (candidate,) = slot.ask(FindEntry(request))
    except ChildDiedError as error:
        stderr_tail = error.death.log.strip().rpartition("\n")[2]
        return CandidateSettings(
            failures=[f"the search ended with status {error.death.status}. {stderr_tail}"]
        )
    return candidate
