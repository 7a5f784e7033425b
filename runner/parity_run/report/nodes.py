"""The tables of `diagnose --nodes`."""

from collections.abc import Iterator

from parity_run.report.text import one_line, shorten, source_lines
from parity_run.results import Diagnosis, Run

_HEADINGS = ("state", "error", "operator", "node", "")
_WIDEST_COLUMN = 40


def node_tables(run: Run, verbosity: int) -> str:
    """Below verbosity 0, without the nodes that are right."""
    tables = ["\n".join(_table(case.id, case.diagnosis, verbosity)) for case in run.cases if case.diagnosis]
    nothing = "No node was checked: that takes a parity or golden case that reaches its engine."
    return "\n\n".join(tables) or nothing


def _table(case_id: str, diagnosis: Diagnosis, verbosity: int) -> Iterator[str]:
    rows = [
        (
            check.state,
            "-" if check.max_abs is None else f"{check.max_abs:.2g}",
            one_line(check.op),
            one_line(check.name),
            one_line(check.message if verbosity > 0 else shorten(check.message, 200)),
        )
        for check in diagnosis.node_checks
        if verbosity >= 0 or check.state != "right"
    ]
    yield one_line(case_id)
    if rows:
        widths = [min(_WIDEST_COLUMN, max(map(len, column))) for column in zip(_HEADINGS, *rows, strict=True)]
        for row in (_HEADINGS, *rows):
            yield "  " + "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
    yield from (f"  {line}" for line in (diagnosis.summary, *diagnosis.evidence))
    yield from (f"  Source: {place}" for place in source_lines(diagnosis))
