"""The red cases as a reader wants them: a load failure once, and a finding that cases share once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from parity_run.errors import some
from parity_run.report.summary import group, model_of
from parity_run.report.text import case_body, one_line, plural
from parity_run.results import CaseResult, Run

_MOST_NAMED = 5


class Failure(NamedTuple):
    case: CaseResult
    blocked: list[CaseResult]
    """The other cases that could not run, for the same failure to load."""

    @property
    def body(self) -> str:
        if not self.blocked:
            return case_body(self.case)
        names = some([one_line(case.name) for case in self.blocked], _MOST_NAMED)
        blocks = f"It blocks {plural(len(self.blocked), 'more case')}: {names}"
        return case_body(replace(self.case, message=f"{self.case.message.rstrip()}\n{blocks}"))


def failures(run: Run) -> Iterator[Failure]:
    told = None
    for case, *blocked in group((case for case in run.cases if case.red), _load_failure).values():
        finding = model_of(case), case.diagnosis
        yield Failure(replace(case, diagnosis=None) if finding == told else case, blocked)
        told = finding


def _load_failure(case: CaseResult) -> str:
    """What the cases share that one failure to load keeps from running. `load` is the first of them."""
    if case.fault and case.fault.stage not in ("run", "facts"):
        return f"{model_of(case)}\n{case.fault}"
    return case.id
