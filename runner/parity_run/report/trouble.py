"""How many models are broken, and in which way."""

from collections import Counter
from typing import NamedTuple

from parity_run.report.summary import Row, Tone
from parity_run.report.text import plural
from parity_run.results import UNFINISHED, CaseResult


class Kind(NamedTuple):
    title: str
    tone: Tone
    """A model with any `bad` kind is broken."""


KINDS = {
    "broken": Kind("broken", "bad"),
    "values": Kind("wrong values", "bad"),
    "load": Kind("does not load", "bad"),
    "run": Kind("fails to run", "bad"),
    "crash": Kind("crashed or hung", "bad"),
    "slow": Kind("too slow", "bad"),
    "check": Kind("fails another check", "bad"),
    "changed": Kind("worse than the baseline", "bad"),
    "error": Kind("could not be checked", "bad"),
    "stale": Kind("stale", "warn"),
    "unfinished": Kind("not finished", "warn"),
    "expected": Kind("fails as expected", "warn"),
    "status": Kind("no load in status", "warn"),
    "skipped": Kind("skipped", "quiet"),
    "green": Kind("all green", "good"),
}
"""By the name that a page's address has for each. A model can be of several kinds."""


def of_case(case: CaseResult) -> str | None:
    if case.stale:
        return "stale"
    if case.message == UNFINISHED:
        return "unfinished"
    if case.red:
        return _of_failure(case)
    if case.expected:
        return "expected"
    return "skipped" if case.outcome == "skipped" else None


def _of_failure(case: CaseResult) -> str:
    if case.failed_on:
        return "changed"
    fault = case.fault
    if fault and fault.kind in ("crash", "timeout", "memory"):
        return "crash"
    if fault and fault.kind != "unavailable":
        return "run" if fault.stage == "run" else "load"
    if case.outcome == "error":
        return "error"
    if case.timings:
        return "slow"
    wrong = case.traits.reports_wrong_values or any(output.problem for output in case.outputs)
    return "values" if wrong else "check"


def of_model(row: Row) -> list[str]:
    kinds = {kind for case in row.cases if (kind := of_case(case))}
    if any(KINDS[kind].tone == "bad" for kind in kinds):
        kinds.add("broken")
        kinds.discard("skipped")  # such as the probes that its failure made needless
    if any(cell.result == "no load" for cell in row.cells.values()):
        kinds.add("status")
    return [kind for kind in KINDS if kind in kinds] or ["green"]


def counts(rows: list[Row]) -> dict[str, int]:
    """How many models are of each kind that occurs."""
    found = Counter(kind for row in rows for kind in of_model(row))
    return {kind: found[kind] for kind in KINDS if found[kind]}


def headline(found: dict[str, int], models: int) -> str:
    """`found` is what `counts` gives."""
    whole = plural(models, "model")
    if broken := found.get("broken"):
        return f"{broken} of {whole} {'is' if broken == 1 else 'are'} broken"
    for kind in ("unfinished", "stale", "status"):
        if kind in found:
            return f"{found[kind]} of {whole}: {KINDS[kind].title}"
    return f"No check failed on {whole}"


def in_one_line(rows: list[Row]) -> str:
    """Empty where no model is broken."""
    found = counts(rows)
    if "broken" not in found:
        return ""
    ways = [kind for kind in found if KINDS[kind].tone == "bad" and kind != "broken"]
    return f"{headline(found, len(rows))} ({', '.join(f'{KINDS[way].title}: {found[way]}' for way in ways)})."
