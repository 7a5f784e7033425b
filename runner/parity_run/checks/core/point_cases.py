"""Runs the step checks of one point together, so that they share each engine's runs."""

import time
from collections.abc import Sequence

from parity_run.check_registry import CHECKS, Kind
from parity_run.checks.core.loader import load_check_function, load_step_check
from parity_run.checks.core.step_check import StepCheck
from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.point_run import PointRun
from parity_run.jobs import Case, Job, Point
from parity_run.results import CaseResult


def run_point(
    open_job: OpenJob, cases: Sequence[Case], point: Point, spare_core: bool = False
) -> list[CaseResult]:
    """Return the result of each of `cases` at `point`. With `spare_core`, two engines load concurrently."""
    started, job = time.perf_counter(), open_job.job
    try:
        run = PointRun(open_job, open_job.feed(point))
    except UnusableError as error:
        return [job.result(case, "error", str(error)) for case in cases]
    if spare_core:
        labels = [label for case in cases for label in job.get_required_labels(case)]
        open_job.load_side_by_side(labels, run.feed)
    checks = [load_step_check(case.kind)(case, run) for case in cases]
    for _ in run:
        for check in checks:
            if not check.ended:
                check.take_step()
        if all(check.ended for check in checks):
            break
    if run.feed.steps == 1 and _list_input_varying_kinds(job) and point == job.points[0]:
        open_job.first_run = run.step_outputs, run.seconds
    results = [_finalize_check(check, point) for check in checks]
    for result in results:
        result.seconds = (time.perf_counter() - started) / len(results)
    return results


def run_single_case(open_job: OpenJob, case: Case, point: Point) -> CaseResult:
    return run_point(open_job, [case], point)[0]


def _finalize_check(check: StepCheck, point: Point) -> CaseResult:
    """Return the result of `check`, which is stale only if no other input shows the expected failure."""
    result = check.conclude()
    open_job, key = check.open_job, (check.label, check.case.kind)
    if not result.stale or key in open_job.fails_somewhere:
        return result
    open_job.fails_somewhere[key] = False  # prevents the runs of the search from searching recursively
    open_job.fails_somewhere[key] = _fails_on_other_input(check, point)
    return check.conclude()


def _fails_on_other_input(check: StepCheck, point: Point) -> bool:
    """Return True if another size, seed, sample or probe fails as expected, even if it is not selected."""
    open_job, job, case, label = check.open_job, check.job, check.case, check.label
    if case.traits.expected_from == "golden":
        other_points = [other for other in job.points if other.is_as_stored and other != point]
    else:
        other_points = [other for other in job.points if other.swept != point.swept]
    if any(run_single_case(open_job, case, other).expected for other in other_points):
        return True
    return label != job.reference and any(
        load_check_function(kind)(open_job, Case(f"{kind}[{label}]", kind, label)).expected
        for kind in _list_input_varying_kinds(job)
    )


def _list_input_varying_kinds(job: Job) -> list[Kind]:
    return [kind for kind in job.model.checks if CHECKS[kind].varies_inputs]
