"""The Python API. Engines run in worker processes, so the caller's own runtimes are never touched."""

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from parity_run.defaults import DIAGNOSIS_SECONDS, REPRODUCERS
from parity_run.errors import UsageError as UsageError
from parity_run.pipeline import DiagnosisOptions, Pipeline
from parity_run.report import write_report as write_report
from parity_run.report.summary import verdict
from parity_run.report.text import case_body, for_log, one_line
from parity_run.results import CaseResult as CaseResult
from parity_run.results import OutputResult
from parity_run.results import Run as Run

if TYPE_CHECKING:
    import onnx

    from parity_run.suite import Suite

StrPath = str | os.PathLike[str]


class ParityError(AssertionError):
    """`assert_parity` did not hold. `run` has every case."""

    run: Run


@dataclass
class Comparison(OutputResult):
    """The measurements of two arrays. It is true only where they agree, so it can be asserted."""

    def __bool__(self) -> bool:
        return self.problem is None and self.elements > 0

    def __repr__(self) -> str:
        return f"<Comparison: {self.message or self.warning or f'agree within {self.tolerance}'}>"


class _BriefRun(Run):
    def __bool__(self) -> bool:
        """So that `assert run(...)` cannot pass on a failed run."""
        return self.exit_code == 0

    def __repr__(self) -> str:
        """A notebook prints what a cell's last line returns, and the whole record can be megabytes."""
        return f"<Run: {verdict(self)[0]}>"


def run(
    *suites: StrPath,
    keywords: str = "",
    tags: str | Iterable[str] = (),
    engines: str | Iterable[str] = (),
    reference: str | None = None,
    shard: tuple[int, int] | None = None,
    strict: bool = False,
    offline: bool = False,
    exit_first: bool = False,
    jobs: int | None = None,
    cluster: str | None = None,
    diagnose: float = DIAGNOSIS_SECONDS,
    reproducers: StrPath = REPRODUCERS,
    baseline: StrPath | None = None,
    fail_on: str | Iterable[str] = (),
    changed: bool = False,
) -> Run:
    """Run suite files and folders of them as the command does, and print nothing.

    A failed case raises nothing: look at `exit_code` and `cases`. A wrong call or suite raises UsageError.
    `diagnose` is the seconds that the search for causes may take in all; 0 turns it off.
    """
    if not suites:
        raise UsageError("run: name at least one suite.")
    if any(str(suite).lower().endswith(".onnx") for suite in suites):
        raise UsageError("run: takes suites. For a model, call assert_parity.")
    if shard and not 1 <= shard[0] <= shard[1]:
        raise UsageError("run: shard: expected (I, N) with I from 1 to N, such as (1, 3).")
    if jobs is not None and jobs < 1:
        raise UsageError("run: jobs: expected a whole number from 1 up.")

    with Pipeline(jobs, cluster) as pipeline:
        if not changed:  # then there may be nothing to run
            pipeline.warm()
        from parity_run.baseline.history import History, HistoryOptions
        from parity_run.jobs import JobOptions
        from parity_run.plan import Selection

        selection = Selection(keywords, _several(tags), _several(engines), reference, shard, strict)
        plan = pipeline.plan([Path(suite) for suite in suites], selection)
        if not changed:
            pipeline.warm(len(plan.jobs))
        options = JobOptions(strict=strict, offline=offline, exit_first=exit_first, sketches=True)
        kinds = tuple(kind.strip() for words in _several(fail_on) for kind in words.split(","))
        earlier = HistoryOptions(Path(baseline) if baseline else None, kinds, changed, bool(cluster))
        diagnosis = DiagnosisOptions(diagnose, Path(reproducers))
        return _finished(pipeline.run(plan, options, diagnosis, follower=History(earlier, plan, selection)))


