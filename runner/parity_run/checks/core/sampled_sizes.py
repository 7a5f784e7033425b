"""A case with sampled sizes: one result out of all, and for a failure the smallest size that shows it."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.point_run import PointRun
from parity_run.jobs import Case, Point
from parity_run.results import CaseResult, Fault, sum_extents
from parity_run.sessions.faults import EngineError
from parity_run.spec import Model, SampledSizes

_SCANNED = 16
"""This many of the smallest sizes are tried in turn, since failures seldom rise in step with size."""


def run_sampled(
    open_job: OpenJob,
    cases: list[Case],
    points: tuple[Point, ...],
    run_point: Callable[[Sequence[Case], Point], list[CaseResult]],
) -> Iterator[CaseResult]:
    """Each case goes from size to size, up to the first at which it fails."""
    model = open_job.job.model

    def attempt(case: Case, point: Point) -> CaseResult:
        return _charged_to_reference(open_job, point, run_point([case], point)[0])

    so_far: dict[Case, list[CaseResult]] = {case: [] for case in cases}
    for point in points:
        going = list(so_far)
        for case, result in zip(going, run_point(going, point), strict=True):
            result = _charged_to_reference(open_job, point, result)
            if result.stale or not result.red or _is_refused_size(model, result):
                so_far[case].append(result)
                continue
            del so_far[case]
            if result.dims:  # else no input could be made, at any size
                result = shrunk(model, point, result, partial(attempt, case))
            yield result
        if not so_far:
            return
    yield from (summed_up(model, results) for results in so_far.values())


def refusal_of_size(open_job: OpenJob, point: Point, steps: int = 1) -> Fault | None:
    """Why the reference refuses a point with sampled sizes, within so many steps, if it does."""
    if not _sampled(open_job.job.model):
        return None
    try:
        run = PointRun(open_job, open_job.feed(point))
        for _ in islice(run, steps):
            run.get_outputs(open_job.job.reference)
    except EngineError as error:
        return error.fault if _is_about_sizes(open_job.job.model, error.fault) else None
    except UnusableError:
        return None
    return None


def _is_about_sizes(model: Model, fault: Fault) -> bool:
    """An engine that is not pinned loads before it sees any size."""
    return fault.kind == "refused" and (fault.stage == "run" or model.engines[fault.engine].is_pinned)


def _charged_to_reference(open_job: OpenJob, point: Point, result: CaseResult) -> CaseResult:
    """A candidate that is pinned, or runs alone, meets a bad size before the reference does."""
    fault = result.fault
    if not (result.red and fault and fault.engine != open_job.job.reference):
        return result
    if refusal := refusal_of_size(open_job, point, (result.failed_step or 0) + 1):
        result.outcome, result.fault = "error", refusal
        result.message = f"nothing to compare with: the reference {refusal}"
    return result


def _is_refused_size(model: Model, result: CaseResult) -> bool:
    fault = result.fault
    return fault is not None and fault.engine != result.engine and _is_about_sizes(model, fault)


def summed_up(model: Model, results: list[CaseResult]) -> CaseResult:
    """Of results none of which is a failure, but for being stale or at a size that the reference refuses."""
    refused = [one for one in results if _is_refused_size(model, one)]
    results = [one for one in results if not _is_refused_size(model, one)]
    if not results:
        refused[0].message += f"\nIt refuses every size that was tried: {_listed(model, refused)}"
        return refused[0]
    result = max(results, key=_weight)
    if extent := sum_extents(one.extent for one in results):
        extent.sizes = sum(one.extent is not None for one in results)
        result.extent = extent
    result.message += f"\nSizes tried: {_listed(model, results)}"
    if refused:
        result.notes.append(
            f"{len(refused)} of {len(refused) + len(results)} sizes went unchecked, since the reference "
            f"refuses them: {_listed(model, refused)}. Narrow `dims`, or set `multiple_of`. "
            f"At the first, {refused[0].fault}"
        )
    skipped = sum(one.outcome == "skipped" for one in results)
    if skipped and result.outcome != "skipped":
        result.notes.append(f"at {skipped} of {len(results)} sizes the model does not load, as expected")
    return result


def _listed(model: Model, results: list[CaseResult]) -> str:
    return "; ".join(
        f"{name}={', '.join(str(one.dims.get(name)) for one in results)}" for name in _sampled(model)
    )


def _weight(result: CaseResult) -> tuple[bool, bool, float]:
    """An expected failure says most, then a real comparison, then the largest difference."""
    shows_expected = result.expected and result.outcome == "passed"
    return shows_expected, not result.stale and result.outcome != "skipped", result.max_abs or 0


def shrunk(
    model: Model, point: Point, result: CaseResult, attempt: Callable[[Point], CaseResult]
) -> CaseResult:
    """Only a failure of the same kind is accepted in the place of the first."""
    kind = _kind(result)

    def fails_at(name: str, size: int) -> bool:
        nonlocal point, result
        smaller = point._replace(dims=tuple((dict(point.dims) | {name: size}).items()))
        other = attempt(smaller)
        if _kind(other) != kind:
            return False
        point, result = smaller, other
        return True

    if not (result.fault and result.fault.kind in ("timeout", "unavailable")):  # each try would wait again
        for name, allowed in _sampled(model).items():
            smaller = range(allowed.start, int(dict(point.dims)[name]), allowed.step)
            _search(smaller, partial(fails_at, name))
    sizes = ", ".join(
        f"{name if name.isidentifier() else json.dumps(name)}: {dict(point.dims)[name]}"
        for name in _sampled(model)
    )
    result.message += f"\nThe smallest failing size that was found, to pin in the suite: dims: {{{sizes}}}"
    return result


def _search(sizes: range, fails_at: Callable[[int], bool]) -> None:
    if any(map(fails_at, sizes[:_SCANNED])):
        return
    low, high = _SCANNED, len(sizes)
    while low < high:
        middle = (low + high) // 2
        if fails_at(sizes[middle]):
            high = middle
        else:
            low = middle + 1


def _sampled(model: Model) -> dict[str, range]:
    """Each sampled dimension, and the sizes that it may have."""
    return {name: sizes.allowed for name, sizes in model.dims.items() if isinstance(sizes, SampledSizes)}


def _kind(result: CaseResult) -> object:
    fault = result.fault and (result.fault.engine, result.fault.kind, result.fault.stage)
    wrong = next(((output.name, output.problem) for output in result.outputs if output.problem), None)
    saw_no_value = bool(result.outputs) and not any(output.elements for output in result.outputs)
    return result.outcome, result.stale, fault, wrong, saw_no_value and not fault
