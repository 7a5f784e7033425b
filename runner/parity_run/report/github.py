"""What a run shows by itself under GitHub Actions: annotations on the suite's lines, and the step summary."""

import os
from collections.abc import Iterator
from pathlib import Path

from parity_run.report import summary
from parity_run.report.text import case_body, encodable, for_log, on_github, plural, shorten
from parity_run.results import CaseResult, Run

MOST_ANNOTATIONS = 10
"""Of one level, in one step. GitHub drops the rest without a word."""
MOST_SUMMARY_BYTES = 2**20
"""GitHub drops the whole of a longer summary."""


def publish(run: Run) -> None:
    if not on_github():
        return
    commands = [
        *_annotations("error", [case for case in run.cases if case.red]),
        *_annotations("warning", [case for case in run.cases if case.stale and not case.red]),
    ]
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        commands += _append_summary(run, Path(path))
    for command in commands:
        print(encodable(command), flush=True)


def _append_summary(run: Run, path: Path) -> Iterator[str]:
    """Yields a notice where it cannot: the outcome of a run does not hang on its summary."""
    from parity_run.report import markdown

    text = ("\n" + markdown.render(run)).encode()
    try:
        with path.open("ab") as file:
            if file.tell() + len(text) > MOST_SUMMARY_BYTES:
                yield _command("notice", "The step summary is full. Run parity-run in a step of its own.")
            else:
                file.write(text)
    except OSError as error:
        yield _command("notice", f"The step summary cannot be written: {error}")


def _annotations(level: str, cases: list[CaseResult]) -> Iterator[str]:
    shown = cases
    if len(cases) > MOST_ANNOTATIONS:
        # One case of each model, so that a model with many does not hide the others.
        shown = [own[0] for own in summary.group(cases, summary.model_of).values()][: MOST_ANNOTATIONS - 1]
    for case in shown:
        place = {"file": _in_repository(case.file), "line": str(case.line)} if case.line else {}
        yield _command(level, shorten(case_body(case), 4_000), **place, title=shorten(case.id, 250))
    if len(shown) < len(cases):
        yield _command(level, f"The log has {plural(len(cases) - len(shown), 'more such case')}.")


def _in_repository(file: str) -> str:
    """GitHub wants a path from the repository's root, wherever the step runs."""
    path, root = Path(file).resolve(), Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _command(level: str, message: str, title: str = "parity-run", **place: str) -> str:
    properties = ",".join(
        f"{name}={_escape(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in (place | {"title": title}).items()
    )
    return f"::{level} {properties}::{_escape(message)}"


def _escape(text: str) -> str:
    return for_log(text).replace("%", "%25").replace("\n", "%0A")