def assert_parity(
    model: StrPath | onnx.ModelProto,
    inputs: Any = None,
    *,
    diagnose: float = DIAGNOSIS_SECONDS,
    reproducers: StrPath = REPRODUCERS,
    **settings: Any,
) -> Run:
    """Raise ParityError unless the engines' outputs were compared, and agree.

    `inputs` is one array or tensor, a list of them in the model's order, or a mapping by name; a dict in
    place of an array is a suite's input spec. The other keywords are a suite's model keys, and `reference`
    may also be the module or callable that the file was exported from.
    """
    __tracebackhide__ = True  # pytest shows the caller's line
    if "path" in settings:
        raise UsageError("assert_parity: path: give the model as the first argument.")
    with tempfile.TemporaryDirectory(prefix="parity-run-") as scratch, Pipeline() as pipeline:
        pipeline.warm()
        from parity_run.api_arguments import leaves_inputs_to_guess, model_entry, settings_like_examples

        diagnosis = DiagnosisOptions(diagnose, Path(reproducers))
        entry = model_entry(pipeline.pool, model, inputs, settings, Path(scratch))
        result = _run_entry(pipeline, entry, leaves_inputs_to_guess(inputs, settings), diagnosis)
        is_probed = result and any(case.traits.varies_inputs for case in result.cases)
        if is_probed and (alike := settings_like_examples(entry, inputs, settings)):
            _take_probes(_run_entry(pipeline, _select_probes(entry | alike), True, diagnosis), result)
    for case in result.cases:  # there is no suite file to point at, and the arrays' files are gone
        case.file = case.rerun = ""
        message = re.sub(r"^assert_parity(:0)?: ", "", case.message)
        case.message = re.sub(re.escape(scratch) + r".input_\d+\.npy", "the array", message)
    # A model that `skip` or `expect` kept from running is as unchecked as one that is missing.
    checked = {case.model for case in result.cases if case.compared}
    shown = [case for case in result.cases if case.red] or [
        case for case in result.cases if case.model not in checked
    ]
    if shown:
        bodies = [f"{case.outcome.upper()} {one_line(case.id)}\n{case_body(case)}" for case in shown]
        error = ParityError(for_log("\n\n".join([verdict(result)[0], *bodies])))
        error.run = result
        raise error
    _warn_of_weak_passes(result)
    return result


def compare_arrays(
    got: Any, reference: Any, *, allow_nan: bool = False, allow_cast: bool = False, **tolerance: Any
) -> Comparison:
    """Judge two arrays or tensors as a suite judges an output. The other keywords are its `tolerance`."""
    from parity_run.api_arguments import as_array, plain
    from parity_run.compare import compare_tensors
    from parity_run.errors import UnusableError
    from parity_run.tensors import native

    (entry,) = _suite_of("compare_arrays", {"path": "unused", "tolerance": plain(tolerance)}).entries
    written = entry.model.tolerance
    arrays = native(as_array(got, "got")), native(as_array(reference, "reference"))
    try:
        result = compare_tensors("got", *arrays, written, allow_nan=allow_nan, allow_cast=allow_cast)
    except UnusableError as error:
        raise UsageError(str(error)) from None
    if not (result.problem or result.elements):
        result.message = "no value was compared"
    return Comparison(**vars(result))


def _run_entry(
    pipeline: Pipeline, entry: Mapping[str, Any], guessed: bool, diagnosis: DiagnosisOptions
) -> Run:
    from parity_run.jobs import JobOptions
    from parity_run.plan import Selection, make_plan

    plan = make_plan([_suite_of("assert_parity", entry)], Selection(strict=True))
    plan = replace(plan, jobs=[replace(job, guessed=guessed) for job in plan.jobs])
    return _finished(pipeline.run(plan, JobOptions(strict=True, sketches=True), diagnosis))


def _select_probes(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return `entry` with only the `probe` check, and without `ops`, which is an error without `facts`."""
    engines = {label: keys and {**keys, "ops": None} for label, keys in (entry.get("engines") or {}).items()}
    return {**entry, "checks": "probe", "engines": engines}


def _take_probes(probed: Run, result: Run) -> None:
    """In the place of those on the caller's own arrays, which probes leave as they are."""
    import warnings

    taken = {}
    for case in probed.cases:
        if case.fault and case.fault.engine == case.reference and case.fault.kind == "refused":
            advice = "Describe the inputs, as a suite does"
            warnings.warn(
                for_log(f"no probe was made: on random inputs, {case.fault}\n{advice}"), stacklevel=3
            )
        else:
            taken[case.id] = case
    result.cases = [taken.get(case.id, case) for case in result.cases]
    result.seconds += probed.seconds


def _finished(result: Run) -> Run:
    if result.interrupted:
        raise KeyboardInterrupt
    return _BriefRun(**vars(result))


def _suite_of(function: str, entry: Mapping[str, Any]) -> Suite:
    """A suite of one model, whose mistakes are told as those of a call."""
    from parity_run.suite import SuiteError, suite_from_data

    try:
        return suite_from_data({"models": [entry]}, function)
    except SuiteError as error:
        raise UsageError(str(error).replace("models[0].", "").replace("models[0]: ", "")) from None


def _warn_of_weak_passes(result: Run) -> None:
    import warnings

    for text in dict.fromkeys(output.warning for case in result.cases for output in case.outputs):
        if text:
            warnings.warn(for_log(text), stacklevel=3)


def _several(words: str | Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)
