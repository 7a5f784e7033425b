"""One probe of one engine: a parity check that drops what the reference cannot vouch for."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from parity_run.checks.parity import ParityCheck
from parity_run.checks.probe.reach import Reach
from parity_run.checks.probe.reference import Reference
from parity_run.checks.probe.settings import Probe
from parity_run.jobs import Case
from parity_run.results import CaseResult, OutputResult
from parity_run.sessions.faults import EngineError
from parity_run.tensors import Tensors

if TYPE_CHECKING:
    from parity_run.checks.probe.mismatch_classifier import Cause, MismatchClassifier

STEPS = 4
USUAL = Probe("the usual input")


class DroppedError(Exception):
    """The probe is not a valid test. The message is the reason."""

    input_digest: str | None = None


class RefusedError(DroppedError):
    def __init__(self, error: EngineError) -> None:
        super().__init__("the reference refuses it")
        self.fault = error.fault


class FirstSteps(ParityCheck):
    """On the usual input, where it judges as `parity` does."""

    def __init__(self, case: Case, reference: Reference, probe: Probe = USUAL) -> None:
        self._probe_run = reference.run_of(probe)
        super().__init__(case, self._probe_run)
        self.reference, self.probe = reference, probe
        self.default_outputs: list[tuple[Tensors, Tensors]] = []
        """The actual and expected outputs at each step. They are kept only for the default input."""
        self.trusted: list[Tensors] = []
        """At each step, the reference's outputs that were compared."""
        self.decided: list[Tensors] = []

    def finish(self, watch_decisions: bool) -> CaseResult:
        for _ in islice(self.run, STEPS):
            self.take_step()
            if self.ended or self.differs:
                break
            if watch_decisions:
                self.decided.append(self.reference.decided(self.run))
        if self.ended or self.differs or self.is_excused:
            return self.conclude()
        return self.result("passed", "")

    @property
    def input_digest(self) -> str | None:
        return self._probe_run.get_input_digest(STEPS)

    def add_to(self, reach: Reach) -> None:
        for outputs in self.trusted:
            reach.add_outputs(outputs)
        for tensors in self.decided:
            reach.add_decisions(tensors)

    def compared(self, got: Tensors, trusted: Tensors) -> list[OutputResult]:
        results = super().compared(got, trusted)
        self.trusted.append({result.name: trusted[result.name] for result in results})
        if self.probe is USUAL:
            self.default_outputs.append((got, self.trusted[-1]))
        return results


class ProbeCheck(FirstSteps):
    """`finish` raises DroppedError."""

    def __init__(
        self, probe: Probe, usual: FirstSteps, get_classifier: Callable[[], MismatchClassifier]
    ) -> None:
        super().__init__(usual.case, usual.reference, probe)
        self._usual, self._get_classifier = usual, get_classifier
        self.blames_reference = False
        """At the last step with a mismatch, the reference caused every mismatch that exceeds the noise."""
        self.within_noise = False
        """An output was out of tolerance, and the reference's rounding noise explains it."""

    def observe(self) -> None:
        try:
            trusted = self.run.get_outputs(self.job.reference)
        except EngineError as error:
            raise RefusedError(error) from None
        if any(self.rules.declared(trusted, self.run.feed.sizes, self.run.step)):
            raise DroppedError("its outputs would not have the shapes that the suite writes")
        self._usable = [name for name in self.rules.names if self._is_usable(name, trusted)]
        if not self._usable and not self.run.step:
            raise DroppedError("the reference gives no finite result")
        if self.probe.growth < 1 and not self.run.step and self._has_emptied(trusted):
            raise DroppedError("it is too short for the model")
        super().observe()

    def _is_usable(self, name: str, trusted: Tensors) -> bool:
        """Beside an overflow or a NaN, the finite values are not to be trusted either."""
        values = trusted.get(name)
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "fc":
            return True
        finite = np.isfinite(values)
        if finite.all():
            return True
        is_usual = self.probe.may_give_nan or self.rules.of(name).allow_nan
        return bool(finite.any()) and (is_usual or not np.isfinite(self._usual.trusted[0].get(name, 0)).all())

    def _has_emptied(self, trusted: Tensors) -> bool:
        usual = self._usual.trusted[0]
        return any(values.size and not np.size(trusted.get(name, 0)) for name, values in usual.items())

    def compared(self, got: Tensors, trusted: Tensors) -> list[OutputResult]:
        trusted = {name: trusted[name] for name in self._usable if name in trusted}
        actual, expected = _where_finite(got, trusted)
        results = super().compared(actual, expected)
        self.trusted[-1] = trusted
        mismatches = [result for result in results if result.problem]
        if not mismatches:
            return results
        causes = self._get_classifier().classify(self.run, actual, expected, mismatches)
        self.within_noise |= "noise" in causes.values()
        self.blames_reference = set(causes.values()) - {"noise"} == {"reference"}
        self.trusted[-1] = {name: values for name, values in trusted.items() if causes.get(name) != "noise"}
        return [self._apply_cause(result, causes.get(result.name)) for result in results]

    def _apply_cause(self, result: OutputResult, cause: Cause | None) -> OutputResult:
        if cause == "noise":
            return replace(result, problem=None, message="", differing=0, worst=None)
        if cause == "reference":
            result.withdraw_advice()
            result.message += (
                f". The reference {self.job.reference} is at fault: without optimization it agrees with "
                f"{self.label}, and rounding does not explain the difference"
            )
        return result


def _where_finite(got: Mapping[str, object], trusted: Tensors) -> tuple[Tensors, Tensors]:
    """With zeros on both sides wherever the reference has no finite value."""
    ours = {name: values for name, values in got.items() if isinstance(values, np.ndarray)}
    theirs = dict(trusted)
    for name, values in trusted.items():
        comparable = values.dtype.kind in "fc" and name in ours and ours[name].shape == values.shape
        if comparable and not (finite := np.isfinite(values)).all():
            ours[name], theirs[name] = np.where(finite, ours[name], 0), np.where(finite, values, 0)
    return ours, theirs
