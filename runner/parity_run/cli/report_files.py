"""The reports that a command was asked for."""

import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from parity_run.errors import InvalidSuiteError, UnusableError, UsageError
from parity_run.files import find_existing_parent, identity_of, replacing
from parity_run.report import FORMATS, check_replaceable, write_report

if TYPE_CHECKING:
    from parity_run.jobs import Job
    from parity_run.results import Run

_NEVER_REPORTS = (".yaml", ".yml", ".onnx", ".npz", ".npy", ".pb", ".wav")
_IN_USE = "this command already reads or writes that file."


@contextmanager
def claiming_reports(arguments: Namespace, named: Iterable[Path]) -> Iterator[dict[str, Path]]:
    """Validate the report paths, and yield them by format. The block may reject more, with `spare`.

    If the block raises anything but a usage error, earlier reports are removed: CI would show a stale pass.
    """
    reports: dict[str, Path] = {name: path for name in FORMATS if (path := getattr(arguments, name))}
    taken, problems = set(map(identity_of, named)), []
    for name, path in reports.items():
        try:
            _check(name, path, taken, merging=arguments.command == "report")
        except (UsageError, OSError) as error:
            problems.append(_problem(name, path, error))
        taken.add(identity_of(path))
    if problems:
        raise UsageError("\n".join(problems))
    try:
        yield reports
    except BaseException as error:
        if isinstance(error, InvalidSuiteError) or not isinstance(error, UsageError):
            remove_stale_reports(reports)
        raise


def remove_stale_reports(reports: dict[str, Path]) -> None:
    """Remove the earlier reports at these paths, except saved JSON results."""
    for name, path in _find_stale_reports(reports).items():
        try:
            path.resolve().unlink()
        except OSError as error:
            raise UsageError(_problem(name, path, error)) from None


@contextmanager
def restoring_reports_on_usage_error(reports: dict[str, Path]) -> Iterator[None]:
    """Undo `remove_stale_reports` if the block raises UsageError, as it does for an unusable `--cluster`."""
    backups = [(path, path.read_bytes(), path.stat()) for path in _find_stale_reports(reports).values()]
    try:
        yield
    except UsageError:
        for path, content, status in backups:
            with suppress(OSError), replacing(path) as draft:
                draft.write_bytes(content)
                draft.chmod(status.st_mode)
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
        raise


def _find_stale_reports(reports: dict[str, Path]) -> dict[str, Path]:
    # Saved JSON results may be the only copy of a baseline, so only new results replace them.
    return {
        name: path
        for name, path in reports.items()
        if name != "json" and path.exists() and path.stat().st_size
    }


def spare(jobs: Sequence[Job], reports: dict[str, Path]) -> None:
    """Raise UsageError for each path in `reports` that a job reads or downloads to."""
    from parity_run.execute.job_files import files_of, promised

    # Finding external weights opens every model. A file that starts like a report holds none.
    sizes = [os.path.getsize(path) for path in reports.values() if os.path.exists(path)]
    list_files: list[Callable[[Job], Iterable[str]]] = [promised]
    if sizes:
        list_files.append(partial(files_of, weights=0 in sizes))
    read = set[str]()
    for job, files in product(jobs if reports else (), list_files):
        with suppress(UnusableError, ValueError):  # a name that no file can have: its cases will tell
            read.update(map(identity_of, files(job)))
    if refused := [name for name, path in reports.items() if identity_of(path) in read]:
        raise UsageError("\n".join(f"--{name} {reports[name]}: {_IN_USE}" for name in refused))


def _check(name: str, path: Path, taken: set[str], merging: bool) -> None:
    if path.suffix.lower() in _NEVER_REPORTS:
        raise UsageError(f"{path}: that looks like a suite or its data. --{name} names the file to write.")
    if identity_of(path) in taken:
        raise UsageError(f"{path}: {_IN_USE}")
    check_replaceable(name, path)
    if merging and name == "json" and path.exists():  # as `report --json shards/*.json` would have it
        with path.open("rb") as file:
            if b'"shard": {' in file.read(2048):
                raise UsageError(f"{path}: that holds a shard's results. --json names the file to write.")
    tempfile.TemporaryFile(dir=find_existing_parent(path.resolve())).close()


def _problem(name: str, path: Path, error: UsageError | OSError) -> str:
    if isinstance(error, OSError):
        return f"--{name} {path}: cannot write there: {error.strerror}."
    return f"--{name} {error}"


def publish(run: Run, reports: dict[str, Path], verbosity: int, node_tables: bool = False) -> int:
    """Returns the exit code."""
    from parity_run.report import github, terminal

    problems = []
    for name, path in reports.items():
        if (
            name == "json" and run.exit_code == 5 and path.exists()
        ):  # a mistyped `-k` must not erase a baseline
            continue
        try:
            write_report(name, run, path)
        except (UsageError, OSError) as error:
            problems.append(_problem(name, path, error))
    github.publish(run)
    if node_tables:
        from parity_run.report import nodes, text

        print(text.encodable(text.for_log(nodes.node_tables(run, verbosity))), end="\n\n", flush=True)
    terminal.print_run(run, verbosity)
    if problems:
        raise UsageError("\n".join(problems))
    if run.exit_code == 5:
        print("No case was selected. `parity-run list` shows them.", file=sys.stderr)
    return run.exit_code
