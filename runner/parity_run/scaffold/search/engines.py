"""Finds the shortest `prepare` with which each engine loads and runs a model, and then runs the entry."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from parity_run.checks.core.point_cases import run_single_case
from parity_run.checks.load import check_load
from parity_run.checks.run_job import run_job
from parity_run.engines import BASELINE, Runtime
from parity_run.errors import UnusableError
from parity_run.evaluate.open_job import OpenJob
from parity_run.evaluate.workarounds import other_prepares
from parity_run.jobs import Case, Job, JobOptions, Precautions
from parity_run.report.text import shorten
from parity_run.results import CaseResult, Fault
from parity_run.scaffold.candidate import CandidateSettings, EntryRequest, Settings
from parity_run.scaffold.jobs import build_job
from parity_run.scaffold.search.trials import open_isolated, open_trial_runner, shorten_timeout
from parity_run.scaffold.search.widening import vary_sizes
from parity_run.scaffold.writing.yaml_text import format_flow
from parity_run.sessions.host import Host
from parity_run.spec import Engine
from parity_run.suite import SuiteError

_MAX_REASON_LENGTH = 80
_MAX_LINE_LENGTH = 120
_MAX_TIMEOUTS = 2
_SUBSTITUTE_LABEL = f"{BASELINE}-unoptimised"


class _PrepareAttempt(NamedTuple):
    keys: Settings
    """The settings under the engine's label."""
    fault: Fault | None
    """The engine's failure to load or run the model."""
    results: list[CaseResult]
    """The case results, starting with `load`."""

    @property
    def is_loaded(self) -> bool:
        return not self.results[0].red


def configure_engines(request: EntryRequest, candidate: CandidateSettings, host: Host) -> None:
    """Add the `engines` settings to `candidate`, and the findings and failures of a run with them."""
    job = build_job(request, candidate.settings)
    searched = {
        label: engine
        for label, engine in job.engines.items()
        if engine.runtime.helpful_steps and not engine.path
    }
    results: list[CaseResult] = []
    unloadable: list[Engine] = []
    for engine in searched.values():
        attempts = list(_try_prepares(request, candidate, host, engine))
        if any(attempt.is_loaded for attempt in attempts):
            results += _set_prepare(candidate, engine, attempts)
        elif _set_expected_load_error(candidate, engine, attempts):
            unloadable.append(engine)
        else:
            results += attempts[0].results
    if unloadable and candidate.is_decoder and _SUBSTITUTE_LABEL not in job.engines:
        _add_substitute(candidate, unloadable[0])
    with open_isolated(request, build_job(request, candidate.settings), host) as open_job:
        for label in open_job.job.engines:
            if label not in searched and label != job.reference:
                results += _check_engine(open_job, label)
        if not any(result.kind == "parity" for result in results) and job.reference not in searched:
            results += _check_engine(open_job, job.reference)  # the reference has not been loaded yet
    if candidate.is_runnable and any(engine.is_pinned for engine in open_job.job.engines.values()):
        _warn_about_frozen_size(request, candidate, host)
    if candidate.is_runnable and _compares_unpinned(open_job.job, results):
        with open_trial_runner(request, host, candidate.settings.get("cut")) as runner:
            vary_sizes(candidate, runner)
    if not any(result.red for result in results):
        results = _run_entry(request, candidate, host)
    passes = [result for result in results if result.compared and result.kind == "parity" and not result.red]
    passes.sort(key=lambda result: result.max_abs or 0)  # report each engine's largest difference
    candidate.findings += {result.engine: result.message for result in passes}.values()
    candidate.failures += [f"{result.name}: {result.message}" for result in results if result.red]


def _warn_about_frozen_size(request: EntryRequest, candidate: CandidateSettings, host: Host) -> None:
    """Warn if the model runs at only one size. No run of the entry shows that, since an engine is pinned."""
    with open_trial_runner(request, host, candidate.settings.get("cut")) as runner:
        frozen = runner.find_frozen_size(candidate)
    if frozen:
        dim, size = frozen
        candidate.warnings.append(
            f"`pin` hides that the file leaves {dim} open, and runs at {dim}={size}, but even on {BASELINE} "
            f"not at {dim}={2 * size}. If tracing froze the size, take it from the tensor's shape and "
            "export again"
        )


def _compares_unpinned(job: Job, results: Sequence[CaseResult]) -> bool:
    compared = {result.engine for result in results if result.compared}
    return any(label in compared and not engine.is_pinned for label, engine in job.engines.items())


def _run_entry(request: EntryRequest, candidate: CandidateSettings, host: Host) -> list[CaseResult]:
    """Run all cases of the entry, as a run of the suite will."""
    job = shorten_timeout(request, build_job(request, candidate.settings))
    return list(run_job(job, host, JobOptions(), Precautions.isolating(job)))


