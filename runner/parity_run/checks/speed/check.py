"""The case: one engine, timed at each of the suite's sizes."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from statistics import fmean

from parity_run.checks.core.sampled_sizes import refusal_of_size
from parity_run.checks.core.step_check import StepCheck
from parity_run.checks.speed.audio import seconds_of_audio
from parity_run.checks.speed.budget import Figures
from parity_run.checks.speed.stopwatch import Times, measure, warm
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.point_run import PointRun
from parity_run.jobs import Case, Job, Point, Sample
from parity_run.results import CaseResult, Timing
from parity_run.sessions.faults import EngineError
from parity_run.spec import Speed
from parity_run.tensors import Tensors

_ROUNDS = (0.4, 1.0, 2.0)
"""The seconds of the first measurement, and of those that follow while the budget is broken."""
_MOST_STEPS = 256
_MOST_BYTES = 2**28
"""The inputs of the timed steps are kept, so that making them disturbs no timing."""


def check_speed(open_job: OpenJob, case: Case) -> CaseResult:
    """Return the result at the size that uses most of the budget. An expected failure ends no other size."""
    checks, expected_failures, at_refused_sizes = [], [], []
    for points in _group_points_by_size(open_job.job):
        check, result = _time_first_runnable_point(open_job, case, points)
        if result.fault and refusal_of_size(open_job, check.run.feed.point):
            at_refused_sizes.append(result)
        elif result.red:
            return result
        elif result.fault:
            expected_failures.append(result)
        else:
            checks.append((check.concern, result))
    if not checks:
        # A run error takes precedence over a skipped load, in whichever order the sizes are listed.
        return min(expected_failures or at_refused_sizes, key=lambda result: result.outcome == "skipped")
    result = max(checks, key=lambda pair: pair[0])[1]
    if expected_failures:
        sizes = (", ".join(f"{name}={size}" for name, size in one.dims.items()) for one in expected_failures)
        result.notes.append(f"not timed at {'; '.join(sizes)}, where {case.engine} fails as expected")
    return result


def _time_first_runnable_point(
    open_job: OpenJob, case: Case, points: Iterable[Point]
) -> tuple[SpeedCheck, CaseResult]:
    """Time the first of `points` that has no expected failure, or else return the last failure."""
    for point in points:
        check = SpeedCheck(case, PointRun(open_job, open_job.feed(point), "speed"))
        result = check.timed()
        fails_at_every_point = result.outcome == "skipped" and not check.engine.is_pinned
        if not result.expected or fails_at_every_point:
            break
    return check, result


def _group_points_by_size(job: Job) -> Iterator[Iterator[Point]]:
    """Yield the points of each size, ordered by descending sample size and then as the suite lists them."""
    by_size: dict[object, dict[Point, None]] = {}
    for point in job.points:
        by_size.setdefault(point.dims, {})[point._replace(sample=None)] = None
    samples = job.samples or dict.fromkeys(point.sample for point in job.points if point.sample)
    largest_first: list[Sample | None] = [*sorted(samples, key=_size, reverse=True)]
    for points in by_size.values():
        yield (point._replace(sample=sample) for sample in largest_first or [None] for point in points)


def _size(sample: Sample) -> int:
    return sample.line[1] if sample.line else os.path.getsize(sample.path)


class SpeedCheck(StepCheck):
    """Going through the steps is its first run, which is not timed."""

    excusable = ()

    def __init__(self, case: Case, run: PointRun) -> None:
        super().__init__(case, run)
        self._budget = (self.job.model.speed or Speed()).under(self.engine.speed or Speed())
        self._fed: dict[str, list[Tensors]] = {self.label: [], self.job.reference: []}
        self._figures: Figures | None = None

    @property
    def concern(self) -> tuple[float, float]:
        assert self._figures
        return max(self._figures.shares(self._budget).values(), default=0), self._figures.own.median

    def observe(self) -> None:
        for label in list(self._fed):
            try:
                self.run.get_outputs(label)
            except EngineError:
                if label == self.label or self._budget.max_ratio:
                    raise
                del self._fed[label]  # no limit depends on the reference
            else:
                self._fed[label].append(self.run.get_inputs(label))

    def timed(self) -> CaseResult:
        kept = 0
        for step in self.run:
            self.take_step()
            if self.ended:
                return self.ended
            kept += sum(array.nbytes for array in self._fed[self.label][-1].values())
            if step + 1 < self.run.feed.steps and (step + 1 == _MOST_STEPS or kept > _MOST_BYTES):
                self.notes.append(f"only the first {step + 1} of {self.run.feed.steps:,} steps were timed")
                break
        try:
            self._figures = self._measured()
        except EngineError as error:
            return self.after_fault(error.fault)
        return self._verdict(self._figures)

    def _measured(self) -> Figures:
        audio = None
        if self._budget.realtime:
            audio = fmean(seconds_of_audio(self.run.feed, inputs) for inputs in self._fed[self.label])
        passes = {label: partial(self._one_pass, label) for label in self._fed}
        for one_pass in passes.values():
            warm(one_pass)
        figures: Figures | None = None
        for seconds in _ROUNDS:
            times = measure(passes, seconds)
            now = Figures(times.pop(self.label), times.get(self.job.reference), audio)
            figures = figures.with_quicker(now) if figures else now
            if not figures.broken(self._budget):
                break
        assert figures
        return figures

    def _one_pass(self, label: str) -> list[float]:
        session, seconds = self.run.get_session(label), []
        for step, inputs in enumerate(self._fed[label]):
            session.run(inputs, (self.run.name, step))
            seconds.append(session.run_seconds)
        return seconds

    def _verdict(self, figures: Figures) -> CaseResult:
        reference, feed = self.job.reference, self.run.feed
        where = [f"{name}={size}" for name, size in feed.dims.items() if len(self.job.points) > 1]
        where += [feed.point.sample.name] if feed.point.sample else []
        message = f"{self.label} takes {figures.in_words(reference)}"
        message += f" (at {', '.join(where)})" if where else ""
        if broken := figures.broken(self._budget):
            message += f". That is over {' and '.join(broken)}, in {len(_ROUNDS)} measurements"
        result = self.result("failed" if broken else "passed", message, realtime=figures.realtime)
        result.failed_step, result.engine_seconds = None, figures.own.median
        result.sample = feed.point.sample.name if feed.point.sample else None
        result.timings = [self._timing(self.label, figures.own)]
        if figures.reference:
            result.reference, result.reference_seconds = reference, figures.reference.median
            result.time_ratio = figures.ratio
            result.timings.append(self._timing(reference, figures.reference))
            result.versions = self.open_job.versions(self.label, reference)
        return result

    def _timing(self, label: str, times: Times) -> Timing:
        load_seconds = self.run.get_session(label).load_seconds
        return Timing(label, times.median, times.low, times.high, times.runs, load_seconds)
