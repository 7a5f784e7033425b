"""The terminal: progress while the cases run, then the results.

The layout is a sequence of lines, each a list of spans. rich is imported only to paint them on a terminal.
"""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

from parity_run.errors import some
from parity_run.report import changes, repeats, summary, trouble
from parity_run.report.summary import Cell, Row
from parity_run.report.text import case_body, encodable, for_log, headline, one_line, plural
from parity_run.results import UNFINISHED, CaseResult, Changes, Run

if TYPE_CHECKING:
    import rich.console
    import rich.progress

MANY_MODELS = 100
MANY_REASONS = 30
MANY_CHANGES = 10
TABLE_WIDTH = 120
"""Where the output is not a terminal."""
STYLES = {"bad": "bold red", "warn": "bold yellow", "good": "green", "quiet": "dim", "title": "bold", "": ""}


class Span(NamedTuple):
    text: str
    tone: str = ""


Line = list[Span]


class Progress:
    """A live bar on a terminal, and with `-v` a line for each case anywhere."""

    def __init__(self, total: int, verbosity: int) -> None:
        self._total = total
        self._verbosity = verbosity
        self._red = 0
        self._console = _console()
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        if self._console and self._verbosity >= 0:
            from rich import progress

            self._bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TextColumn("{task.fields[red]}", style=STYLES["bad"]),
                console=self._console,
                transient=True,
                refresh_per_second=10,
            )
            self._task = self._bar.add_task("running", total=self._total, red="")
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, case: CaseResult) -> None:
        self._red += case.red
        if self._bar:
            self._bar.update(self._task, advance=1, red=f"{self._red} failed" if self._red else "")
        if self._verbosity > 0:
            outcome = Span(f"{case.outcome:<8}", summary.TONES[summary.result_of(case)])
            _show([[outcome, Span(one_line(case.id)), Span(f"  {headline(case)}", "quiet")]], self._console)

    def say(self, text: str) -> None:
        """Tell what the run is doing now."""
        if self._bar:
            self._bar.update(self._task, description=one_line(text))
        elif self._verbosity >= 0:
            _show([[Span(text)]], self._console)


def print_run(run: Run, verbosity: int) -> None:
    """Print the results. With `-q`, only what needs action and the last line."""
    whole, run = run, replace(run, cases=[case for case in run.cases if case.message != UNFINISHED])
    sections: list[Iterable[Line]] = []
    if run.changes:
        sections.append(_changes(run.changes, verbosity))
    if verbosity >= 0:
        sections += [
            _matrix(run, verbosity),
            _grouped("Engines", summary.details(run), verbosity),
            _grouped("Skipped", summary.skips(run), verbosity),
        ]
    sections.append(_grouped("Notes", summary.notes(run), verbosity))
    sections += [_case(one.case.outcome, "bad", one.case, one.body) for one in repeats.failures(run)]
    sections += [
        _case("stale", "warn", case, case_body(case)) for case in run.cases if case.stale and not case.red
    ]
    if unfinished := len(whole.cases) - len(run.cases):
        sections.append([[Span(f"{plural(unfinished, 'case')} {UNFINISHED}", "bad")]])
    lines: list[Line] = []
    for section in map(list, sections):
        lines += [*section, []] if section else []
    if verbosity >= 0 and (versions := summary.versions(run)):
        lines.append([Span(versions, "quiet")])
    _show([*lines, [Span(*summary.verdict(whole))]], _console())


def _changes(found: Changes, verbosity: int) -> Iterator[Line]:
    yield [Span(one_line(changes.heading(found)), "title")]
    for line in changes.lines(found, None if verbosity > 0 else MANY_CHANGES):
        if verbosity >= 0 or line.tone in ("bad", "warn"):
            yield [Span(f"  {line.word}", line.tone), Span(one_line(f" {line.subject}: {line.text}"))]


def _matrix(run: Run, verbosity: int) -> Iterator[Line]:
    rows = summary.rows(run)
    shown = [row for row in rows if not row.green] if len(rows) > MANY_MODELS and verbosity < 1 else rows
    if shown:
        yield from _table(shown)
        if any(cell.figures for row in shown for cell in row.cells.values()):
            yield [Span(summary.FIGURES, "quiet")]
    if len(shown) < len(rows):
        yield [Span(f"{plural(len(rows) - len(shown), 'model')} all green; -v lists them.", "good")]
    if len(rows) > 1 and (broken := trouble.in_one_line(rows)):
        yield [Span(broken, "bad")]


def _table(rows: list[Row]) -> Iterator[Line]:
    """An engine for whose column there is no room gets a line under each model that has it."""
    room = shutil.get_terminal_size((TABLE_WIDTH, 0)).columns

    def in_columns(labels: list[str]) -> list[Line]:
        header = [[Span(one_line(title), "title")] for title in ("model", *labels)]
        body = [[[Span(one_line(row.name))], *(_cell(row.cells.get(one)) for one in labels)] for row in rows]
        return _aligned([header, *body])

    labels = summary.columns(rows, lambda labels: max(map(_width, in_columns(labels))) <= room)
    header, *lines = in_columns(labels)
    yield header
    for row, line in zip(rows, lines, strict=True):
        yield line
        others = [(label, cell) for label, cell in row.cells.items() if label not in labels]
        yield from _aligned([[[Span(f"  {one_line(label)}")], _cell(cell)] for label, cell in others])


def _cell(cell: Cell | None) -> Line:
    if cell is None:
        return [Span("-", "quiet")]
    result = Span(cell.result.upper() if cell.tone == "bad" else cell.result, cell.tone)
    return [result, Span(f" {cell.figures}")] if cell.figures else [result]


def _aligned(table: list[list[Line]]) -> list[Line]:
    widths = [max(map(_width, column)) + 2 for column in zip(*table, strict=True)]
    lines = []
    for cells in table:
        line: Line = []
        for cell, width in zip(cells, widths, strict=True):
            line += [*cell, Span(" " * (width - _width(cell)))]
        lines.append(line[:-1])
    return lines


def _width(line: Line) -> int:
    return sum(len(span.text) for span in line)


def _grouped(title: str, groups: dict[str, list[str]], verbosity: int) -> Iterator[Line]:
    if groups:
        yield [Span(title, "title")]
    shown = list(groups.items())[: None if verbosity > 0 else MANY_REASONS]
    for text, models in shown:
        names = one_line(some(models, None if verbosity > 0 else 3))
        yield [Span(f"  {names}: "), Span(text.replace("\n", "\n    "))]
    if len(shown) < len(groups):
        yield [Span(f"  and {len(groups) - len(shown)} more; -v lists them.")]


def _case(word: str, tone: str, case: CaseResult, body: str) -> list[Line]:
    title = [Span(word.upper(), tone), Span(f" {one_line(case.id)}", "title")]
    return [title, [Span("  " + body.replace("\n", "\n  "))]]


def _console() -> rich.console.Console | None:
    """None where the text is to be plain."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return None
    from rich.console import Console

    return Console(soft_wrap=True, highlight=False)  # soft_wrap: a wrapped command cannot be pasted


def _show(lines: list[Line], console: rich.console.Console | None) -> None:
    if console is None:
        text = "\n".join("".join(span.text for span in line) for line in lines)
        print(encodable(for_log(text)), flush=True)
        return
    from rich.segment import Segment, Segments
    from rich.style import Style

    segments = [
        Segment(encodable(for_log(span.text)), Style.parse(STYLES[span.tone]))
        for line in lines
        for span in (*line, Span("\n"))
    ]
    console.print(Segments(segments))
