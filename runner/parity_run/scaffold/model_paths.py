"""Formats a model's path for a suite entry, and lists the golden files in its directory."""

import glob
import os
import re
from contextlib import suppress
from pathlib import Path

from parity_run.errors import UsageError
from parity_run.plan import paths

TEST_DATA_SETS = "test_data_set_*"
_GOLDEN_NAME = re.compile(r"io\.npz|test_data_set_\w*")
_UNESCAPABLE = re.compile("[\\\\\x00-\x1f\x85\ud800-\udfff]")


def format_model_path(model: Path, directory: str | None = None) -> str:
    """Return a `path` value that matches only `model`. It is relative to `directory`, if that is given."""
    # A symlinked model is not resolved, since its external data is in the link's directory.
    absolute = os.path.join(os.path.realpath(model.parent), model.name)
    path = absolute
    if directory:
        with suppress(ValueError):  # the model is on another drive
            path = os.path.relpath(absolute, directory)
    path = re.sub("^~", "./~", path.replace(os.sep, "/"))
    if "${" not in path and not _UNESCAPABLE.search(path):
        return path
    # A suite cannot escape these characters, but a glob can match them.
    pattern = _UNESCAPABLE.sub("?", glob.escape(path)).replace("${", "[$]{")
    if paths.matches(pattern, directory or os.sep) != [absolute]:
        raise UsageError(f"{model}: a suite cannot tell this name from its neighbours'. Rename the file.")
    return pattern


def list_golden_files(model: str) -> list[str]:
    """List the golden files and directories next to `model`. They may belong to another model."""
    with suppress(OSError):
        return sorted(filter(_GOLDEN_NAME.fullmatch, os.listdir(os.path.dirname(model) or ".")))
    return []
