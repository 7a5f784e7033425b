"""Select the failed cases that can be diagnosed, and group those that have the same cause."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from parity_run.jobs import Case, Job
from parity_run.results import CaseResult, Fault

_MAX_LINE_LENGTH = 1000


class Cause(NamedTuple):
    """The cases of one job that fail for the same reason. The search examines the first."""

    job: Job
    cases: list[Case]
    results: list[CaseResult]


class FinishedCase(NamedTuple):
    job: Job
    case: Case
    result: CaseResult


def iter_finished_cases(jobs: Iterable[Job], results: Iterable[CaseResult]) -> Iterator[FinishedCase]:
    by_id = {result.id: result for result in results}
    for job in jobs:
        for case in job.cases:
            if result := by_id.get(job.id_of(case)):
                yield FinishedCase(job, _select_worst_sample(job, case, result), result)


def _select_worst_sample(job: Job, case: Case, result: CaseResult) -> Case:
    """Return a dataset case with its worst sample as the input configuration, and any other case unchanged.

    Running the returned case still covers the whole dataset.
    """
    if not (case.whole_set and result.sample):
        return case
    worst = next(sample for sample in job.samples if sample.name == result.sample)
    return case.on(worst)._replace(whole_set=True)


def group_by_cause(jobs: Iterable[Job], results: Iterable[CaseResult]) -> list[Cause]:
    """Group the diagnosable failures by cause, with every job's first cause before any job's second."""
    causes: dict[object, Cause] = {}
    # Cases that have inputs come first, so that one of them is examined.
    for job, case, result in sorted(
        iter_finished_cases(jobs, results), key=lambda finished: not finished.case.points
    ):
        has_cause = not (result.stale or result.is_timing)
        if result.red and has_cause and (is_engine_fault(result.fault) or list_differing_outputs(result)):
            key = (job.id, compute_fault_key(result.fault)) if result.fault else result.id
            cause = causes.setdefault(key, Cause(job, [], []))
            cause.cases.append(case)
            cause.results.append(result)
    cause_counts = Counter[str]()

    def get_rank_in_job(cause: Cause) -> int:
        cause_counts[cause.job.id] += 1
        return cause_counts[cause.job.id]

    return sorted(causes.values(), key=get_rank_in_job)


def is_engine_fault(fault: Fault | None) -> bool:
    return fault is not None and fault.kind not in ("unavailable", "header")


def list_differing_outputs(result: CaseResult) -> list[str]:
    """Return the names of the outputs that differ from their expected values.

    An output that only violates a rule of the suite has no `dtype`, and is omitted.
    """
    return (
        [] if result.fault else [output.name for output in result.outputs if output.problem and output.dtype]
    )


def compute_fault_key(fault: Fault, names: Iterable[str] = ()) -> tuple[str, ...]:
    """Return a key that is equal for two occurrences of the same fault.

    The key ignores numbers outside quotes, since engines number their nodes and a subgraph renumbers them. It
    ignores most of a very long line, which is a dump of the graph. It also ignores words that contain one of
    the graph's `names`, since an engine may name a node after its neighbors.
    """
    message = fault.text or ("" if fault.kind == "timeout" else fault.detail.partition(";")[0])
    if escaped_names := [re.escape(name) for name in names if name and name in message]:
        contains_name = re.compile(rf"(?<![^\W_])(?:{'|'.join(escaped_names)})(?![^\W_])").search
        message = re.sub(r'"[^"\n]*"|\S+', lambda word: "_" if contains_name(word[0]) else word[0], message)
    normalized = re.sub(r"""("[^"\n]*"|'[^'\n]*')|\d+""", lambda match: match[1] or "0", message)
    lines = (line if len(line) < _MAX_LINE_LENGTH else line[:100] for line in normalized.splitlines())
    return fault.engine, fault.kind, fault.stage, *lines
