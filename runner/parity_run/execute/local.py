"""Runs jobs on this machine's pool of workers."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import filterfalse

from parity_run.execute.batch import Attempt, RunJobs
from parity_run.execute.memory import memory_needed
from parity_run.execute.recovery import lacked_memory, recover
from parity_run.jobs import Case, Job, JobOptions
from parity_run.process.child import ChildDiedError, ScratchError
from parity_run.process.pool import Pool, WorkerSlot
from parity_run.process.schedule import Batch, Sized, largest_first
from parity_run.results import CaseResult

Results = Generator[CaseResult]


def run_jobs(
    pool: Pool, jobs: Sequence[Job], options: JobOptions, say: Callable[[str], None] = lambda text: None
) -> Results:
    """One result for each case, in any order. Closing the generator early stops the workers."""
    jobs, timed = _parted(jobs, lambda case: case.traits.is_timed)
    jobs, data_sets = _parted(jobs, lambda case: case.whole_set)
    yield from _with_second_tries(pool, jobs, partial(_side_by_side, pool, options), len(jobs) > 1)
    if data_sets:
        from parity_run.execute.data_sets import run_data_sets

        def deal(some: Sequence[Job], workers: int) -> Results:
            yield from run_data_sets(pool, some, options, say, workers)

        yield from _with_second_tries(pool, data_sets, deal, shared=True)
    for job in timed:  # one at a time, since a busy neighbour would slow it
        yield from _side_by_side(pool, options, [job], 1)


def _parted(jobs: Sequence[Job], is_apart: Callable[[Case], bool]) -> tuple[list[Job], list[Job]]:
    """The jobs with their other cases, and the jobs with the cases that run apart."""
    rest, apart = [], []
    for job in jobs:
        if not any(map(is_apart, job.cases)):
            rest.append(job)
            continue
        apart.append(replace(job, cases=tuple(filter(is_apart, job.cases))))
        if others := tuple(filterfalse(is_apart, job.cases)):
            rest.append(replace(job, cases=others))
    return rest, apart


def _with_second_tries(
    pool: Pool, jobs: Sequence[Job], run: Callable[[Sequence[Job], int], Results], shared: bool
) -> Iterator[CaseResult]:
    """`run` takes jobs and a number of workers. What lacks memory beside other work runs again alone."""
    workers = pool.size if shared else 1
    again, short = set(), set()
    with closing(run(jobs, workers)) as coming:
        for result in coming:
            # A later case may be skipped because of the one that lacked memory, as a probe is.
            follows = result.outcome == "skipped" and (result.suite, result.model) in short
            if workers > 1 and (follows or lacked_memory(result)):
                again.add(result.id)
                short.add((result.suite, result.model))
            else:
                yield result
    if not again:
        return
    for job in jobs:
        if cases := tuple(case for case in job.cases if job.id_of(case) in again):
            pool.close()  # idle workers hold memory too
            yield from run([replace(job, cases=cases)], 1)


def _side_by_side(pool: Pool, options: JobOptions, jobs: Sequence[Job], workers: int) -> Results:
    work = largest_first(Sized(job, memory_needed(job) if len(jobs) > 1 else 0) for job in jobs)
    with closing(pool.map(partial(_run_batch, options, workers > 1), work)) as coming:
        for results in coming:
            yield from results


def _run_batch(
    options: JobOptions, crowded: bool, batch: Batch[Job], slot: WorkerSlot
) -> Iterator[list[CaseResult]]:
    attempts = [Attempt(job) for job in batch.items]
    delivered: set[str] = set()
    while attempts:
        try:
            for results in slot.ask(RunJobs(attempts, options, batch.spare_core)):
                delivered.update(result.id for result in results)
                yield results
            return
        except ChildDiedError as error:
            attempts, given_up = recover(attempts, delivered, error.death, crowded)
            yield given_up
        except ScratchError as error:
            yield [job.result(case, "error", str(error)) for job, _ in attempts for case in job.cases]
            return
