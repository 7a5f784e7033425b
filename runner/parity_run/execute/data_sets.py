"""Deals the samples of each data set to all workers, and merges what they tally."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from parity_run.checks.dataset.accumulator import NO_SAMPLE, Tally
from parity_run.checks.dataset.verdict import verdict
from parity_run.execute.batch import own_failure
from parity_run.execute.memory import memory_needed
from parity_run.execute.recovery import last_words, learnt_from
from parity_run.jobs import Case, Job, JobOptions, Precautions, Sample
from parity_run.process.child import ChildDiedError, ScratchError
from parity_run.process.pool import Pool, WorkerSlot
from parity_run.process.schedule import Batch, Sized
from parity_run.process.tasks import Task
from parity_run.results import CaseResult

if TYPE_CHECKING:  # the parent makes the task, and needs no numpy
    from parity_run.sessions.host import Host

_FEWEST_IN_A_PART = 4
"""Each part loads the model once more."""
_FLUSH_SECONDS = 0.5
_SAY_SECONDS = 2
_SAY_TIMES = 20


class Part(NamedTuple):
    """Every so-manieth sample of a job, so that all parts take about as long."""

    job: Job
    positions: range


class Update(NamedTuple):
    done: int
    """How many more samples are through."""
    tallies: dict[Case, Tally]


@dataclass
class RunPart(Task["Host", Update]):
    job: Job
    """Without its samples, of which only this part's are sent."""
    positions: range
    samples: Sequence[Sample]
    options: JobOptions
    precautions: Precautions

    def perform(self, state: Host, send: Callable[[Update], None]) -> Update:
        tallies = {case: Tally() for case in self.job.cases}
        done, flushed = 0, time.monotonic()
        for position, results in self._results(state, tallies):
            for case, result in results.items():
                tallies[case].add(self.job, position, result)
            done += position != NO_SAMPLE
            if time.monotonic() - flushed > _FLUSH_SECONDS:
                send(Update(done, {case: tally.handed_over() for case, tally in tallies.items()}))
                done, flushed = 0, time.monotonic()
        state.tidy()
        return Update(done, tallies)

    def _results(
        self, host: Host, tallies: dict[Case, Tally]
    ) -> Iterator[tuple[int, dict[Case, CaseResult]]]:
        from parity_run.checks.core.point_cases import run_point
        from parity_run.checks.dataset.samples import walk
        from parity_run.checks.run_job import open_runnable_cases

        job, by_name = self.job, {case.name: case for case in tallies}
        samples = zip(self.positions, self.samples, strict=True)
        try:
            with open_runnable_cases(job, host, self.options, self.precautions) as (open_job, cases, settled):
                yield NO_SAMPLE, {by_name[result.name]: result for result in settled}
                if open_job:
                    yield from walk(open_job, {case: tallies[case] for case in cases}, samples, run_point)
        except Exception as error:
            yield NO_SAMPLE, {case: job.result(case, "error", own_failure(error)) for case in job.cases}


def run_data_sets(
    pool: Pool, jobs: Sequence[Job], options: JobOptions, say: Callable[[str], None], workers: int
) -> Iterator[CaseResult]:
    """Each case of these jobs is over a whole data set."""
    work: list[Sized[Part]] = []
    counts = {}
    for job in jobs:
        parts, memory = max(1, min(workers, len(job.samples) // _FEWEST_IN_A_PART)), memory_needed(job)
        counts[job.id] = _Count(job, parts, say)
        positions = range(len(job.samples))
        work += (Sized(Part(job, positions[start::parts]), memory, alone=True) for start in range(parts))
    with closing(pool.map(partial(_run_part, options), work)) as coming:
        for job_id, update in coming:
            yield from counts[job_id].take(update)


class _Count:
    """What has come in for one job."""

    def __init__(self, job: Job, parts: int, say: Callable[[str], None]) -> None:
        self._job, self._parts, self._say = job, parts, say
        self._tallies = {case: Tally() for case in job.cases}
        self._done = self._said = 0
        self._said_at = time.monotonic()

    def take(self, update: Update | None) -> list[CaseResult]:
        """None ends a part, and the last part gives the results."""
        job = self._job
        if update is None:
            self._parts -= 1
            if self._parts:
                return []
            return [verdict(job, case, self._tallies.pop(case)) for case in job.cases]
        for case, tally in update.tallies.items():
            self._tallies[case].merge(tally)
        self._done += update.done
        has_moved = (self._done - self._said) * _SAY_TIMES >= len(job.samples)
        if has_moved and time.monotonic() - self._said_at > _SAY_SECONDS:
            self._said, self._said_at = self._done, time.monotonic()
            self._say(f"{job.id}: {self._done:,} of {len(job.samples):,} samples")
        return []


def _run_part(
    options: JobOptions, batch: Batch[Part], slot: WorkerSlot
) -> Iterator[tuple[str, Update | None]]:
    """After a worker's death, a new one goes on from the first sample that was not delivered."""
    ((job, positions),) = batch.items
    cases, precautions = job.cases, Precautions()
    while positions and cases:
        samples = job.samples[positions.start : positions.stop : positions.step]
        task = RunPart(replace(job, cases=cases, samples=()), positions, samples, options, precautions)
        try:
            for update in slot.ask(task):
                positions = positions[update.done :]
                cases = tuple(case for case in cases if not update.tallies[case].ended)
                yield job.id, update
            break
        except ChildDiedError as error:
            if learnt := learnt_from(error.death, job, precautions):
                precautions = learnt
                continue
            message = last_words(error.death, job)
        except ScratchError as error:
            message = str(error)
        tallies = {case: Tally() for case in cases}
        for case, tally in tallies.items():
            tally.add(job, NO_SAMPLE, job.result(case, "error", message))
        yield job.id, Update(0, tallies)
        break
    yield job.id, None
