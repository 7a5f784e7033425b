"""The base class of the checks that compare an engine's outputs with expected ones."""

from collections import Counter
from dataclasses import replace
from typing import Any

from parity_run.checks.core.step_check import StepCheck
from parity_run.compare.advice import AdviceOverSteps
from parity_run.evaluate.point_run import PointRun
from parity_run.jobs import Case
from parity_run.results import CaseResult, Extent, Fault, Outcome, OutputResult, deciding, share_used
from parity_run.tensors import Tensors

_MOST_SHOWN = 5


class Agreement(StepCheck):
    """It goes on past a step that differs, so that the results have the error at each."""

    excusable = ("run_error", "mismatch")
    stored = False

    def __init__(self, case: Case, run: PointRun) -> None:
        super().__init__(case, run)
        self._errors: list[float | None] = []
        self._shares: list[float | None] = []
        self._wrong_steps: list[int] = []
        self._shown: list[OutputResult] = []
        self._failure: tuple[int, str] | None = None
        self._excused: str | None = None
        self._advice = AdviceOverSteps()
        self._compared = self._compared_steps = 0
        self._element_counts, self._nonempty_steps = Counter[str](), Counter[str]()

    @property
    def differs(self) -> bool:
        return self._failure is not None

    @property
    def is_excused(self) -> bool:
        return self._excused is not None

    def compared(self, got: Tensors, trusted: Tensors) -> list[OutputResult]:
        return self.rules.compare(got, trusted, self.stored, sketch=self.open_job.options.sketches)

    def judge(self, got: Tensors, trusted: Tensors, problems: list[OutputResult]) -> None:
        rules, run = self.rules, self.run
        problems = [*problems, *rules.declared(got, run.feed.sizes, run.step)]
        results = self.compared(got, trusted)
        if problems:
            named = {problem.name for problem in problems}
            results = [*problems, *(result for result in results if result.name not in named)]
        self._errors.append(
            max((result.max_abs for result in results if result.max_abs is not None), default=None)
        )
        self._shares.append(share_used(results))
        self._advice.add(results)
        if any(result.problem for result in results):
            self._wrong_steps.append(run.step)
        self._compared += sum(result.elements for result in results)
        for result in results:
            if result.dtype:
                self._element_counts[result.name] += result.compared_elements
                self._nonempty_steps[result.name] += result.compared_elements > 0
        if any(result.elements or self.stored for result in results):
            self._compared_steps += 1
        wrong = [result for result in results if result.problem]
        if self._failure and not (self._may_be_outvoted and any(one.problem != "values" for one in wrong)):
            return
        if wrong:
            objection = self._objection(wrong, got, trusted)
            if objection is not None:
                self._failure, self._shown = (run.step, self.located(_listed(wrong) + objection)), results
                return
            self._excused = self._excused or self.located(_listed(wrong))
        if _concern(results) > _concern(self._shown):
            self._shown = results

    @property
    def _may_be_outvoted(self) -> bool:
        """A data set excuses some samples whose values differ, so that must not hide what comes after it."""
        return self.case.whole_set and all(one.problem in (None, "values") for one in self._shown)

    def _objection(self, wrong: list[OutputResult], got: Tensors, trusted: Tensors) -> str | None:
        """None where the suite expects this mismatch; else what to add to the message."""
        mismatch = self.expectation.entry.mismatch
        if mismatch is None:
            return ""
        if any(result.problem != "values" or result.dtype == "string" for result in wrong):
            return "\n`expect.mismatch` excuses differing finite values, and nothing else."
        bound = mismatch.within
        if bound is None:
            return None
        if bound.abs is not None and bound.rel is None and bound.preset is None:
            bound = replace(bound, rel=0)
        names = {result.name for result in wrong}
        bounded = self.rules.compare(got, trusted, self.stored, bound)
        beyond = [result for result in bounded if result.problem and result.name in names]
        return (
            f"\nThat is worse than the expected mismatch, within {beyond[0].tolerance}." if beyond else None
        )

    def after_fault(self, fault: Fault) -> CaseResult:
        """A mismatch at an earlier step comes first: an expected `run_error` must not hide it."""
        if not self._failure:
            return super().after_fault(fault)
        is_expected = fault.engine == self.label and self.expectation.covers("run_error", fault)
        if self._may_be_outvoted and not is_expected:
            return super().after_fault(fault)
        self.notes.append(self.located(str(fault)))
        return self.conclude()

    def conclude(self) -> CaseResult:
        if self._failure and not self.ended:
            step, message = self._failure
            return self.result("failed", message, failed_step=step if self.run.feed.steps > 1 else None)
        if self.ended:
            return self.ended
        stored_as_empty = self.stored and self._shown and all(0 in one.shape for one in self._shown)
        if not self._compared and not stored_as_empty:
            message = "nothing was compared: every output is empty, ignored or unchecked"
            return self.result("failed", message, failed_step=None)
        if self._excused:
            message = f"{self.label} differs, as expected{self.expectation.reason}\n{self._excused}"
            return self.result("passed", message, expected=True)
        return super().conclude()

    def passed(self) -> str:
        largest = max((error for error in self._errors if error is not None), default=0)
        compared, taken = self._compared_steps, len(self._errors)
        steps = ""
        if taken > 1:
            steps = f" over {taken} steps" if compared == taken else f" at {compared} of {taken} steps"
        trusted = "the golden file" if self.stored else self.job.reference
        decided = deciding(self._shown)
        figure = f"{decided[0]} {decided[1]:.6g}" if decided else f"largest difference {largest:.2g}"
        return f"{self.label} agrees with {trusted}{steps} ({figure})"

    def result(self, outcome: Outcome, message: str, **details: Any) -> CaseResult:
        if self.run.feed.steps > 1:
            details.update(step_errors=self._errors, step_shares=self._shares, wrong_steps=self._wrong_steps)
        if self._element_counts:
            steps, nonempty_steps = len(self._errors), dict(self._nonempty_steps)
            details["extent"] = Extent(
                dict(self._element_counts), steps, steps, nonempty_steps=nonempty_steps
            )
        result = super().result(outcome, message, outputs=self._shown, **details)
        result.revise_outputs(self._advice.correct)
        return result


def _listed(wrong: list[OutputResult]) -> str:
    rest = [f"and {len(wrong) - _MOST_SHOWN} more outputs"] if len(wrong) > _MOST_SHOWN else []
    return "\n".join([*(result.message for result in wrong[:_MOST_SHOWN]), *rest])


def _concern(results: list[OutputResult]) -> tuple[bool, float]:
    """Of the steps that do not fail, the results keep the one that ranks highest here."""
    used = max((result.tolerance_used or 0 for result in results), default=-1)
    return any(result.problem for result in results), used
