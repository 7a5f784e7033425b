"""Reports, each made from a `Run` alone.

A format is a module of this package with a `render(run) -> str`, and a line in `FORMATS` and in `_STARTS`.
"""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from parity_run import files
from parity_run.errors import UsageError

if TYPE_CHECKING:
    from parity_run.results import Run

FORMATS = {
    "junit": "write JUnit XML for a CI dashboard",
    "json": "write the whole record of the run as JSON",
    "html": "write one self-contained page with plots",
    "markdown": "write a summary fit for a pull request",
}
_STARTS = {
    "junit": rb'<\?xml[^>]*>\s*<testsuites name="parity-run"[\s>]',
    "json": rb'\{\s*"version":\s*\d+,\s*"started":',
    "html": rb"(?s)\s*<!doctype html>.*<title>parity-run: ",
    "markdown": rb"## \S+ parity-run: ",
}
"""How a report of each format begins, in every version of parity-run. No other tool's file matches."""


def check_replaceable(format: str, path: Path) -> None:
    """Raise UsageError unless `path` is absent, empty, or a parity-run report of this format."""
    if not os.path.exists(path):
        return
    if not path.is_file():
        raise UsageError(f"{path}: that is a folder or a device. Name a file.")
    with path.open("rb") as file:
        start = file.read(1024)
    if start and not re.match(_STARTS[format], start):
        raise UsageError(
            f"{path}: that file is not a {format} report from parity-run, so it was kept. Name another file."
        )


def write_report(format: str, run: Run, path: str | os.PathLike[str]) -> None:
    """Write `run` as junit, json, html or markdown, whole or not at all.

    A file that is neither empty nor a parity-run report of that format is kept, and raises UsageError.
    """
    if format not in FORMATS:
        raise UsageError(f'there is no report format "{format}". Choose from {", ".join(FORMATS)}.')
    check_replaceable(format, Path(path))
    files.write_text(Path(path), import_module(f"{__name__}.{format}").render(run))
