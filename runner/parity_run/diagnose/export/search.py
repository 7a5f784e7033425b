"""Diagnose a case that involves a source model, whose export may be at fault instead of an engine."""

from collections.abc import Iterator
from dataclasses import replace

from parity_run.diagnose.core.builder import DiagnosisBuilder, describe_nodes
from parity_run.diagnose.core.causes import Cause, list_differing_outputs
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Conclusion, Evidence, Finding, ModelDefect
from parity_run.diagnose.core.subgraph_runner import SubgraphRunner
from parity_run.diagnose.export.divergence import Divergence, find_divergence
from parity_run.diagnose.export.matching import CheckpointMatcher
from parity_run.engines import BASELINE
from parity_run.results import CaseResult
from parity_run.sessions.faults import EngineError
from parity_run.sessions.host import Host
from parity_run.spec import Engine


def diagnose_export(cause: Cause, host: Host, offline: bool, builder: DiagnosisBuilder) -> Cause | None:
    """Diagnose the export. Return the cause that remains for the engine search, or None."""
    result, engines = cause.results[0], cause.job.engines
    if result.fault and engines[result.fault.engine].runtime.runs_source:
        builder.set_conclusion(Finding(Conclusion.SOURCE_MODEL_FAILS, source=result.fault.engine))
        return None
    cause = _with_source_as_reference(cause)
    job, result = cause.job, cause.results[0]
    if not (result.reference and job.engines[job.reference].runtime.runs_source):
        return cause
    if result.fault and result.fault.stage != "run":
        return cause
    with FailingCase(_with_baseline_as_candidate(cause), host, offline) as case:
        examined = case.cases[0]._replace(whole_set=False)
        (baseline_result,) = case.run_job(replace(case.job, cases=(examined,)))
        if list_differing_outputs(baseline_result) or (
            baseline_result.outcome == "failed" and baseline_result.outputs and not baseline_result.fault
        ):
            _explain_difference(case, baseline_result, builder)
            return None
        if (
            baseline_result.fault
            and baseline_result.fault.engine == case.candidate.label
            and baseline_result.fault.stage == "run"
        ):
            _explain_run_error(case, builder)
    return cause


def _with_source_as_reference(cause: Cause) -> Cause:
    """Swap the candidate and the reference if the suite has the source model as the candidate."""
    job, result = cause.job, cause.results[0]
    source, other = str(result.engine), result.reference
    if not other or not job.engines[source].runtime.runs_source or job.engines[other].runtime.runs_source:
        return cause
    return Cause(
        replace(job, model=replace(job.model, reference=source), displaced=other),
        [case._replace(engine=other) for case in cause.cases],
        [replace(case_result, engine=other, reference=source) for case_result in cause.results],
    )


def _with_baseline_as_candidate(cause: Cause) -> Cause:
    """Replace the candidate with the baseline, running the model's unmodified file."""
    candidate = cause.job.engines[str(cause.results[0].engine)]
    engine = replace(Engine.plainest(candidate.label, BASELINE), tolerance=candidate.tolerance)
    return cause._replace(job=cause.job.with_engine(engine))


def _explain_difference(case: FailingCase, result: CaseResult, builder: DiagnosisBuilder) -> None:
    runner, source = case.create_runner(), case.job.reference
    graph_index = runner.graph_index
    outputs = [output.name for output in result.outputs if output.problem]
    if nodes := sorted(graph_index.training_nodes.intersection(graph_index.find_ancestors(outputs))):
        builder.set_conclusion(Finding(ModelDefect.TRAINING_MODE, nodes=describe_nodes(graph_index, nodes)))
        return
    builder.set_conclusion(Finding(Conclusion.EXPORT_DIFFERS, source=source))
    builder.add_evidence(Finding(Evidence.EXPORT_FAILS_ON_BASELINE, baseline=case.baseline.label))
    divergence = _locate_divergence(case, runner, outputs, builder)
    if divergence and divergence.is_gradual:
        call, distance = divergence.checkpoint.maker, divergence.distance
        builder.set_conclusion(Finding(Conclusion.EXPORT_DRIFTS, source=source, call=call, distance=distance))
    elif divergence:
        conclusion = Finding(
            Conclusion.EXPORT_DIVERGES, source=source, call=divergence.call, fused=divergence.fused
        )
        builder.set_conclusion(conclusion.with_nodes(describe_nodes(graph_index, divergence.nodes)))
        builder.add_evidence(*_collect_evidence(source, divergence))


def _collect_evidence(source: str, divergence: Divergence) -> Iterator[Finding[Evidence]]:
    yield Finding(
        Evidence.CHECKPOINT_DIFFERS,
        call=divergence.call,
        checkpoint=divergence.checkpoint,
        distance=divergence.distance,
    )
    if divergence.agreeing_count:
        yield Finding(Evidence.EARLIER_CHECKPOINTS_AGREE, count=divergence.agreeing_count)
    if divergence.uncalled_path:
        yield Finding(Evidence.UNCALLED_SUBMODULE, source=source, path=divergence.uncalled_path)
    if not divergence.has_scopes:
        yield Finding(Evidence.NO_NODE_SCOPES)
    elif not divergence.nodes:
        yield Finding(Evidence.NO_NODES_FOR_SUBMODULE)
    yield Finding(Evidence.INSPECT_SUBMODULE, call=divergence.call)


def _explain_run_error(case: FailingCase, builder: DiagnosisBuilder) -> None:
    """Report where the export diverges. A frozen size may take effect long before the node that fails."""
    outputs = [port.name for port in case.file.signature.outputs]
    try:
        divergence = _locate_divergence(case, case.create_runner(), outputs, builder)
    except EngineError:
        return
    if divergence:
        source = case.job.reference
        builder.add_evidence(
            Finding(Evidence.SOURCE_MODEL_RUNS, source=source, call=divergence.call, fused=divergence.fused)
        )


def _locate_divergence(
    case: FailingCase, runner: SubgraphRunner, outputs: list[str], builder: DiagnosisBuilder
) -> Divergence | None:
    inputs, input_evidence = case.create_inputs()
    builder.add_evidence(*input_evidence)
    checkpoints = case.open_job.session(case.job.reference, {}).checkpoints(inputs)
    if not checkpoints:
        return None
    runner.capture(inputs, [case.baseline])
    return find_divergence(
        runner.graph_index, CheckpointMatcher(runner.graph_index, runner.values, checkpoints), outputs
    )
