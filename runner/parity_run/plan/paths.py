"""Paths as suites write them: relative, with variables, `~`, backslashes and globs."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain

from parity_run.addresses import is_address, without_secrets
from parity_run.errors import InvalidSuiteError
from parity_run.files import is_glob

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class UnsetVariableError(Exception):
    pass


def expand(written: str) -> str:
    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise UnsetVariableError(f"the variable {match[1]} is not set, and {written} needs it")
        return found

    if is_address(path := _VARIABLE.sub(value, written)):
        raise InvalidSuiteError(
            f"{without_secrets(written)} gives an address, not a file. Write it as a `source`."
        )
    return os.path.expanduser(path.replace("\\", "/"))


@lru_cache(maxsize=256)
def _folder_of(file: str, working_folder: str) -> str:
    return os.path.dirname(os.path.realpath(os.path.join(working_folder, file)))


def folder_of(suite_file: str) -> str:
    """Links are resolved, so that `..` means what it does to the system."""
    return _folder_of(suite_file, os.getcwd())


def absolute(path: str, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def matches(path: str, folder: str) -> list[str] | None:
    """What `path` matches as a glob, or None where it is no glob. Brackets are first taken literally."""
    if not glob.has_magic(path) or os.path.exists(absolute(path, folder)):
        return None
    for pattern in dict.fromkeys((path.replace("[", "[[]"), path)):
        if found := {
            absolute(match, folder) for match in glob.iglob(pattern, root_dir=folder, recursive=True)
        }:
            return sorted(found)
    return [] if is_glob(path) else None


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def flatten(name: str) -> str:
    """A name as dashboards see it, which turn punctuation into one character."""
    return re.sub(r"\W", "_", name)


def match_names(pattern: str, paths: Sequence[str]) -> list[str]:
    """Name each match by its stem, or by its folder where all have one file name; by more if they collide."""
    by_folder = glob.has_magic(pattern) and not glob.has_magic(os.path.basename(pattern))
    names = [os.path.basename(os.path.dirname(path)) if by_folder else stem(path) for path in paths]
    return _told_apart(names, [os.path.dirname(path) for path in paths] if by_folder else paths)


def names_of_all(found: Mapping[str, Sequence[str]]) -> Iterable[tuple[str, str]]:
    """Each path and its name, of what several patterns match. A file that two of them match counts once."""
    each = [zip(paths, match_names(pattern, paths), strict=True) for pattern, paths in found.items()]
    if len(each) == 1:
        return each[0]
    named: dict[str, str] = {}
    for path, name in chain.from_iterable(each):
        named.setdefault(path, name)
    return zip(named, _told_apart(list(named.values()), list(named)), strict=True)


def _told_apart(names: list[str], paths: Sequence[str]) -> list[str]:
    if len(set(map(flatten, names))) == len(names):
        return names
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    return [os.path.relpath(path, root).replace(os.sep, "/") for path in paths]
