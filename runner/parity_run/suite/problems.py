"""What is wrong with a suite, and where."""

from collections.abc import Iterable
from typing import NamedTuple

from parity_run.addresses import without_secrets
from parity_run.errors import InvalidSuiteError

_MOST_SHOWN = 100


class Place(NamedTuple):
    file: str
    line: int
    key: str = ""

    @property
    def file_and_line(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def is_in_defaults(self) -> bool:
        return self.key.startswith("defaults")


class SuiteProblem(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        return ": ".join(
            filter(None, (self.place.file_and_line, self.place.key, without_secrets(self.message)))
        )


class SuiteError(InvalidSuiteError):
    """Every problem of a suite at once."""

    def __init__(self, problems: Iterable[SuiteProblem]) -> None:
        # A mistake under `defaults` is found once for each model.
        self.problems = sorted(set(problems))
        lines = [str(problem) for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"and {len(self.problems) - _MOST_SHOWN} more")
        super().__init__("\n".join(lines))
