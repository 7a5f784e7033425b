"""Decide whether the files or an engine make a case fail, and start the corresponding search."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from parity_run.diagnose.core.builder import DiagnosisBuilder
from parity_run.diagnose.core.causes import Cause
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS
from parity_run.diagnose.files.every_node import compare_every_node
from parity_run.diagnose.files.file_pair import FileComparison, FilePair, get_reference_file
from parity_run.diagnose.files.reduced_precision import ReducedPrecisionSearch
from parity_run.diagnose.files.rewritten import TensorMatcher
from parity_run.diagnose.files.trials import Trials
from parity_run.engines import BASELINE
from parity_run.jobs import Point
from parity_run.sessions.host import Host
from parity_run.spec import Engine

_MAX_ENGINE_ERROR_RATIO = 2
"""Engines round a quantized model differently, by up to about the error of the quantization itself."""


def diagnose_files(cause: Cause, host: Host, offline: bool, builder: DiagnosisBuilder) -> Cause | None:
    """Diagnose the two files. Return the cause that remains for the engine search, or None."""
    with ExitStack() as stack:
        case = stack.enter_context(FailingCase(cause, host, offline))
        reference_file = get_reference_file(case)
        if not reference_file.file.onnx:
            return cause
        trials = stack.enter_context(closing(Trials(case, reference_file)))
        worst = trials.points[0]
        try:
            if trials.score(trials.plain_second, trials.plain_first).passed:
                return _select_engine_cause(cause, trials)
        except RUN_ERRORS:
            return cause
        candidate, baseline = case.candidate.label, case.baseline.label
        evidence = [Finding(Evidence.FILES_FAIL_ON_BASELINE, baseline=baseline)]
        if engine_deviates := _engine_deviates(trials, worst):
            evidence.append(Finding(Evidence.ENGINE_ALSO_DEVIATES, candidate=candidate, baseline=baseline))
        report = partial(_report_comparison, builder, evidence)
        report(
            FileComparison(
                Finding(Conclusion.FILES_DIFFER, candidate=candidate, reference=case.job.reference)
            )
        )
        if all(output.problem in (None, "dtype") for output in case.result.outputs):
            return None  # no layer explains a dtype mismatch, and the case's message describes it
        if trials.points[0] != worst:  # on the worst sample, only an engine differs
            case = stack.enter_context(FailingCase(_with_sample(cause, trials.points[0]), host, offline))
        pair = FilePair(case, reference_file, stack)
        if not pair.reduced_precision:
            report(TensorMatcher(pair).compare_files())
            return None
        search = ReducedPrecisionSearch(pair, trials, engine_deviates, lambda: builder.budget_fraction_used)
        for comparison in search.iter_comparisons(pair.reduced_precision):
            report(comparison)
        return None


def compare_nodes_of_files(case: FailingCase, builder: DiagnosisBuilder, cumulative: bool) -> bool:
    """Compare the files node by node. Return False if the engine's nodes should be checked instead."""
    reference_file = get_reference_file(case)
    if not reference_file.file.onnx:
        return False
    with ExitStack() as stack:
        trials = stack.enter_context(closing(Trials(case, reference_file)))
        try:
            if case.result.red and trials.score(trials.plain_second, trials.plain_first).passed:
                return False
        except RUN_ERRORS:
            return False
        compare_every_node(FilePair(case, reference_file, stack), builder, cumulative)
    return True


def _engine_deviates(trials: Trials, point: Point) -> bool:
    if trials.agrees(trials.suspect, trials.plain_second, point):
        return False
    engine_error = trials.distance(trials.suspect, trials.plain_second, [point])
    return engine_error > _MAX_ENGINE_ERROR_RATIO * trials.distance(
        trials.plain_second, trials.plain_first, [point]
    )


def _select_engine_cause(cause: Cause, trials: Trials) -> Cause:
    """For files that agree well enough, select a sample on which they agree and an engine does not."""
    is_source = cause.job.engines[cause.job.reference].runtime.runs_source
    for point in trials.points:
        if trials.agrees(trials.suspect, trials.reference, point):
            continue
        if trials.agrees(trials.plain_second, trials.reference, point):
            return _with_sample(cause, point)
        if not is_source and not trials.agrees(trials.reference, trials.plain_first, point):
            return _with_reference_file(_with_sample(cause, point))
    return cause


def _with_sample(cause: Cause, point: Point) -> Cause:
    case, result = cause.cases[0], cause.results[0]
    if not (case.whole_set and point.sample) or point.sample.name == result.sample:
        return cause
    sample_result = replace(result, sample=point.sample.name, failed_step=None)
    return Cause(cause.job, [case.on(point.sample)._replace(whole_set=True)], [sample_result])


def _with_reference_file(cause: Cause) -> Cause:
    """Make the baseline the candidate, on the reference's file, where the reference itself is wrong."""
    job, label = cause.job, f"{BASELINE}-unoptimised"
    reference, candidate = job.engines[job.reference], job.engines[str(cause.results[0].engine)]
    while label in job.engines:
        label += "-2"
    baseline = replace(
        Engine.plainest(label, BASELINE),
        path=reference.path,
        names=reference.names,
        tolerance=candidate.tolerance,
    )
    return Cause(
        job.with_engine(baseline),
        [case._replace(engine=label) for case in cause.cases],
        [replace(result, engine=label) for result in cause.results],
    )


def _report_comparison(
    builder: DiagnosisBuilder, evidence: list[Finding[Evidence]], comparison: FileComparison
) -> None:
    """Replace the whole diagnosis with `comparison`, since the search may be killed at any time."""
    builder.replace_evidence([*evidence, *comparison.evidence])
    builder.diagnosis.layers = list(comparison.layers)
    builder.diagnosis.nodes_to_exclude = list(comparison.nodes_to_exclude)
    builder.set_conclusion(comparison.conclusion)
