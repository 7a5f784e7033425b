"""A summary fit for a pull request.

A user's text appears only as code, where no mark-up, mention or link is live.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from parity_run.errors import some
from parity_run.report import changes, repeats, summary, trouble
from parity_run.report.summary import Cell, Row
from parity_run.report.text import one_line, plural, printable, shorten
from parity_run.results import CaseResult, Changes, Run

_MARKS = {"bad": "❌", "warn": "⚠️", "good": "✅", "quiet": "⏭️"}
_MOST_COLUMNS = 4


def render(run: Run) -> str:
    line, tone = summary.verdict(run)
    rows = sorted(summary.rows(run), key=lambda row: row.urgency)
    stale = [case for case in run.cases if case.stale]
    red = list(repeats.failures(run))
    versions = summary.versions(run)
    # Each section has its own share of the 65,536 characters that a comment on GitHub holds.
    blocks = [
        f"## {_MARKS[tone]} parity-run: {line}",
        _changes(run.changes) if run.changes else "",
        trouble.in_one_line(rows),
        _section("⚠️ Stale expectations: update the suite", stale, _stale, "case", 3_000),
        _matrix(rows, 14_000),
        _section("Failures", red, _failure, "case", 26_000),
        _section("Notes", list(summary.notes(run).items()), _reason, "note", 7_000),
        _section("Skipped", list(summary.skips(run).items()), _reason, "reason", 5_000),
        f"Versions: {_code(versions, 600)}" if versions else "",
    ]
    return "\n\n".join(block.rstrip("\n") for block in blocks if block) + "\n"


def _changes(found: Changes) -> str:
    def write(line: changes.ChangeLine) -> str:
        return f"- {line.word} {_code(line.subject)}: {_code(line.text)}"

    heading = changes.heading(replace(found, since=""))
    return f"### {heading}\n\n{_fit(changes.lines(found, 8), write, 'change', 4_000)}"


def _section[Item](
    title: str, items: Sequence[Item], write: Callable[[Item], str], noun: str, room: int
) -> str:
    return f"### {title}\n\n{_fit(items, write, noun, room)}" if items else ""


def _fit[Item](items: Sequence[Item], write: Callable[[Item], str], noun: str, room: int) -> str:
    """As many whole items as `room` bytes hold, then a count of the rest."""
    text = ""
    for shown, item in enumerate(items):
        written = write(item) + "\n"
        room -= len(written.encode())
        if room < 0:
            return f"{text}\nLeft out for length: {plural(len(items) - shown, noun)}."
        text += written
    return text


def _matrix(rows: list[Row], room: int) -> str:
    if not rows:
        return ""
    labels = summary.columns(rows, lambda labels: len(labels) <= _MOST_COLUMNS)
    has_others = len(labels) < len(summary.engines(rows))
    titles = ["Model", *map(_code, labels), *(["Other engines"] if has_others else [])]
    header = _table_row(titles) + "\n" + _table_row(["---"] * len(titles))
    room -= len(header.encode())

    def write(row: Row) -> str:
        cells = [_code(row.name), *(_cell(row.cells.get(label)) for label in labels)]
        others = [f"{_code(label)} {_cell(cell)}" for label, cell in row.cells.items() if label not in labels]
        return _table_row([*cells, ", ".join(others)] if has_others else cells)

    table = _fit(rows, write, "model", room).rstrip("\n")
    return f"{header}\n{table}\n\n{summary.FIGURES}"


def _table_row(cells: list[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _cell(cell: Cell | None) -> str:
    return f"{_MARKS[cell.tone]} {cell.result} {cell.figures}".strip() if cell else ""


def _stale(case: CaseResult) -> str:
    return f"- {_code(case.id)} no longer fails as {_code(f'{case.file}:{case.line}')} expects."


def _failure(failure: repeats.Failure) -> str:
    case, body = failure.case, failure.body
    if len(body) > 6_000:  # the end holds the diagnosis and the command
        body = f"{body[:3_000]}\n[...]\n{body[-3_000:]}"
    fence = _fence(body, 3)
    return f"**{case.outcome.capitalize()}** {_code(case.id)}\n\n{fence}text\n{body}\n{fence}\n"


def _reason(group: tuple[str, list[str]]) -> str:
    text, models = group
    return f"- {_code(some(models, 3))}: {_code(' '.join(printable(text).splitlines()), 600)}"


def _code(text: str, limit: int = 300) -> str:
    text = shorten(one_line(text), limit) or " "
    fence = _fence(text, 1)
    space = " " if text.strip("` ") != text else ""
    return f"{fence}{space}{text}{space}{fence}"


def _fence(text: str, least: int) -> str:
    """More backticks than `text` has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
