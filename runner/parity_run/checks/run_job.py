"""Runs one job, from checking its files to a result for each case."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain

from parity_run.check_registry import Kind
from parity_run.checks import file_errors
from parity_run.checks.core.loader import CheckFunction, load_check_function
from parity_run.checks.core.point_cases import run_point
from parity_run.checks.core.sampled_sizes import run_sampled
from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.graph.signature import HeaderError
from parity_run.jobs import Case, Job, JobOptions, Point, Precautions
from parity_run.results import CaseResult
from parity_run.sessions.host import Host

_Failures = set[tuple[Kind, str | None]]
"""The kind and engine label of each case that has failed so far."""


def run_job(
    job: Job, host: Host, options: JobOptions, precautions: Precautions, spare_core: bool = False
) -> Iterator[CaseResult]:
    """Yield the result of each case, in the order that needs the fewest loads."""
    with open_runnable_cases(job, host, options, precautions) as (open_job, cases, early_results):
        failures: _Failures = set()
        for result in chain(
            early_results, _run_cases(open_job, cases, spare_core, failures) if open_job else ()
        ):
            if result.red and not result.stale:
                failures.add((result.kind, result.engine))
            if (result.traits.prerequisite, result.engine) in failures:
                yield replace(result, outcome="skipped", message=result.traits.skip_message, fault=None)
            else:
                yield result


@contextmanager
def open_runnable_cases(
    job: Job, host: Host, options: JobOptions, precautions: Precautions
) -> Iterator[tuple[OpenJob | None, list[Case], list[CaseResult]]]:
    """Yield the open job, the cases that can run on it, and the results of those that cannot."""
    if job.model.skip:
        yield None, [], [job.result(case, "skipped", job.model.skip) for case in job.cases]
        return
    job = job.with_obstacles(file_errors.on_disk(job))
    cases, early_results = [], []
    for case in job.cases:
        if result := file_errors.obstructed(job, case, options):
            early_results.append(result)
        else:
            cases.append(case)
    if not cases:
        yield None, [], early_results
        return
    try:
        open_job = OpenJob(job, host, options, precautions)
    except HeaderError as error:
        yield None, [], [*early_results, *(file_errors.not_onnx(job, case, error) for case in cases)]
    except (UnusableError, OSError) as error:
        yield None, [], [*early_results, *(file_errors.unusable(job, case, str(error)) for case in cases)]
    else:
        with closing(open_job):
            yield open_job, cases, early_results


def _run_cases(
    open_job: OpenJob, cases: list[Case], spare_core: bool, failures: _Failures
) -> Iterator[CaseResult]:
    """Yield the results of `cases`. The caller updates `failures` after each."""
    if open_job.options.record:
        from parity_run.checks.record import record

        yield from (_run_check_function(record, open_job, case) for case in cases)
        return
    if dataset_cases := [case for case in cases if case.whole_set]:
        from parity_run.checks.dataset.samples import run_data_set

        yield from run_data_set(open_job, dataset_cases, run_point)
    cases_by_points: dict[tuple[Point, ...], list[Case]] = {}
    other_cases = []
    for case in cases:
        if case.traits.scope != "sweep":
            other_cases.append(case)
        elif not case.whole_set:
            cases_by_points.setdefault(case.points, []).append(case)
    for points in _sort_by_shape(open_job, list(cases_by_points)):
        if len(points) == 1:
            yield from run_point(open_job, cases_by_points[points], points[0], spare_core)
        else:
            yield from run_sampled(open_job, cases_by_points[points], points, partial(run_point, open_job))
        spare_core = False
    # The cases without points run last, since by then they have little left to load.
    for case in sorted(other_cases, key=lambda case: not case.points):
        if (case.traits.prerequisite, case.engine) in failures:
            yield open_job.job.result(case, "skipped", case.traits.skip_message)
        else:
            yield _run_check_function(load_check_function(case.kind), open_job, case)


def _sort_by_shape(open_job: OpenJob, groups: list[tuple[Point, ...]]) -> list[tuple[Point, ...]]:
    """Make the points of one shape adjacent, so that a pinned engine loads each shape once."""

    def get_shapes(points: tuple[Point, ...]) -> list[tuple[int, ...]]:
        try:
            return list(open_job.feed(points[0]).shapes.values())
        except UnusableError:
            return []

    if len(groups) > 2 and any(engine.is_pinned for engine in open_job.job.engines.values()):
        return sorted(groups, key=get_shapes)
    return groups


def _run_check_function(check: CheckFunction, open_job: OpenJob, case: Case) -> CaseResult:
    """Return the result of `check` with its wall time. An unusable file or setting is an error result."""
    started = time.perf_counter()
    try:
        result = check(open_job, case)
    except (UnusableError, OSError) as error:
        result = open_job.job.result(case, "error", str(error))
    result.seconds = time.perf_counter() - started
    return result
