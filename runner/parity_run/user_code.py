"""Loads a function that a suite names as `file.py:name`, and words its exceptions with the user's line.

Only a child of a run may call `load`. That child may be the user's own interpreter, from Python 3.10 on.
"""

import os
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from parity_run.errors import UnusableError, did_you_mean

_LONGEST = 2000


class Target(NamedTuple):
    file: str
    name: str

    @classmethod
    def of(cls, written: str) -> "Target":
        file, _, name = written.rpartition(":")
        return cls(file, name)

    def __str__(self) -> str:
        return f"{self.file}:{self.name}"


def load(target: Target) -> Callable[..., Any]:
    """Runs the file as an import does, with its neighbours importable. Raises UnusableError."""
    try:
        with open(target.file, "rb") as stream:
            source = stream.read()
    except OSError as error:
        raise UnusableError(f"cannot read {target.file}: {error.strerror}") from None
    folder, file_name = os.path.split(os.path.abspath(target.file))
    sys.path.insert(0, folder)  # even if PYTHONPATH has it: an earlier entry may have the same module names
    name = os.path.splitext(file_name)[0]
    while name in sys.modules:  # the user's `types.py` must not take the place of Python's
        name += "_"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = target.file
    try:
        # From the source: a cached compilation can outlive an edit that was made within the same second.
        exec(compile(source, target.file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise UnusableError(f"importing {file_name} {raised(error, target)}") from None
    function = getattr(module, target.name, None)
    if not callable(function):
        hint = did_you_mean(target.name, [key for key, value in vars(module).items() if callable(value)])
        raise UnusableError(f'{target.file} has no function "{target.name}".{hint}')
    return function  # type: ignore[no-any-return]


def raised(error: BaseException, target: Target) -> str:
    """Words that follow a subject: `raised KeyError: 'x'`, and on a second line the user's own last line."""
    said = str(error).strip()[:_LONGEST]
    words = f"raised {type(error).__name__}" + (f": {said}" if said else "")
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f"{words}\n{error.filename}:{error.lineno}: {(error.text or '').strip()}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_own(frame.filename, target)]
    if not frames:
        return words
    return f"{words}\n{frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}"


def _is_own(file: str, target: Target) -> bool:
    """Beside or below the user's file, but not in a package that is installed there."""
    if file == target.file:
        return True
    folder = os.path.join(os.path.dirname(os.path.abspath(target.file)), "")
    installed = "site-packages" in file or file.startswith(os.path.dirname(__file__))
    return file.startswith(folder) and not installed
