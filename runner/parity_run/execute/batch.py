"""The task of running some jobs, as a worker performs it."""

import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from parity_run.jobs import Job, JobOptions, Precautions
from parity_run.process.tasks import Task
from parity_run.results import CaseResult
from parity_run.sessions.faults import LACK_OF_MEMORY

if TYPE_CHECKING:  # the parent makes the task, and needs no numpy
    from parity_run.sessions.host import Host

_FLUSH_SECONDS = 0.1


class Attempt(NamedTuple):
    job: Job
    precautions: Precautions = Precautions()


@dataclass
class RunJobs(Task["Host", list[CaseResult]]):
    attempts: list[Attempt]
    options: JobOptions
    spare_core: bool

    def perform(self, state: Host, send: Callable[[list[CaseResult]], None]) -> list[CaseResult]:
        waiting: list[CaseResult] = []
        flushed = time.monotonic()
        for position, attempt in enumerate(self.attempts):
            state.activity.item = position
            for result in self._results(attempt, state):
                waiting.append(result)
                if time.monotonic() - flushed > _FLUSH_SECONDS:
                    send(waiting)
                    waiting, flushed = [], time.monotonic()
            state.tidy()
            if self.options.exit_first and any(result.red for result in waiting):
                send(waiting)
                waiting = []
        return waiting

    def _results(self, attempt: Attempt, host: Host) -> Iterator[CaseResult]:
        """A fault of our own becomes an error of the cases that it kept from running."""
        from parity_run.checks.run_job import run_job

        job, done = attempt.job, set[str]()
        try:
            for result in run_job(job, host, self.options, attempt.precautions, self.spare_core):
                done.add(result.name)
                yield result
            return
        except Exception as error:
            message = own_failure(error)
        yield from (job.result(case, "error", message) for case in job.cases if case.name not in done)


def own_failure(error: Exception) -> str:
    """To be called while the error is being handled."""
    if isinstance(error, MemoryError):
        return f"the worker stopped {LACK_OF_MEMORY}"
    return f"parity-run itself failed: {error!r}. Please report this.\n{traceback.format_exc()}"
