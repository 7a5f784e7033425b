"""What a suite's bare text means where it may be a number or a truth value."""

from collections.abc import Callable
from typing import Any

_WORDS = {"true": True, "false": False, ".inf": float("inf"), "-.inf": -float("inf"), ".nan": float("nan")}


def scalar(value: Any) -> Any:
    """The number or truth value that a text spells, or else the text."""
    if not isinstance(value, str):
        return value
    readers: tuple[Callable[[str], Any], ...] = (int, float, _WORDS.__getitem__)
    for read in readers:
        try:
            return read(value.lower())
        except (ValueError, KeyError):
            continue
    return value
