"""The worker task that searches for one model's entry."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from parity_run.engines import BASELINE, DEFAULT_CANDIDATE
from parity_run.errors import UnusableError, UsageError
from parity_run.graph.signature import HeaderError
from parity_run.process.tasks import Task
from parity_run.scaffold.candidate import CandidateSettings, EntryRequest

if TYPE_CHECKING:  # the parent process creates the task, and does not load numpy
    from parity_run.sessions.host import Host


@dataclass
class FindEntry(Task["Host", CandidateSettings]):
    request: EntryRequest

    def perform(self, state: Host, send: Callable[[CandidateSettings], None]) -> CandidateSettings:
        state.start_guest(BASELINE)
        if self.request.with_engines:
            state.start_guest(DEFAULT_CANDIDATE)
        # Imported here, so that the imports overlap with the start of the engine subprocesses.
        from parity_run.scaffold.search.engines import configure_engines
        from parity_run.scaffold.search.inputs import find_inputs

        candidate = CandidateSettings()
        try:
            candidate = find_inputs(self.request, state)
            if self.request.with_engines:
                configure_engines(self.request, candidate, state)
        except (UnusableError, UsageError, HeaderError, OSError) as error:
            candidate.failures.append(str(error))
        state.tidy()
        return candidate
