"""Find workarounds for a failure: a change of an engine's settings, or a `cut`.

Settings are reported as a fix only if every case of the model passes with them.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from parity_run.diagnose.core.builder import DiagnosisBuilder
from parity_run.diagnose.core.comparator import Comparator
from parity_run.diagnose.core.failing_case import FailingCase
from parity_run.diagnose.core.findings import Evidence, Finding
from parity_run.diagnose.core.subgraph_runner import RUN_ERRORS, SubgraphRunner
from parity_run.evaluate.workarounds import Cure, possible_cures
from parity_run.graph.index import GraphIndex, Subgraph
from parity_run.jobs import Job
from parity_run.results import CaseResult
from parity_run.sessions.connection import Connection
from parity_run.suite.rules import broken_rules

_BUDGET_FRACTION = 0.35


def iter_promising_workarounds(
    case: FailingCase,
    runner: SubgraphRunner,
    subgraph: Subgraph,
    comparator: Comparator,
    label: str,
    other: Connection,
) -> Iterator[Cure]:
    """Yield the workarounds with which the engines agree on `subgraph`, which is fast to check."""
    for workaround in iter_valid_workarounds(case, label):
        with suppress(*RUN_ERRORS):
            if comparator.find_mismatches(*runner.run_pair(case.connect(workaround.engine), other, subgraph)):
                continue
        yield workaround


def iter_valid_workarounds(case: FailingCase, label: str) -> Iterator[Cure]:
    """Yield the workarounds for the engine `label` that violate no further rule of the suite format."""
    job = case.job
    broken = set(broken_rules(job.model))
    for workaround in possible_cures(job.engines[label], case.open_job):
        if broken.issuperset(broken_rules(job.with_engine(workaround.engine).model)):
            yield workaround


def try_workarounds(
    case: FailingCase, builder: DiagnosisBuilder, workarounds: Iterable[Cure], timeout: float | None = None
) -> Cure | None:
    """Return the workaround that fixes the model, or else the best partial one, which is only evidence.

    A `timeout` means that the search for the cause is still to run, so most of the budget is left for it.
    """
    job = case.job
    if timeout and case.fault and case.fault.kind == "timeout":
        job = replace(job, model=replace(job.model, timeout=min(job.model.timeout, timeout)))
    tried_count, partial_workarounds = 0, list[tuple[Cure, list[CaseResult]]]()
    for workaround in workarounds:
        if timeout and builder.budget_fraction_used > _BUDGET_FRACTION:
            builder.add_evidence(Finding(Evidence.NO_TIME_FOR_WORKAROUNDS))
            break
        tried_count += 1
        failures = _find_remaining_failures(case, job.with_engine(workaround.engine))
        if failures is None:
            continue
        if not failures:
            builder.set_workaround(workaround)
            return workaround
        partial_workarounds.append((workaround, failures))
        if all(workaround.engine.label not in (result.engine, result.reference) for result in failures):
            break  # the remaining failures do not involve this engine
    best = min(
        partial_workarounds,
        key=lambda attempt: (sum(bool(failures.fault) for failures in attempt[1]), len(attempt[1])),
        default=None,
    )
    if tried_count:
        builder.add_evidence(Finding(Evidence.NO_WORKAROUND, tried_count=tried_count))
    if best:
        workaround, failures = best
        builder.add_evidence(
            Finding(
                Evidence.PARTIAL_WORKAROUND,
                engine=workaround.engine.label,
                settings=workaround.keys,
                failures=failures,
            )
        )
    return best[0] if best else None


def _find_remaining_failures(case: FailingCase, job: Job) -> list[CaseResult] | None:
    """Return the failed results of `job`, or None if the original failure persists.

    The cases that failed originally run first. The others run only while all pass.
    """
    failed = {job_case.name for job_case in case.cases}
    untimed = (job_case for job_case in (*job.cases, *job.unselected) if not job_case.traits.is_timed)
    remaining = (job_case for job_case in untimed if job_case.name not in failed)
    pending, failures = {job_case.name for job_case in case.cases if job_case.points}, []
    with closing(case.iter_results(replace(job, cases=(*case.cases, *remaining)))) as results:
        for result in results:
            if (result.name in failed and not _makes_progress(case, result)) or _fails_as_before(
                case, result
            ):
                return None
            pending.discard(result.name)
            failures += [result] if result.red else []
            if failures and not pending:
                break
    return failures


def _fails_as_before(case: FailingCase, result: CaseResult) -> bool:
    return bool(result.red and result.fault and case.fault and case.is_same_fault(result.fault, case.fault))


def _makes_progress(case: FailingCase, result: CaseResult) -> bool:
    """Return True if `result` passes, or gets from the original fault to a comparison or a rejection."""
    if result.outcome == "passed" and not result.expected:
        return True
    if not case.fault:
        return False
    other = result.fault
    return result.compared or (other is not None and other.kind == "refused" and other.stage != "prepare")


def find_cut(graph_index: GraphIndex, nodes: Collection[int]) -> Finding[Evidence] | None:
    """Suggest a `cut` that excludes `nodes` and random nodes, if it keeps at least a tenth of the model."""
    excluded = {*nodes, *graph_index.random_nodes}
    tail = excluded | graph_index.find_descendants(graph_index.list_outputs(excluded))
    comparable = set(range(len(graph_index.nodes))) - tail - graph_index.static_nodes
    boundary = [
        name
        for name in graph_index.list_inputs(sorted(tail))
        if graph_index.producer_indices.get(name) in comparable
    ]
    count, name = max(((len(graph_index.find_ancestors([name])), name) for name in boundary), default=(0, ""))
    if (
        count >= len(graph_index.nodes) / 10
        and len(comparable.intersection(graph_index.find_ancestors([name]))) > 1
    ):
        return Finding(
            Evidence.POSSIBLE_CUT, tensor=name, compared_count=count, node_count=len(graph_index.nodes)
        )
    return None
