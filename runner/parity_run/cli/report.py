"""`parity-run report`."""

import glob
from argparse import Namespace
from pathlib import Path

from parity_run.cli.report_files import claiming_reports, publish, remove_stale_reports
from parity_run.report.saved import merge, read_run


def main(arguments: Namespace) -> int:
    files = [file for path in arguments.results for file in _expanded(path)]
    with claiming_reports(arguments, files) as reports:
        runs = [read_run(path) for path in files]
    remove_stale_reports(reports)  # before merging: a missing shard must not leave a stale pass
    return publish(merge(runs), reports, arguments.verbose - arguments.quiet)


def _expanded(path: Path) -> list[Path]:
    """The shells of Windows leave `*` to the program. What matches nothing stays, and is told as missing."""
    matches = [] if path.exists() else glob.glob(str(path).replace("[", "[[]"))
    return sorted(map(Path, matches)) or [path]
