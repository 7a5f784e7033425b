"""Paths and files: what lies where, near names, and writing whole or not at all."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PureWindowsPath

from parity_run.errors import did_you_mean

_MOST_NAMES = 2000
_HUB_BLOB = re.compile(r"(.*)/(?:blobs/[0-9a-f]{2}|[a-z]+--[^/]+/blobs)/[0-9a-f]{40,64}")
"""In the store that all repositories share, or in one repository's own."""


def stays_inside(name: str) -> bool:
    """Whether a relative name, such as that of a model's weights, cannot leave its folder on any system."""
    path = PureWindowsPath(name)  # knows both separators, and drives
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def lies_in(path: str, folder: str) -> bool:
    """With all links followed."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def share_a_hub_cache(one: str, other: str) -> bool:
    """Whether both are, or link to, stored files of one Hugging Face cache."""
    first, second = (_HUB_BLOB.fullmatch(Path(os.path.realpath(path)).as_posix()) for path in (one, other))
    return bool(first and second and first[1] == second[1])


def identity_of(path: str | Path) -> str:
    """Equal for two paths that name one file, which need not be there yet."""
    real = os.path.realpath(path)
    if sys.platform in ("darwin", "win32"):  # their usual file systems ignore case
        return unicodedata.normalize("NFD", real).casefold()
    return real


def is_glob(path: str) -> bool:
    """Of a path that names no file. Brackets alone are more likely part of a name."""
    return "*" in path or "?" in path


def near_name(path: str) -> str:
    """For a mistyped path: a sentence to append to a message, or nothing."""
    folder, name = os.path.split(path)
    try:
        with os.scandir(folder or ".") as entries:
            names = sorted(entry.name for entry in islice(entries, _MOST_NAMES) if entry.name != name)
    except OSError:
        return ""
    return did_you_mean(name, names, closeness=0.75)  # a shared suffix alone makes names look alike


def find_existing_parent(path: Path) -> Path:
    """Return the nearest ancestor of `path` that exists. Raises OSError if one cannot be accessed."""
    for parent in path.absolute().parents:
        with suppress(FileNotFoundError):
            parent.stat()
            break
    return parent


def cache_folder() -> Path:
    """Where what is slow to make is kept from run to run."""
    import platformdirs

    cache = os.environ.get("PARITY_RUN_CACHE") or platformdirs.user_cache_dir("parity-run")
    return Path(cache).expanduser().absolute()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which takes the place of `path` only if the block ends well."""
    path = path.resolve()  # write through a symbolic link rather than over it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(text.encode())


def sha256_of(path: str | Path) -> str:
    import hashlib  # not at the top, since this file is imported before the first worker starts

    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
