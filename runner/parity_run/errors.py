"""The errors that are the user's to mend. Each message says what is wrong, where, and what to do."""

from collections.abc import Iterable


class UsageError(Exception):
    """A wrong call or an invalid suite: nothing is run, and the exit code is 2."""


class InvalidSuiteError(UsageError):
    """The command's arguments are valid, but a suite cannot be loaded or planned."""


class UnusableError(Exception):
    """A file or setting that one model's cases cannot use: those cases are errors, and the run goes on."""


def did_you_mean(word: str, known: Iterable[str], closeness: float = 0.6) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1, cutoff=closeness)
    return f' Did you mean "{close[0]}"?' if close else ""


def some(names: list[str], limit: int | None) -> str:
    """The names in a row, or the first few and a count of the rest."""
    shown = names[:limit]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")
