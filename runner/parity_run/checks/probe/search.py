"""Tries the probes of one engine in turn, up to the first that shows a fault."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from parity_run.checks.probe.precision import agree_in_float32, has_reduced_precision, uses_half_precision
from parity_run.checks.probe.probe_check import STEPS, DroppedError, FirstSteps, ProbeCheck, RefusedError
from parity_run.checks.probe.reach import Reach
from parity_run.checks.probe.settings import Probe, Trial
from parity_run.checks.probe.sizes import SizeProbes
from parity_run.checks.probe.values import ValueProbes
from parity_run.checks.probe.wording import about_failure, listed
from parity_run.errors import UnusableError, some
from parity_run.evaluate.output_rules import fits
from parity_run.evaluate.point_run import PointRun
from parity_run.results import CaseResult, Fault, ProbeRecord, ProbeStatus, share_used
from parity_run.sessions.faults import EngineError, is_oversized_allocation

if TYPE_CHECKING:
    from parity_run.checks.probe.mismatch_classifier import MismatchClassifier

_MOST_NAMES = 5
_MOST_OTHER_POINTS = 32
_WITHIN_NOISE = "the difference is within the reference's rounding noise"


class ProbeSearch:
    def __init__(self, usual: FirstSteps, usual_result: CaseResult) -> None:
        """The engine agrees on the usual input, or differs as the suite expects."""
        reference = usual.reference
        self._reference, self._usual = reference, usual
        self._open_job, self._openings = reference.open_job, reference.openings
        self._job, self._label = self._open_job.job, usual.label
        self._reach = Reach(usual.rules.names, reference.decisions)
        usual.add_to(self._reach)
        self._expected = usual_result if usual_result.expected else None
        self._worst = usual_result
        self._made: list[Probe] = []
        self._unjudged: dict[str, list[Probe]] = {}
        """By the reason."""
        self._records: list[ProbeRecord] = []
        self._classifier: MismatchClassifier | None = None

    def result(self) -> CaseResult:
        try:
            for trial in self._trials():
                if failure := self._try(trial):
                    return replace(failure, probes=self._records)
            return replace(self._summary(), probes=self._records)
        finally:
            if self._classifier:
                self._classifier.close()

    def _get_classifier(self) -> MismatchClassifier:
        # Imported after the first mismatch, since it needs protobuf.
        from parity_run.checks.probe.mismatch_classifier import MismatchClassifier

        if not self._classifier:
            self._classifier = MismatchClassifier(
                self._reference, self._usual.rules, self._usual.default_outputs
            )
        return self._classifier

    def _trials(self) -> Iterator[Trial]:
        values = ValueProbes(self._openings)
        engines = [self._job.engines[label] for label in self._usual.labels]
        if self._openings.axes and not any(engine.is_pinned or engine.pulse for engine in engines):
            usual = [*self._openings.feed.at(0).values(), *self._usual.trusted[0].values()]
            launched = any(engine.launcher for engine in engines)
            yield from SizeProbes(self._openings, sum(array.nbytes for array in usual), launched).trials()
        yield from values.ids_and_masks()
        if reason := self._find_precision_limit():
            for trial in (*values.asked_for(), *values.ranges()):
                self._record_omitted(trial, reason)
            return
        yield from values.asked_for()
        yield from values.ranges()
        for probe in values.further_ranges():
            if self._reach.has_unseen_sides and self._reaches_more(probe):
                yield [probe]

    @cached_property
    def _has_own_file(self) -> bool:
        return any(self._job.path_of(label) != self._job.model.path for label in self._usual.labels)

    def _find_precision_limit(self) -> str | None:
        """Return the reason why other value ranges are not valid tests, or None if they are.

        A float16 or quantized model may overflow or saturate outside the range that it was made for.
        """
        openings = self._openings
        if not openings.values:
            return None
        has_cast = openings.has_any(frozenset({"Cast"}))
        if self._usual.rules.half or uses_half_precision(
            openings.signature, has_cast, lambda: openings.graph
        ):
            return "the model runs in half precision"
        files = {label: self._open_job.files.of(label) for label in self._usual.labels if self._has_own_file}
        for label, file in files.items():
            if file.onnx and has_reduced_precision(file):
                return f"the file of {label} is quantized or uses 16-bit floats"
        for label, file in files.items():
            if not file.onnx and not agree_in_float32(self._usual.default_outputs):
                return (
                    f"the file of {label} is not ONNX and may be quantized or float16 "
                    "(its outputs on the default input do not show float32 accuracy)"
                )
        return None

    def _record_omitted(self, trial: Trial, reason: str) -> None:
        """Record the probes of `trial` as dropped, without running them."""
        for probe in trial:
            input_digest = None
            with suppress(UnusableError):
                input_digest = self._reference.run_of(probe).compute_input_digest(STEPS)
            self._records.append(ProbeRecord(probe.kind, "dropped", input_digest, reason=reason))
            self._unjudged.setdefault(reason, []).append(probe)

    def _reaches_more(self, probe: Probe) -> bool:
        run = self._reference.run_of(probe)
        next(iter(run))
        return self._reach.would_gain(self._reference.decided(run))

    def _try(self, trial: Trial) -> CaseResult | None:
        """A failure, if the trial shows one."""
        dropped: tuple[str, Probe] | None = None
        for probe in trial:
            try:
                check, result = self._run(probe)
            except DroppedError as error:
                dropped = dropped or (str(error), probe)
                self._records.append(
                    ProbeRecord(probe.kind, "dropped", error.input_digest, reason=str(error))
                )
                if isinstance(error, RefusedError) and error.fault.kind in ("timeout", "memory"):
                    break
                continue
            self._records.append(_create_record(check, result))
            if result.red:
                return self._failure(probe, result)
            self._keep(check, result)
            break
        if dropped:
            self._unjudged.setdefault(dropped[0], []).append(dropped[1])
        return None

    def _run(self, probe: Probe) -> tuple[ProbeCheck, CaseResult]:
        """Raises DroppedError."""
        try:
            check = ProbeCheck(probe, self._usual, self._get_classifier)
        except UnusableError:
            raise DroppedError("the suite's other settings do not allow it") from None
        try:
            return check, self._finish_check(check)
        except DroppedError as error:
            error.input_digest = check.input_digest
            raise

    def _finish_check(self, check: ProbeCheck) -> CaseResult:
        """Run `check` and return its result. Raise DroppedError if the probe is not a valid test."""
        probe = check.probe
        if probe.resizes and self._has_own_file:
            self._check_files_take(check.run)
        result = check.finish(self._reach.has_unseen_sides)
        if result.fault and result.fault.engine != self._label:
            raise RefusedError(EngineError(result.fault))
        if result.red and result.fault and (excuse := self._excuse(probe, result.fault)):
            raise DroppedError(excuse)
        if result.outcome == "error" and not result.fault:
            raise DroppedError("the suite's other settings do not allow it")
        if check.differs and check.blames_reference:
            result.blame = self._job.reference
        return result

    def _check_files_take(self, run: PointRun) -> None:
        for label in self._usual.labels:
            names = self._job.engines[label].names
            declared = {port.name: port.shape for port in self._open_job.files.of(label).signature.inputs}
            for name, shape in run.feed.shapes.items():
                dims = declared.get(names.get(name, name))
                if dims and not fits(shape, [dim if isinstance(dim, int) else None for dim in dims]):
                    raise DroppedError(f"the file of {label} fixes that size")

    def _excuse(self, probe: Probe, fault: Fault) -> str | None:
        """Why a failure to run at another size is no fault of the engine's, if so."""
        if is_oversized_allocation(fault, probe.growth):
            return None
        if probe.resizes and fault.kind == "refused" and not self._open_job.files.of(self._label).onnx:
            return f"the file of {self._label} may fix that size"
        if probe.growth > 1 and fault.kind == "memory":
            return f"{self._label} runs out of memory"
        # Only a run that should have ended long before counts as a hang.
        expected_seconds = self._usual.run.seconds.get(self._label, 0) * max(probe.growth, 1) ** 2
        if probe.growth > 1 and fault.kind == "timeout" and 10 * expected_seconds > self._job.model.timeout:
            return f"{self._label} needs more than the `timeout`"
        return None

    def _keep(self, check: ProbeCheck, result: CaseResult) -> None:
        probe = check.probe
        if result.expected:
            self._expected = self._expected or replace(result, message=f"on {probe.kind}, {result.message}")
        elif check.within_noise:
            self._unjudged.setdefault(_WITHIN_NOISE, []).append(probe)
            if not any(check.trusted):
                return
        elif _tolerance_used(result) > _tolerance_used(self._worst):
            self._worst = result
        if not check.within_noise:
            self._made.append(probe)
        else:
            check.decided = []
        check.add_to(self._reach)

    def _failure(self, probe: Probe, result: CaseResult) -> CaseResult:
        """Of the one input that does it, where one does."""
        for name, keys in probe.inputs.items() if len(probe.inputs) > 1 and not probe.resizes else ():
            if result.fault and result.fault.kind == "timeout":
                break
            alone = replace(probe, inputs={name: keys})
            try:
                _, other = self._run(alone)
            except DroppedError:
                continue
            if other.red:
                probe, result = alone, other
                break
        result.probe = probe.recorded(self._openings.feed.point)
        result.message = about_failure(probe, result.message, self._openings)
        return result

    def _summary(self) -> CaseResult:
        result = self._expected or self._worst
        result.notes = list(self._notes())
        result.dims, result.step_errors = self._openings.feed.dims, []
        for output in result.outputs:
            output.warning = ""  # that zeros give zeros says nothing of the other probes
        blank = self._blank_outputs()
        if blank and not self._openings.has_real_data and not (self._expected and self._expected.fault):
            names = some([f'"{name}"' for name in blank], _MOST_NAMES)
            message = (
                f"nothing about the output {names} was checked: it is empty or NaN on every generated input. "
                "Give the model real data with `file` or `samples`, or set `ignore: true` on that output"
            )
            return replace(result, outcome="error", message=message, expected=False, outputs=[])
        if result.expected:
            return result
        if not self._made and self._unjudged:
            return replace(result, message="no probe was made: none could be judged", outputs=[])
        if not self._made:
            message = f"no probe was made: the suite leaves nothing open that may vary on {self._label}"
            return replace(result, message=message, outputs=[])
        steps = min(self._openings.feed.steps, STEPS)
        result.message = (
            f"{self._label} agrees with {self._job.reference} on {len(self._made)} more "
            f"input{'s' * (len(self._made) > 1)}{f' over {steps} steps' * (steps > 1)}: {listed(self._made)}"
        )
        return result

    def _notes(self) -> Iterator[str]:
        for reason, probes in self._unjudged.items():
            status = "inconclusive" if reason == _WITHIN_NOISE else "not judged"
            yield f"{status}, since {reason}: {listed(probes)}"
        yield from self._reach.unreached_branches()
        if self._made:
            yield from self._reach.unchanged_outputs()

    def _blank_outputs(self) -> list[str]:
        """The model's other cases and later steps count too."""
        reach = self._reach
        for point in islice(self._job.points, _MOST_OTHER_POINTS):
            if not reach.blank or self._openings.has_real_data:
                break
            try:
                run = PointRun(self._open_job, self._open_job.feed(point))
                for _ in run:
                    reach.add_outputs(run.get_outputs(self._job.reference))
                    if not reach.blank:
                        break
            except EngineError, UnusableError:
                continue
        return reach.blank


def _create_record(check: ProbeCheck, result: CaseResult) -> ProbeRecord:
    status: ProbeStatus = "agreed"
    if result.red:
        status = "failed"
    elif result.expected:
        status = "expected"
    elif check.within_noise:
        status = "inconclusive"
    reason = _WITHIN_NOISE if status == "inconclusive" else ""
    return ProbeRecord(
        check.probe.kind, status, check.input_digest, share_used(result.outputs), result.max_abs, reason
    )


def _tolerance_used(result: CaseResult) -> float:
    return max((output.tolerance_used or 0 for output in result.outputs), default=0)
