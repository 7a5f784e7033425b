"""Guesses what a run will read, so that other cores hash it while the suites are loaded."""

import json
import os
from pathlib import Path

from parity_run.baseline.digests import SMALL_BYTES

_LARGEST_BASELINE = 2**21
"""Parsing a larger one twice costs more than the head start gains."""


def large_files_of(baseline: Path) -> list[str]:
    """Those that the earlier run read. A wrong guess costs only time."""
    try:
        if not baseline.is_file() or baseline.stat().st_size > _LARGEST_BASELINE:
            return []
        run = json.loads(baseline.read_bytes())
        suites = {f"{case['suite']}.{case['model']}": case["file"] for case in run["cases"]}
        folders = {file: os.path.dirname(os.path.realpath(file)) for file in set(suites.values())}
        paths = (
            os.path.normpath(os.path.join(folders[suite], file["path"]))
            for model, suite in suites.items()
            for file in run["models"][model]["files"]
            if file["size"] > SMALL_BYTES
        )
        return [path for path in paths if os.path.isfile(path)]
    except OSError, ValueError, LookupError, TypeError, RecursionError:
        return []  # whatever is wrong with it is told when it is read in full
