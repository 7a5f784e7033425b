"""The `probe` cases of one job."""

from dataclasses import replace

from parity_run.checks.core.step_check import stale_verdict
from parity_run.checks.probe.openings import Openings
from parity_run.checks.probe.probe_check import FirstSteps
from parity_run.checks.probe.reference import Reference
from parity_run.checks.probe.search import ProbeSearch
from parity_run.errors import UnusableError
from parity_run.evaluate.expectations import ExpectKey
from parity_run.evaluate.open_job import OpenJob
from parity_run.jobs import Case, Point
from parity_run.results import CaseResult
from parity_run.spec import SampledSizes

_MOST_STARTS = 5
_EXCUSES: tuple[ExpectKey, ...] = ("run_error", "mismatch")


def check_probe(open_job: OpenJob, case: Case) -> CaseResult:
    return open_job.get_shared_state(Prober).check(case)


class Prober:
    """Caches the reference's runs, and the search result of each engine."""

    def __init__(self, open_job: OpenJob) -> None:
        self._open_job, self._job = open_job, open_job.job
        self._references: dict[Point, Reference] = {}
        self._found: dict[str, CaseResult] = {}

    def check(self, case: Case) -> CaseResult:
        label = str(case.engine)
        found = self._search(label)
        if "parity" in self._job.model.checks:  # then that tells of a stale expectation
            return found
        stale = [key for key in _EXCUSES if self._open_job.expectation(label).has(key)]
        if stale and not (found.red or found.expected):
            outcome, message = stale_verdict(self._open_job.options, found.message, stale[0])
            return replace(found, outcome=outcome, message=message, stale=True)
        return found

    def close(self) -> None:
        for reference in self._references.values():
            reference.close()

    def _search(self, label: str) -> CaseResult:
        if label not in self._found:
            case = Case(f"probe[{label}]", "probe", label)
            try:
                result = self._search_first_runnable_size(case)
                self._found[label] = replace(result, probes=result.probes or [])
            except (UnusableError, OSError) as error:
                self._found[label] = self._job.result(case, "error", str(error))
        return self._found[label]

    def _search_first_runnable_size(self, case: Case) -> CaseResult:
        """After an expected fault at the default size, search from the next size that both engines run."""
        result = self._searched(case, self._starts())
        if result.probes or not (result.fault and result.expected):
            return result
        first = self._job.points[0]
        for point in self._job.points:
            if point._replace(dims=first.dims) != first:  # a probe's record has its dims, not seed or sample
                continue
            other = self._searched(case, [point])
            # A search that ran can also end with an expected fault, which one of its probes caused.
            if other.probes or not other.fault or (other.red and other.fault.engine == case.engine):
                return replace(other, expected=not other.red)  # the expectation is not stale
        return result

    def _searched(self, case: Case, starts: list[Point]) -> CaseResult:
        for point in starts:
            usual = FirstSteps(case, self._reference(point))
            result = usual.finish(watch_decisions=bool(usual.reference.decisions))
            if not (result.fault and result.fault.engine == self._job.reference):
                break
        if result.outputs and result.red and self._job.model.pass_share:
            return self._job.result(case, "skipped", "not probed, since the first sample already differs")
        if result.red:
            return replace(result, probe={"dims": dict(point.dims)})
        if result.fault:  # as the suite expects, and every probe would only show it again
            return result
        return replace(ProbeSearch(usual, result).result(), extent=result.extent)

    def _starts(self) -> list[Point]:
        """The first point. Of sampled sizes a middle one, or the next that the reference takes."""
        first = self._job.points[0]
        if not any(isinstance(sizes, SampledSizes) for sizes in self._job.model.dims.values()):
            return [first]
        sized = [point for point in self._job.points if point._replace(dims=first.dims) == first]
        middle = len(sized) // 2
        return [*sized[middle:], *sized[:middle]][:_MOST_STARTS]

    def _reference(self, point: Point) -> Reference:
        if point not in self._references:
            openings = Openings(self._open_job, self._open_job.feed(point))
            self._references[point] = Reference(self._open_job, openings, len(self._job.engines) > 2)
        return self._references[point]
