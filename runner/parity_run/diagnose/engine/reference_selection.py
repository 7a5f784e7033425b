"""Select a reference that produces the case's expected values, so that subgraphs can be compared with it."""

from dataclasses import replace

from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Finding, StopReason
from parity_run.results import CaseResult
from parity_run.spec import Engine


def select_reference(case: FailingCase) -> Finding[StopReason] | None:
    """Verify or replace `case.reference`. Return a stop reason if no engine qualifies."""
    traits = case.result.traits
    if traits.expected_from == "golden":
        return _select_golden_reference(case)
    if (
        traits.compares_suite_inputs
        and not case.uses_suite_reference
        and _run_on_reference(case).outcome != "passed"
    ):
        return Finding(
            StopReason.FAILS_ON_REFERENCE, candidate=case.candidate.label, reference=case.reference.label
        )
    return None


def _select_golden_reference(case: FailingCase) -> Finding[StopReason] | None:
    """Set `case.reference` to an engine that matches the golden file, or return a stop reason."""
    differing_oracles = []
    for connection in (case.reference, *case.oracles):
        if connection is not case.reference:
            case.set_reference(connection)
        result = _run_on_reference(case)
        if result.outcome == "passed":
            return None
        if result.compared and not case.candidate.engine.may_share_faults_with(connection.engine):
            differing_oracles.append((connection.label, case.reference.engine))
    if not differing_oracles:
        return Finding(StopReason.NO_OTHER_RUNTIME)
    (oracle, engine), golden = differing_oracles[0], case.open_job.feed(case.point).golden
    assert golden
    return Finding(
        StopReason.GOLDEN_UNCONFIRMED,
        candidate=case.candidate.label,
        oracle=oracle,
        engines_agree=_agrees_with(case, engine),
        recorded=golden.recorded,
    )


def _agrees_with(case: FailingCase, engine: Engine) -> bool:
    """Return True if the candidate agrees with `engine` on the golden file's inputs."""
    job = case.job.with_engine(engine)
    parity = case.cases[0]._replace(kind="parity", whole_set=False)
    (result,) = case.run_job(replace(job, model=replace(job.model, reference=engine.label), cases=(parity,)))
    return result.outcome == "passed"


def _run_on_reference(case: FailingCase) -> CaseResult:
    """Run the case with the reference as the candidate. If that fails too, the engine is not the cause."""
    candidate = case.job.engines[case.candidate.label]
    engine = replace(
        case.reference.engine,
        label=candidate.label,
        path=candidate.path,
        names=candidate.names,
        tolerance=candidate.tolerance,
    )
    examined = case.cases[0]._replace(whole_set=False)
    (result,) = case.run_job(replace(case.job.with_engine(engine), cases=(examined,)))
    return result
