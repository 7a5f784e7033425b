"""Widens a JSON Schema to every spelling that a suite may use.

We read each scalar as text, and its key decides what it means. An editor's YAML decides by the look of it:
there `2024` is never a name, and `"3"` never a number.
"""

from collections.abc import Iterable
from typing import Any

from parity_run.value_types import ANY_CASE, NUMBER, JsonSchema

_FLAGS = ("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n", "1", "0")
_NUMERAL = r"^\s*[-+]?[0-9_.]*[0-9][0-9_.]*([eE][-+]?[0-9_]+)?\s*$"


def with_every_spelling(schema: Any) -> Any:
    if isinstance(schema, list):
        return [with_every_spelling(form) for form in schema]
    if not isinstance(schema, dict):
        return schema
    wide: JsonSchema = {}
    for word, part in schema.items():
        if word in ("properties", "$defs"):
            wide[word] = {name: with_every_spelling(form) for name, form in part.items()}
        else:  # the forms of a `oneOf` may now overlap
            wide["anyOf" if word == "oneOf" else word] = with_every_spelling(part)
    if wide.get("$comment") == ANY_CASE:
        return {"type": "string", "pattern": _in_any_case(wide["enum"])}
    if "enum" in wide or "const" in wide:
        return wide
    if wide.get("additionalProperties") is False:  # `null` removes a key before anything looks at its name
        wide["additionalProperties"] = {"type": "null", "errorMessage": "Unknown key."}
    match wide.get("type"):
        case "string":
            wide.pop("minLength", None)  # an empty name stands for none
            return wide | {"type": ["string", "number", "boolean"]}
        case "number" if wide == NUMBER:  # a tensor's element, which may be a truth value
            either = f"{_NUMERAL}|{_in_any_case(['true', 'false'])}"
            return {"type": ["number", "string", "boolean"], "pattern": either}
        case "integer" | "number" as kind:
            return wide | {"type": [kind, "string"], "pattern": _NUMERAL}
        case "boolean":
            as_words = {"type": ["boolean", "integer", "string"], "pattern": _in_any_case(_FLAGS)}
            return wide | as_words | {"minimum": 0, "maximum": 1}
    return wide


def _in_any_case(words: Iterable[str]) -> str:
    """The patterns of JSON Schema have no flags."""
    patterns = (
        "".join(f"[{letter}{letter.upper()}]" if letter.isalpha() else letter for letter in word)
        for word in words
    )
    return f"^({'|'.join(patterns)})$"
