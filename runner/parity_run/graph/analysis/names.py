"""Splits the name of an input or a dimension into words."""

import re


def split_words(name: str) -> list[str]:
    """Split `name` at punctuation, digits and capitals, as in `past_key_values.0.key` or `stateN`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\x00-\x7f]+", name)]


def has_word(name: object, pattern: str) -> bool:
    """Return True if `name` is a string and the regex `pattern` fully matches one of its words."""
    return isinstance(name, str) and any(re.fullmatch(pattern, word) for word in split_words(name))
