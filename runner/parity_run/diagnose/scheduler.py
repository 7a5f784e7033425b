"""Divide one time budget among the searches. Each runs in a worker that is killed at its deadline."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from parity_run.diagnose.core.causes import Cause, group_by_cause, is_engine_fault, iter_finished_cases
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding
from parity_run.diagnose.core.formatter import format_finding
from parity_run.diagnose.tasks import CheckEveryNode, FindCause, SearchTask
from parity_run.execute.memory import memory_for_search
from parity_run.jobs import Job, JobOptions
from parity_run.process.child import ChildDiedError, ScratchError
from parity_run.process.pool import Pool, WorkerSlot
from parity_run.process.schedule import Batch, Sized
from parity_run.report.text import plural
from parity_run.results import CaseResult, Diagnosis, OutputResult

_MIN_SEARCH_SECONDS = 10.0
"""The minimum budget of one search. A few complete searches are more useful than many incomplete ones."""


def diagnose_failures(
    pool: Pool,
    jobs: Iterable[Job],
    results: Iterable[CaseResult],
    options: JobOptions,
    *,
    seconds: float,
    reproducer_directory: Path,
    log: Callable[[str], None] = lambda text: None,
) -> None:
    """Set `diagnosis` on the results that failed with an engine fault or a mismatch.

    `seconds` is the budget for all searches together. A KeyboardInterrupt propagates, and the results keep
    their partial diagnoses.
    """
    causes = group_by_cause(jobs, results)
    if causes:
        log(f"Diagnosing {plural(len(causes), 'failure')}, for at most {seconds:g} s")
        tasks = [
            FindCause(cause, options.offline, reproducer_directory=reproducer_directory) for cause in causes
        ]
        _run_tasks(pool, tasks, seconds)


def check_nodes(
    pool: Pool,
    jobs: Iterable[Job],
    results: Iterable[CaseResult],
    options: JobOptions,
    *,
    seconds: float,
    cumulative: bool,
) -> None:
    """Set a `diagnosis` with `node_checks` on each parity and golden result that reached an engine."""
    tasks = [
        CheckEveryNode(Cause(job, [case], [result]), options.offline, cumulative=cumulative)
        for job, case, result in iter_finished_cases(jobs, results)
        if result.traits.compares_suite_inputs and (result.outputs or is_engine_fault(result.fault))
    ]
    _run_tasks(pool, tasks, seconds)


def _run_tasks(pool: Pool, tasks: Sequence[SearchTask], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    crashed_tasks = _run_concurrently(pool, tasks, deadline)
    if min(pool.size, len(tasks)) > 1:  # concurrent tasks may have exhausted the memory
        for task in crashed_tasks:
            if deadline - time.monotonic() > _MIN_SEARCH_SECONDS:
                pool.close()  # idle workers hold memory too
                _run_concurrently(pool, [task], deadline)


def _run_concurrently(pool: Pool, tasks: Sequence[SearchTask], deadline: float) -> list[SearchTask]:
    """Run `tasks` in `pool`, and return those whose worker died before its deadline."""
    jobs = {task.cause.job.id: task.cause.job for task in tasks}
    memory = {job_id: memory_for_search(job) for job_id, job in jobs.items()}
    work = [Sized(task, memory[task.cause.job.id], alone=True) for task in tasks]
    crashed_tasks: list[SearchTask] = []
    run_task = partial(_run_task, deadline, min(pool.size, len(tasks)), crashed_tasks.append)
    with closing(pool.map(run_task, work)) as updates:
        for cause, diagnosis in updates:
            for result in cause.results:
                result.diagnosis = diagnosis
                if any(
                    cause_diagnosis.blame or cause_diagnosis.verdict == "model"
                    for cause_diagnosis in (diagnosis, *diagnosis.others)
                ):
                    result.revise_outputs(OutputResult.withdraw_advice)  # a tolerance would hide the fault
    return crashed_tasks


def _run_task(
    deadline: float,
    worker_count: int,
    on_crash: Callable[[SearchTask], None],
    batch: Batch[SearchTask],
    slot: WorkerSlot,
) -> Iterator[tuple[Cause, Diagnosis]]:
    """Run the task in `batch` and yield each partial diagnosis, since the worker may die before the next."""
    (task,) = batch.items
    started = time.monotonic()
    remaining_seconds = deadline - started
    if remaining_seconds <= 0:
        yield task.cause, _create_unknown_diagnosis(Finding(Conclusion.NOT_STARTED))
        return
    seconds = min(
        remaining_seconds, max(remaining_seconds * worker_count / (batch.waiting + 1), _MIN_SEARCH_SECONDS)
    )
    update = _create_unknown_diagnosis(Finding(Conclusion.NO_PROGRESS))
    try:
        for update in slot.ask(replace(task, seconds=seconds, has_more_tasks=batch.waiting > 0), seconds):
            yield task.cause, update
    except ScratchError as error:
        yield task.cause, _create_unknown_diagnosis(Finding(Conclusion.NO_WORKER, error=error))
    except ChildDiedError:
        ending = Evidence.OUT_OF_TIME if time.monotonic() - started >= seconds else Evidence.WORKER_DIED
        if ending is Evidence.WORKER_DIED:
            on_crash(task)
        yield task.cause, replace(update, evidence=[*update.evidence, format_finding(Finding(ending))])


def _create_unknown_diagnosis(conclusion: Finding[Conclusion]) -> Diagnosis:
    return Diagnosis("unknown", summary=format_finding(conclusion))
