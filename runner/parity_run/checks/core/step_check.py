"""What every case that runs an engine shares: how a failure, expected or not, becomes its outcome."""

from collections.abc import Iterator
from typing import Any

from parity_run.errors import UnusableError
from parity_run.evaluate.expectations import ExpectKey
from parity_run.evaluate.output_rules import OutputRules
from parity_run.evaluate.point_run import PointRun
from parity_run.inputs.feed import Feed
from parity_run.jobs import Case, JobOptions
from parity_run.results import CaseResult, Fault, Outcome
from parity_run.sessions.faults import EngineError
from parity_run.spec import Engine, Model, SampledSizes


class StepCheck:
    """One case at one point. A subclass implements `observe`, which is called at each step, and `passed`."""

    excusable: tuple[ExpectKey, ...] = ("run_error",)
    """The keys of `expect` that are stale when it passes."""
    rules: OutputRules

    def __init__(self, case: Case, run: PointRun) -> None:
        assert case.engine
        self.case, self.run, self.label = case, run, case.engine
        self.open_job = run.open_job
        self.job = run.open_job.job
        self.engine = self.job.engines[self.label]
        self.labels = self.job.get_required_labels(case)
        self.expectation = self.open_job.expectation(self.label)
        self.notes = list(_idle_settings(self.job.model, self.engine, run.feed))
        self.ended: CaseResult | None = None
        self._loaded = False

    def observe(self) -> str | None:
        """Look at the current step. A text says why the case fails, and ends it."""
        raise NotImplementedError

    def passed(self) -> str:
        """The message of a case that got through every step."""
        raise NotImplementedError

    def take_step(self) -> None:
        try:
            self.ended = self._outcome_of_step()
        except (UnusableError, OSError) as error:
            self.ended = self.result("error", str(error))

    def _outcome_of_step(self) -> CaseResult | None:
        """None where the case goes on."""
        try:
            if not self._loaded:
                self.rules = OutputRules(self.job, self.open_job.signature, *self.labels)
                for label in self.labels:
                    self.run.get_session(label)
                    self.notes += self.open_job.preparation_notes(
                        label, self.open_job.pins(label, self.run.feed)
                    )
                self._loaded = True
            problem = self.observe()
        except EngineError as error:
            return self.after_fault(error.fault)
        return self.result("failed", self.located(problem)) if problem else None

    def conclude(self) -> CaseResult:
        if self.ended:
            return self.ended
        watched = self.excusable
        if "load" not in self.job.model.checks:  # then no other case would tell
            watched = ("load_error", *watched)
        stale = [key for key in watched if self.expectation.has(key)]
        if stale and not self.open_job.fails_somewhere.get((self.label, self.case.kind)):
            outcome, message = stale_verdict(self.open_job.options, self.passed(), stale[0])
            return self.result(outcome, message, stale=True)
        return self.result("passed", self.passed())

    def after_fault(self, fault: Fault) -> CaseResult:
        expectation = self.expectation
        if fault.engine != self.label:
            message = self.located(f"nothing to compare with: the reference {fault}")
            return self.result("error", message, fault=fault)
        if not self._loaded:
            if expectation.covers("load_error", fault):
                message = f"{self.label} does not load the model, as expected{expectation.reason}"
                return self.result("skipped", message, fault=fault, expected=True)
            message = f"not run, since {fault}{expectation.contrast('load_error')}"
            return self.result("error", message, fault=fault)
        if expectation.covers("run_error", fault):
            message = f"{self.label} fails to run, as expected{expectation.reason}\n{fault}"
            return self.result("passed", message, fault=fault, expected=True)
        message = self.located(f"{fault}{expectation.contrast('run_error')}")
        return self.result(outcome_of(fault), message, fault=fault)

    def located(self, text: str) -> str:
        position = self.run.feed.position(self.run.step) if self._loaded else ""
        return f"{position}: {text}" if position else text

    def result(self, outcome: Outcome, message: str, **details: Any) -> CaseResult:
        feed = self.run.feed
        if outcome != "passed" and self._loaded and feed.steps > 1:
            details.setdefault("failed_step", self.run.step)
        return self.job.result(
            self.case,
            outcome,
            message,
            versions=self.open_job.versions(*self.labels),
            details=self.open_job.details(*self.labels),
            seed=None if feed.stored else feed.point.seed,
            dims=feed.dims,
            notes=self.notes,
            coverage=self.open_job.files.coverage,
            engine_seconds=self.run.seconds.get(self.label),
            **details,
        )


def _idle_settings(model: Model, engine: Engine, feed: Feed) -> Iterator[str]:
    """What the suite writes, so that its author counts on it, and what no case checks."""
    if model.golden and "golden" not in model.checks:
        yield "the golden file's outputs go unchecked, since `checks` lacks golden"
    if engine.ops is not None and "facts" not in model.checks:
        yield "`ops` go unchecked, since `checks` lacks facts"
    if model.steps and feed.steps > model.steps:
        yield f"all {feed.steps} windows are run: beside `window`, `steps` is only the least number"
    for name, sizes in model.dims.items():
        several = isinstance(sizes, SampledSizes) or len(sizes) > 1
        if several and name not in feed.sizes.used and not feed.stored:
            yield f"no input depends on {name}, so its sizes all make the same test"


def outcome_of(fault: Fault) -> Outcome:
    """Of the case whose very subject is the load or run that failed."""
    return "failed" if fault.kind in ("refused", "header") else "error"


def stale_verdict(options: JobOptions, message: str, key: ExpectKey) -> tuple[Outcome, str]:
    advice = f"{message}, but the suite expects a {key}. Update the suite: remove `expect.{key}`"
    return "failed" if options.strict else "passed", advice
