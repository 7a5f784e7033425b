"""Which of an earlier run's results still hold."""

from collections.abc import Mapping
from dataclasses import replace

from parity_run.jobs import Job
from parity_run.results import CaseResult


def take_over(job: Job, earlier: Mapping[str, CaseResult]) -> tuple[Job, list[CaseResult]]:
    """Of a job whose fingerprint is the earlier run's: what is left to run, and the results taken over."""
    left, reused = [], []
    for case in job.cases:
        old = earlier.get(job.id_of(case))
        if old is None or not _still_holds(old):
            left.append(case)
            continue
        here = job.result(case, "passed", "")
        untimed = replace(old, seconds=0.0, engine_seconds=None, reference_seconds=None)
        reused.append(replace(untimed, file=here.file, line=here.line, rerun=here.rerun, reused=True))
    return replace(job, cases=tuple(left)), reused


def _still_holds(result: CaseResult) -> bool:
    """A stale pass is red under `--strict`, and `status` passes whatever befell an engine."""
    faults = [result.fault, *(status.fault for status in result.statuses)]
    by_chance = any(fault and fault.kind in ("timeout", "memory", "unavailable") for fault in faults)
    return result.outcome == "passed" and not (result.stale or by_chance or result.is_timing or result.host)
