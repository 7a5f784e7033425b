"""The search tasks that a worker runs.

The parent process imports this module to create them, so the searches are imported lazily.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from parity_run.diagnose.core.causes import Cause
from parity_run.engines import BASELINE, DEFAULT_CANDIDATE
from parity_run.process.tasks import Task
from parity_run.results import Diagnosis

if TYPE_CHECKING:
    from parity_run.diagnose.core.builder import DiagnosisBuilder
    from parity_run.sessions.host import Host


@dataclass(frozen=True)
class SearchTask(Task["Host", Diagnosis]):
    cause: Cause
    offline: bool
    seconds: float = 0.0
    has_more_tasks: bool = False
    """If True, the worker keeps its engine subprocesses for the next task."""

    def search(self, host: Host, builder: DiagnosisBuilder) -> None:
        raise NotImplementedError

    def perform(self, state: Host, send: Callable[[Diagnosis], None]) -> Diagnosis:
        for use in (BASELINE, DEFAULT_CANDIDATE):
            state.start_guest(use)  # these start while the searches are imported
        from parity_run.diagnose.core.builder import DiagnosisBuilder

        builder = DiagnosisBuilder(self.seconds, send)
        with builder.catch_errors():
            self.search(state, builder)
        state.tidy(keep_guests=self.has_more_tasks)
        return builder.diagnosis


@dataclass(frozen=True, kw_only=True)
class FindCause(SearchTask):
    """Search for the cause of a failure, and write reproducers under `reproducer_directory`."""

    reproducer_directory: Path

    def search(self, host: Host, builder: DiagnosisBuilder) -> None:
        from parity_run.diagnose.core.failing_case import FailingCase
        from parity_run.diagnose.engine.faults import diagnose_fault
        from parity_run.diagnose.engine.mismatches import diagnose_mismatch

        cause: Cause | None = self.cause
        if any(engine.runtime.runs_source for engine in self.cause.job.engines.values()):
            from parity_run.diagnose.export.search import diagnose_export

            cause = diagnose_export(self.cause, host, self.offline, builder)
        if cause and _compares_two_files(cause):
            from parity_run.diagnose.files.search import diagnose_files

            cause = diagnose_files(cause, host, self.offline, builder)
        if not cause:
            return
        fault = cause.results[0].fault
        with FailingCase(cause, host, self.offline, fault) as case:
            if fault:
                diagnose_fault(case, fault, builder, self.reproducer_directory)
            else:
                diagnose_mismatch(case, builder, self.reproducer_directory)


@dataclass(frozen=True, kw_only=True)
class CheckEveryNode(SearchTask):
    """Check each node of a case, for `diagnose --nodes`."""

    cumulative: bool

    def search(self, host: Host, builder: DiagnosisBuilder) -> None:
        from parity_run.diagnose.core.failing_case import FailingCase
        from parity_run.diagnose.engine.every_node import check_every_node

        with FailingCase(self.cause, host, self.offline) as case:
            if _compares_two_files(self.cause):
                from parity_run.diagnose.files.search import compare_nodes_of_files

                if compare_nodes_of_files(case, builder, self.cumulative):
                    return
            check_every_node(case, builder, self.cumulative)


def _compares_two_files(cause: Cause) -> bool:
    job, result = cause.job, cause.results[0]
    if result.fault or result.traits.expected_from != "reference":
        return False
    return job.path_of(str(result.engine)) != job.path_of(job.reference)
