"""Copy a reproducer to the output directory. Only an earlier, unmodified reproducer is ever replaced."""

import hashlib
import itertools
import os
import re
import shutil
import tempfile
from pathlib import Path

_CHECKSUM_FILE = ".parity-run"


def publish_directory(source: Path, root: Path, case_id: str, origin: str = "") -> Path:
    """Copy `source` atomically into `root`, under a name derived from `case_id`, and return the new path.

    `origin` distinguishes cases with the same id, such as those of two files named model.onnx.
    """
    digest = hashlib.sha256((case_id + origin).encode(errors="backslashreplace")).hexdigest()[:6]
    name = "-".join([*re.findall(r"[A-Za-z0-9_]+", case_id[:80]), digest])
    (source / ".gitignore").write_text("*\n")  # or `git add .` would publish weights and inputs
    (source / _CHECKSUM_FILE).write_text(_compute_checksum(source))
    root.mkdir(parents=True, exist_ok=True)
    candidates = (root / (f"{name}-{number}" if number > 1 else name) for number in itertools.count(1))
    target = next(path for path in candidates if not os.path.lexists(path) or _is_unmodified(path))
    with tempfile.TemporaryDirectory(prefix=".part-", dir=root) as staging_directory:
        shutil.copytree(source, Path(staging_directory, "new"))
        if target.exists():
            target.rename(Path(staging_directory, "old"))
        Path(staging_directory, "new").rename(target)
    return target


def _is_unmodified(directory: Path) -> bool:
    try:
        return (
            not directory.is_symlink()
            and (directory / _CHECKSUM_FILE).read_bytes() == _compute_checksum(directory).encode()
        )
    except OSError:  # no checksum file, or a subdirectory
        return False


def _compute_checksum(directory: Path) -> str:
    checksum = hashlib.sha256()
    for file in sorted(directory.iterdir()):
        if file.name != _CHECKSUM_FILE:
            with file.open("rb") as content:
                checksum.update(os.fsencode(file.name) + hashlib.file_digest(content, "sha256").digest())
    return checksum.hexdigest()
