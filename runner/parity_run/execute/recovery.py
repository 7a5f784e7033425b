"""What is left to do after a worker has died."""

from collections.abc import Sequence
from dataclasses import replace

from parity_run.execute.batch import Attempt
from parity_run.jobs import Job, Precautions
from parity_run.process.child import Death
from parity_run.results import CaseResult
from parity_run.sessions.faults import LACK_OF_MEMORY, fault_of_death, timed_out


def recover(
    attempts: Sequence[Attempt], delivered: set[str], death: Death, crowded: bool = False
) -> tuple[list[Attempt], list[CaseResult]]:
    """The attempts to give to a new worker, and the results of cases that are given up.

    The engine that was at work gets a process of its own. So a crash counts only if it happens again in a
    fresh process, and is charged to one load or run. A time-out is not waited for twice.
    Where the machine is `crowded` with other jobs, a death for lack of memory is given up at once: more
    processes would only take more, and the caller tries those cases again alone.
    """
    left = [attempt._replace(job=_without(attempt.job, delivered)) for attempt in attempts]
    position = min(death.item, len(left) - 1)
    job, precautions = left[position]
    given_up = []
    message = last_words(death, job)
    learnt = None if crowded and LACK_OF_MEMORY in message else learnt_from(death, job, precautions)
    if learnt:
        left[position] = Attempt(job, learnt)
    else:
        given_up = [job.result(case, "error" if case.engine else "skipped", message) for case in job.cases]
        del left[position]
    return [attempt for attempt in left if attempt.job.cases], given_up


def learnt_from(death: Death, job: Job, precautions: Precautions) -> Precautions | None:
    """None where no precaution is left to take."""
    labels = list(job.engines)
    activities = [activity for activity in death.activities if activity.label < len(labels)]
    suspects = {labels[activity.label] for activity in activities} or set(labels)
    if suspects <= precautions.isolated:
        return None
    overdue = {
        activity.operation: timed_out(labels[activity.label], activity.stage, job.model.timeout)
        for activity in activities
        if activity.overdue
    }
    return Precautions(precautions.isolated | suspects, {**precautions.timed_out, **overdue})


def last_words(death: Death, job: Job) -> str:
    return str(fault_of_death(death, "the worker", "compare", job.model.timeout))


def lacked_memory(result: CaseResult) -> bool:
    """`status` passes whatever befell an engine, so its faults are read too."""
    if result.fault and result.fault.kind == "memory":
        return True
    if result.statuses and any(one.fault and one.fault.kind == "memory" for one in result.statuses):
        return True
    return LACK_OF_MEMORY in result.message


def _without(job: Job, delivered: set[str]) -> Job:
    return replace(job, cases=tuple(case for case in job.cases if job.id_of(case) not in delivered))
