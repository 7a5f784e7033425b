"""Runs candidate settings on the baseline runtime, to determine whether they test the model."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from parity_run.engines import BASELINE
from parity_run.errors import UnusableError
from parity_run.evaluate.open_axes import OpenAxes
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.output_rules import OutputRules
from parity_run.evaluate.point_run import PointRun
from parity_run.execute.memory import memory_needed
from parity_run.inputs.feed import Feed
from parity_run.jobs import Job, JobOptions, Precautions
from parity_run.results import Fault
from parity_run.scaffold.candidate import CandidateSettings, EntryRequest
from parity_run.scaffold.heuristics.proposals import DEFAULT_STEPS
from parity_run.scaffold.jobs import build_job, has_suite_default
from parity_run.sessions.faults import EngineError
from parity_run.sessions.host import Host
from parity_run.spec import Engine
from parity_run.suite import SuiteError
from parity_run.tensors import Tensors

_MIN_TIMEOUT_SECONDS = 15
_BYTES_PER_SECOND = 30e6


class UnsuitableInputsError(Exception):
    """The model runs on the inputs, but its outputs cannot be compared."""


class NanError(UnsuitableInputsError):
    pass


TRIAL_ERRORS = (UnsuitableInputsError, UnusableError, SuiteError, EngineError)


class Trial(NamedTuple):
    steps: list[Tensors]
    """The non-empty outputs of each of the first steps."""
    rules: OutputRules
    seconds: float

    def find_differing_outputs(self, other: Trial) -> set[str]:
        """Return the outputs for which a comparison of this trial with `other` fails."""
        names: set[str] = set()
        for expected, actual in zip(self.steps, other.steps, strict=True):
            results = self.rules.compare(actual, expected, stored=False)
            names.update(result.name for result in results if result.problem)
        return names


class TrialRunner:
    def __init__(self, request: EntryRequest, open_job: OpenJob) -> None:
        self._request, self._open_job = request, open_job
        self.signature = open_job.signature

    def get_load_fault(self) -> Fault | None:
        outcome = self._open_job.try_load(BASELINE, {})
        return outcome if isinstance(outcome, Fault) else None

    def run(self, candidate: CandidateSettings, seed_offset: int = 0) -> Trial:
        """Run the first input configuration of `candidate`. Raises one of TRIAL_ERRORS."""
        job = build_job(self._request, candidate.settings)
        run = self._create_run(job, seed_offset)
        rules = OutputRules(job, self.signature, job.reference)
        steps = [_select_comparable(run.get_outputs(BASELINE), rules) for _ in islice(run, DEFAULT_STEPS)]
        if not any(steps):
            raise UnsuitableInputsError("no output is a tensor that holds values")
        return Trial(steps, rules, run.seconds[BASELINE])

    def try_run(self, candidate: CandidateSettings) -> Trial | None:
        """Run `candidate`, and return None if it fails or is unsuitable."""
        try:
            return self.run(candidate)
        except TRIAL_ERRORS:
            return None

    def find_frozen_size(self, candidate: CandidateSettings) -> tuple[str, int] | None:
        """Return (name, size) of a dynamic dimension if the model fails at the sizes near that one."""
        try:
            run = self._create_run(build_job(self._request, candidate.settings))
            next(iter(run))
            axes = OpenAxes(self.signature.inputs, run.get_inputs(BASELINE))
            dim = axes.frozen(self._accepts_inputs)
        except TRIAL_ERRORS:
            return None
        return (dim, axes.sizes[dim]) if dim else None

    def _accepts_inputs(self, inputs: Tensors) -> bool:
        """Return True if the model runs on `inputs`. Raises EngineError if time or memory runs out."""
        try:
            self._open_job.session(BASELINE, {}).run(inputs)
        except EngineError as error:
            if error.fault.kind != "refused":
                raise
            return False
        return True

    def _create_run(self, job: Job, seed_offset: int = 0) -> PointRun:
        point = job.points[0]._replace(seed=job.points[0].seed + seed_offset)
        return PointRun(self._open_job, Feed(job, self.signature, point))


@contextmanager
def open_trial_runner(request: EntryRequest, host: Host, cut: list[str] | None) -> Iterator[TrialRunner]:
    if cut:
        request = request._replace(entry=request.entry | {"cut": cut})
    base = build_job(request, {})
    # Without optimizations the baseline loads quickly, and has none of its optimizer's faults.
    engines = {BASELINE: Engine.plainest(BASELINE, BASELINE)}
    on_baseline = replace(base, model=replace(base.model, engines=engines, reference=BASELINE))
    with open_isolated(request, on_baseline, host) as open_job:
        yield TrialRunner(request, open_job)


def _select_comparable(outputs: Tensors, rules: OutputRules) -> Tensors:
    """Return the outputs that are checked and not empty. Raises NanError."""
    comparable = {
        name: values
        for name, values in outputs.items()
        if name in rules.names and isinstance(values, np.ndarray) and values.size
    }
    for name, values in comparable.items():
        if values.dtype.kind == "f" and np.isnan(values).any() and not rules.of(name).allow_nan:
            raise NanError(f'the output "{name}" holds NaN')
    return comparable


def open_isolated(request: EntryRequest, job: Job, host: Host) -> closing[OpenJob]:
    """Open `job` with each engine in a subprocess, since wrong guesses can crash or hang an engine."""
    return closing(OpenJob(shorten_timeout(request, job), host, JobOptions(), Precautions.isolating(job)))


def shorten_timeout(request: EntryRequest, job: Job) -> Job:
    """Replace the default timeout with a short one that grows with the model, unless the suite sets one."""
    if has_suite_default(request, "timeout"):
        return job
    seconds = round(_MIN_TIMEOUT_SECONDS + memory_needed(job) / _BYTES_PER_SECOND)
    return replace(job, model=replace(job.model, timeout=seconds))
