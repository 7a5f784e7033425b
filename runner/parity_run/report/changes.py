"""What changed since the baseline, as every report words it."""

from collections import Counter
from typing import NamedTuple, get_args

from parity_run.errors import some
from parity_run.report.summary import Tone
from parity_run.report.text import plural
from parity_run.results import ChangeKind, Changes, Difference

_TONES: dict[ChangeKind, Tone] = {"new failure": "bad", "fixed": "good"}


class ChangeLine(NamedTuple):
    word: str
    tone: Tone
    subject: str
    text: str
    case: str | None = None
    """The id of the case that it is about."""


def heading(changes: Changes) -> str:
    counts = Counter(change.kind for change in changes.cases)
    parts = [
        plural(counts[kind], kind) if kind == "new failure" else f"{counts[kind]} {kind}"
        for kind in get_args(ChangeKind)
        if counts[kind]
    ]
    baseline = f"the baseline of {changes.since}" if changes.since else "the baseline"
    return f"Since {baseline}: {', '.join(parts) or 'no case changed'}"


def lines(changes: Changes, most: int | None) -> list[ChangeLine]:
    """At most so many of each kind, and then a count of the rest."""
    groups = {
        kind: [
            ChangeLine(kind, _TONES.get(kind, "warn"), change.case, change.message, change.case)
            for change in changes.cases
            if change.kind == kind
        ]
        for kind in get_args(ChangeKind)
    }
    groups["differs"] = [_difference(difference) for difference in changes.differences]
    shown = []
    for word, found in groups.items():
        shown += found[:most]
        if most is not None and len(found) > most:
            shown.append(
                ChangeLine(word, found[0].tone, f"{len(found) - most} more", "the JSON lists them all")
            )
    return shown


def as_text(changes: Changes, most: int | None) -> str:
    return "\n".join(
        [heading(changes), *(f"  {one.word} {one.subject}: {one.text}" for one in lines(changes, most))]
    )


def _difference(difference: Difference) -> ChangeLine:
    if difference.then is None:
        text = f"new, {difference.now}"
    elif difference.now is None:
        text = f"gone, was {difference.then}"
    else:
        text = f"{difference.then} -> {difference.now}"
    where = f" ({some(difference.models, 3)})" if difference.models else ""
    return ChangeLine("differs", "quiet", difference.what, text + where)
