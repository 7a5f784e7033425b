"""Commands as the user's shell takes them."""

import re
import shlex
import sys
from collections.abc import Iterable


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(_quoted_for_windows, words)) if sys.platform == "win32" else shlex.join(words)


def _quoted_for_windows(word: str) -> str:
    """For both cmd and PowerShell where one spelling serves both, and otherwise for PowerShell."""
    if re.fullmatch(r"[\w+=:./\\][\w+=:./\\-]*|-[\w=-]+", word):
        return word
    if not re.search(r'["\u201c-\u201e$`%!]|\\$', word):
        return f'"{word}"'
    return "'" + re.sub(r"['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
