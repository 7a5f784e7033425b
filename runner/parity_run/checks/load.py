"""`load`: checks that an engine loads the model, at every shape that it is pinned to."""

from typing import NamedTuple

from parity_run.check_registry import CHECKS
from parity_run.checks.core.sampled_sizes import refusal_of_size
from parity_run.checks.core.step_check import outcome_of, stale_verdict
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.output_rules import OutputRules
from parity_run.inputs.names import input_specs
from parity_run.jobs import Case
from parity_run.results import CaseResult, Fault
from parity_run.sessions.prepare import Pins


class LoadAttempt(NamedTuple):
    pins: Pins
    dims: dict[str, int]
    fault: Fault | None
    seconds: float


def check_load(open_job: OpenJob, case: Case) -> CaseResult:
    assert case.engine
    label, job = case.engine, open_job.job
    if not any(CHECKS[kind].runs_model for kind in job.model.checks):  # no other case validates the names
        input_specs(job.model, open_job.signature, job.origin)
        OutputRules(job, open_job.signature, label)
    loads = load_each_shape(open_job, label)
    result = _verdict(open_job, case, label, loads)
    notes = (note for load in loads for note in open_job.preparation_notes(label, load.pins))
    result.notes += dict.fromkeys(notes)
    result.versions, result.coverage = open_job.versions(label), open_job.files.coverage
    result.details = open_job.details(label)
    return result


def _verdict(open_job: OpenJob, case: Case, label: str, loads: list[LoadAttempt]) -> CaseResult:
    job, expectation = open_job.job, open_job.expectation(label)
    for load in loads:
        if load.fault and not expectation.covers("load_error", load.fault):
            shapes = ", ".join(f"{name} {list(shape)}" for name, shape in load.pins.items())
            pinned = f"\nIt was pinned to {shapes}." if load.pins else ""
            message = f"{load.fault}{pinned}{expectation.contrast('load_error')}"
            return job.result(case, outcome_of(load.fault), message, dims=load.dims, fault=load.fault)
    if fault := find_first_fault(loads):
        message = f"{label} does not load the model, as expected{expectation.reason}\n{fault}"
        return job.result(case, "passed", message, fault=fault, expected=True)
    message = f"{label} loads the model" + (f" at {len(loads)} shapes" if len(loads) > 1 else "")
    seconds = sum(load.seconds for load in loads)
    if expectation.has("load_error"):
        outcome, message = stale_verdict(open_job.options, message, "load_error")
        return job.result(case, outcome, message, stale=True, engine_seconds=seconds)
    return job.result(case, "passed", message, engine_seconds=seconds)


def find_first_fault(loads: list[LoadAttempt]) -> Fault | None:
    return next((load.fault for load in loads if load.fault), None)


def load_each_shape(open_job: OpenJob, label: str) -> list[LoadAttempt]:
    """One for each shape that the engine is pinned to, but for sampled sizes that the reference refuses."""
    if not open_job.job.engines[label].is_pinned:
        return [_try_load(open_job, label, {}, {})]
    by_shape = {repr(open_job.pinned_point(point).pins[label]): point for point in open_job.job.points}
    loads, at_refused_sizes = [], []
    for point in by_shape.values():
        pinned = open_job.pinned_point(point)
        load = _try_load(open_job, label, pinned.pins[label], pinned.dims)
        if load.fault and label != open_job.job.reference and refusal_of_size(open_job, point):
            at_refused_sizes.append(load)
        else:
            loads.append(load)
    return loads or at_refused_sizes


def _try_load(open_job: OpenJob, label: str, pins: Pins, dims: dict[str, int]) -> LoadAttempt:
    outcome = open_job.try_load(label, pins)
    if isinstance(outcome, Fault):
        return LoadAttempt(pins, dims, outcome, 0.0)
    return LoadAttempt(pins, dims, None, outcome)
