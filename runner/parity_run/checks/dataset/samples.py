"""`samples` with `pass`: takes a job's cases through its samples, and holds one sample at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from parity_run.checks.dataset.accumulator import Tally
from parity_run.checks.dataset.verdict import verdict
from parity_run.evaluate.open_job import OpenJob
from parity_run.jobs import Case, Point, Sample
from parity_run.results import CaseResult

RunPoint = Callable[[OpenJob, Sequence[Case], Point], list[CaseResult]]


def run_data_set(open_job: OpenJob, cases: Sequence[Case], run_point: RunPoint) -> Iterator[CaseResult]:
    """All in this process. A run deals the samples to all its workers instead."""
    tallies = {case: Tally() for case in cases}
    for position, results in walk(open_job, tallies, enumerate(open_job.job.samples), run_point):
        for case, result in results.items():
            tallies[case].add(open_job.job, position, result)
    yield from (verdict(open_job.job, case, tally) for case, tally in tallies.items())


def walk(
    open_job: OpenJob,
    tallies: dict[Case, Tally],
    samples: Iterable[tuple[int, Sample]],
    run_point: RunPoint,
) -> Iterator[tuple[int, dict[Case, CaseResult]]]:
    """Each sample's position and results. A case leaves once the caller has made its tally `ended`."""
    for case in tallies:  # whether an expectation is stale shows only from all the samples
        open_job.fails_somewhere[str(case.engine), case.kind] = False
    for position, sample in samples:
        groups: dict[Point, list[Case]] = {}
        for case, tally in tallies.items():
            if not tally.ended:
                groups.setdefault(case.points[0]._replace(sample=sample), []).append(case)
        if not groups:
            return
        results: dict[Case, CaseResult] = {}
        for point, cases in groups.items():
            results.update(zip(cases, run_point(open_job, cases, point), strict=True))
        for result in results.values():
            result.sample = sample.name
        yield position, results