def _try_prepares(
    request: EntryRequest, candidate: CandidateSettings, host: Host, engine: Engine
) -> Iterator[_PrepareAttempt]:
    """Yield an attempt for each `prepare`, up to the first with which the model runs.

    A mismatch also ends the search, because a `prepare` that avoided it would hide a fault.
    """
    label, configured = engine.label, candidate.settings.get("engines", {})
    timeouts = 0
    for keys in _iter_engine_settings(request, candidate, host, engine):
        try:
            job = build_job(request, candidate.settings | {"engines": configured | {label: keys}})
        except SuiteError:
            continue  # `pin` is invalid if shapes grow between steps
        with open_isolated(request, job, host) as open_job:
            results = _check_engine(open_job, label)
        fault = _find_engine_fault(label, results)
        yield _PrepareAttempt(keys, fault, results)
        if fault and fault.kind == "timeout":
            timeouts += 1
        if not fault or fault.kind == "unavailable" or timeouts == _MAX_TIMEOUTS:
            return


def _iter_engine_settings(
    request: EntryRequest, candidate: CandidateSettings, host: Host, engine: Engine
) -> Iterator[Settings]:
    yield candidate.settings.get("engines", {}).get(engine.label, {})
    with open_isolated(request, build_job(request, candidate.settings), host) as open_job:
        yield from (workaround.keys for workaround in other_prepares(engine, open_job))


def _find_engine_fault(label: str, results: Sequence[CaseResult]) -> Fault | None:
    for result in results:
        if result.red and result.fault and result.fault.engine == label:
            return result.fault
    return None


def _set_prepare(
    candidate: CandidateSettings, engine: Engine, attempts: Sequence[_PrepareAttempt]
) -> list[CaseResult]:
    """Set the `prepare` that runs, or else the first that loads, and return the engine's results with it."""
    loading = [attempt for attempt in attempts if attempt.is_loaded]
    chosen = next((attempt for attempt in loading if not attempt.fault), loading[0])
    if chosen.keys and attempts[0].fault:
        reason = _format_reason(attempts[0].fault, engine.runtime)
        candidate.set_value(("engines", engine.label), chosen.keys, f"without this: {reason}")
    if chosen.fault and chosen.fault.text:
        expect = format_flow({"run_error": [_build_error_pattern(chosen.fault, engine.runtime)]})
        candidate.findings.append(
            f"{engine.label} loads the model and fails to run it. To accept that, add `expect: {expect}`"
        )
    return chosen.results


def _set_expected_load_error(
    candidate: CandidateSettings, engine: Engine, attempts: Sequence[_PrepareAttempt]
) -> bool:
    """Set the engine's load error as an expected failure, and return False if there is none to expect."""
    # A timeout has no message to match, and a model that the baseline also rejects is not the engine's fault.
    errors = [(attempt.keys, attempt.fault) for attempt in attempts if attempt.fault and attempt.fault.text]
    if not errors or not candidate.is_runnable:
        return False
    # The error of the last `prepare` is the root cause. Use the first settings that produce it.
    patterns = [_build_error_pattern(fault, engine.runtime) for _, fault in errors]
    keys, fault = errors[patterns.index(patterns[-1])]
    reason = _format_reason(fault, engine.runtime)
    expect = {"load_error": [patterns[-1]], "reason": reason}
    candidate.set_value(
        ("engines", engine.label), keys | {"expect": expect}, "it does not load, with any `prepare`"
    )
    candidate.findings.append(
        f"{engine.label} does not load the model, so nothing is compared on it: {reason}"
    )
    return True


def _add_substitute(candidate: CandidateSettings, unloadable: Engine) -> None:
    name = unloadable.runtime.title or unloadable.use
    keys = Engine.plainest(_SUBSTITUTE_LABEL, BASELINE).written()
    candidate.set_value(("engines", _SUBSTITUTE_LABEL), keys, f"stands in until {name} loads the model")


def _check_engine(open_job: OpenJob, label: str) -> list[CaseResult]:
    """Run the engine's `load`, then its `parity` for each input configuration, up to the first failure."""
    load = Case(f"load[{label}]", "load", label)
    try:
        results = [check_load(open_job, load)]
    except UnusableError as error:
        return [open_job.job.result(load, "error", str(error))]
    parities = [case for case in open_job.job.cases if case.kind == "parity" and case.engine == label]
    for case in parities:
        for point in case.points:
            if results[-1].red:
                return results
            results.append(run_single_case(open_job, case, point))
    return results


def _format_reason(fault: Fault, runtime: Runtime[Any]) -> str:
    return shorten(runtime.gist(fault.text or fault.detail), _MAX_REASON_LENGTH)


def _build_error_pattern(fault: Fault, runtime: Runtime[Any]) -> str:
    """Return an `expect` pattern for `fault`. It omits node numbers, which vary between versions."""
    lines = dict.fromkeys(runtime.key_lines(fault.text))
    pattern = r"[\s\S]*".join(_escape_regex(line[:_MAX_LINE_LENGTH]) for line in lines)
    return re.sub(r"#\d+", r"#\\d+", pattern)


def _escape_regex(text: str) -> str:
    """Escape `text` like `re.escape`, but leave spaces unescaped for readability."""
    return re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", text)
