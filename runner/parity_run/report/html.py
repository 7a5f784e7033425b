"""One self-contained page. All its text is there without scripts; they add filters, addresses and plots."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from parity_run.report import changes, plots, summary, text, trouble
from parity_run.report.summary import Row
from parity_run.results import CaseResult, Run

PLOT_BYTES = 3_000_000
FIRST_MODELS = 300
"""Shown until the reader asks for more. A browser takes seconds to lay out thousands of rows."""
MOST_NODE_MESSAGES = 20
MARKS = {"bad": "✗", "warn": "!", "good": "✓", "quiet": "○"}
MEANINGS = {
    "error": "a crash, a time-out or unusable input",
    "failed": "a check did not hold",
    "stale": "an expected failure is gone",
    "expected": "fails as the suite says",
    "no load": "as status found",
    "skipped": "did not run",
    "passed": "the values agree",
    "runs": "no values compared",
    "loads": "no values compared",
}


def render(run: Run) -> str:
    templates = Environment(
        loader=PackageLoader("parity_run.report", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    rows = [
        row._replace(cases=sorted(row.cases, key=_urgency))
        for row in sorted(summary.rows(run), key=lambda row: row.urgency)
    ]
    results = {cell.result for row in rows for cell in row.cells.values()}
    templates.globals.update(
        changes=changes, summary=summary, text=text, trouble=trouble, plots=plots, marks=MARKS
    )
    templates.globals.update(gist=_gist, percent=_percent, node_messages=_node_messages)
    templates.globals.update(drawn=plots.within(rows, PLOT_BYTES))
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = templates.get_template("page.html").render(
        run=run,
        rows=rows,
        engines=summary.engines(rows),
        key={result: meaning for result, meaning in MEANINGS.items() if result in results},
        first_models=FIRST_MODELS,
    )
    return text.printable(page)


def _urgency(case: CaseResult) -> tuple[bool, ...]:
    """Failures come first, and of those one that has a diagnosis."""
    return not case.red, case.diagnosis is None, not case.stale, not case.expected


def _percent(share: float) -> str:
    """Rounded away from 100%, which parts a pass from a failure."""
    if share >= 10:
        return ">999%"
    if 0 < share < 0.01:
        return "<1%"
    return f"{max(round(share * 100), 101) if share > 1 else math.floor(round(share * 100, 9))}%"


def _node_messages(case: CaseResult) -> list[str]:
    checks = case.diagnosis.node_checks if case.diagnosis else []
    lines = [f"{one.name} ({one.op}): {one.message}" for one in checks if one.state in ("wrong", "failed")]
    rest = lines[MOST_NODE_MESSAGES:]
    return lines[:MOST_NODE_MESSAGES] + ([f"and {text.plural(len(rest), 'more node')}"] if rest else [])


def _gist(row: Row) -> list[str]:
    """What to know of a model before opening it."""
    lines = []
    if case := next((case for case in row.cases if trouble.of_case(case)), None):
        lines.append(text.headline(case))
        if case.diagnosis:
            lines.insert(1 if case.diagnosis.verdict == "unknown" else 0, case.diagnosis.summary)
    remarks = list(dict.fromkeys(remark for case in row.cases for remark in text.remarks(case)))
    more = [f"and {text.plural(len(remarks) - 2, 'more note')}"] if len(remarks) > 2 else []
    return [text.shorten(line, 200) for line in lines + remarks[:2] + more]
