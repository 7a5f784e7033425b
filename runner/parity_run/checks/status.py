"""`status`: reports which engines load the model. A failed load does not fail this case."""

from collections.abc import Mapping

from parity_run.checks.load import find_first_fault, load_each_shape
from parity_run.errors import UnusableError, some
from parity_run.evaluate.open_job import OpenJob
from parity_run.graph.signature import Port
from parity_run.jobs import Case, Job
from parity_run.results import CaseResult, EngineStatus, Fault, Outcome

_MAX_PORTS = 12


def check_status(open_job: OpenJob, case: Case) -> CaseResult:
    job, signature = open_job.job, open_job.signature
    statuses, untried = [], {}
    for label in job.engines:
        if reason := _why_no_shapes(open_job, label):
            untried[label] = reason
        else:
            statuses.append(EngineStatus(label, _why_no_load(open_job, label)))
    ports = f"inputs {_listed(signature.inputs)}; outputs {_listed(signature.outputs)}"
    result = status_result(job, case, statuses, ports, untried)
    present = [label for label in job.engines if job.path_of(label) not in job.obstacles]
    result.versions, result.details = open_job.versions(*present), open_job.details(*present)
    return result


def status_result(
    job: Job, case: Case, statuses: list[EngineStatus], ports: str = "", untried: Mapping[str, str] = {}
) -> CaseResult:
    """`untried` has the reason for each label of which it is not known whether it loads."""
    words = [f"{status.engine} {'FAIL' if status.fault else 'OK'}" for status in statuses]
    summary = ", ".join([*words, *(f"{label} not tried" for label in untried)])
    lines = [
        f"FAIL: {status.fault}" if status.fault else f"OK: {status.engine}: {ports}" for status in statuses
    ]
    notes = [f"{label} was not tried: {reason}" for label, reason in untried.items()]
    outcome: Outcome = "passed" if statuses else "skipped"
    return job.result(case, outcome, "\n".join([summary, *lines, *notes]), statuses=statuses, notes=notes)


def _why_no_shapes(open_job: OpenJob, label: str) -> str | None:
    """A pinned engine takes its shapes from the inputs. That they are unusable says nothing of the engine."""
    try:
        if open_job.job.engines[label].is_pinned:
            for point in open_job.job.points:
                open_job.pinned_point(point)
    except (UnusableError, OSError) as error:
        return str(error)
    return None


def _why_no_load(open_job: OpenJob, label: str) -> Fault | None:
    if obstacle := open_job.job.obstacles.get(open_job.job.path_of(label)):
        return Fault(label, "unavailable", "start", detail=obstacle.reason)
    try:
        return find_first_fault(load_each_shape(open_job, label))
    except (UnusableError, OSError) as error:
        return Fault(label, "refused", "prepare", detail=str(error))


def _listed(ports: tuple[Port, ...]) -> str:
    return some(list(map(str, ports)), _MAX_PORTS) or "none"
