"""The record of a run: where it ran, and one result for every case, finished or not."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from parity_run import __version__
from parity_run.jobs import Job
from parity_run.results import NOT_RUN, UNFINISHED, CaseResult, Run, Shard


def empty_run(shard: Shard | None) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    environment = {
        "parity-run": __version__,
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        "cpu": _processor(),
    }
    return Run(started=started, environment=environment, shard=shard, cases=[])


def in_suite_order(jobs: Sequence[Job], results: Sequence[CaseResult], exit_first: bool) -> list[CaseResult]:
    """A case with no result is an error, unless `exit_first` is why it has none."""
    by_id = {result.id: result for result in results}
    stopped = exit_first and any(result.red for result in results)
    ordered = []
    for job in jobs:
        for case in job.cases:
            if result := by_id.get(job.id_of(case)):
                ordered.append(result)
            elif stopped:
                ordered.append(job.result(case, "skipped", NOT_RUN))
            else:
                ordered.append(job.result(case, "error", UNFINISHED))
    return ordered


def _processor() -> str:
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.machine()
