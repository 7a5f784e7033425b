"""The cases that never reach an engine, since a file is missing, altered or not ONNX."""

import os

from parity_run.checks.status import status_result
from parity_run.graph.signature import HeaderError
from parity_run.jobs import Case, Job, JobOptions, Obstacle
from parity_run.results import CaseResult, EngineStatus
from parity_run.sessions.faults import header_fault


def on_disk(job: Job) -> dict[str, Obstacle]:
    """Those that the job does not know of yet."""
    found = {}
    for download in job.downloads:
        from parity_run.sources.checksums import verify

        if download.path not in job.obstacles and (obstacle := verify(download)):
            found[download.path] = obstacle
    for path in job.model_paths:
        if path not in job.obstacles and path not in found and not os.path.exists(path):
            found[path] = Obstacle.no_file(path)
    return found


def obstructed(job: Job, case: Case, options: JobOptions) -> CaseResult | None:
    if not job.obstacles:
        return None
    labels = job.get_required_labels(case)
    if not case.engine:  # `status` only records an engine's failure, unless no other case could report it
        is_only_check = set(job.model.checks) == {case.kind}
        labels = [
            one for one in labels if is_only_check and _is_missing_without_source(job, job.path_of(one))
        ]
    paths = (job.model.path, *map(job.path_of, labels))
    path = next((path for path in paths if path in job.obstacles), None)
    if path is None:
        return None
    obstacle = job.obstacles[path]
    if not obstacle.missing:
        return unusable(job, case, obstacle.reason)
    if path != job.model.path and _is_missing_without_source(job, path):
        label = next(label for label in labels if job.path_of(label) == path)
        return job.result(case, "error", f"{job.origin.place(f'engines.{label}.path')}: {obstacle.reason}")
    if obstacle.of_data and os.path.exists(job.model.path):
        return job.result(case, "error", obstacle.reason)
    return job.result(case, "failed" if options.strict else "skipped", obstacle.reason)


def _is_missing_without_source(job: Job, path: str) -> bool:
    is_missing = path in job.obstacles and job.obstacles[path].missing
    return is_missing and all(download.path != path for download in job.downloads)


def unusable(job: Job, case: Case, reason: str) -> CaseResult:
    if case.engine is None and os.path.exists(job.model.path):
        statuses = [EngineStatus(label, header_fault(label, reason)) for label in job.engines]
        return status_result(job, case, statuses)
    return job.result(case, "error", reason)


def not_onnx(job: Job, case: Case, error: HeaderError) -> CaseResult:
    if case.engine is None:
        return unusable(job, case, str(error))
    fault = header_fault(case.engine, str(error))
    return job.result(case, "error" if case.traits.runs_model else "failed", str(error), fault=fault)
