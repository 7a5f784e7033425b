"""Turns pydantic's errors into problems that a suite's author can act on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, get_args

from pydantic import ValidationError

from parity_run.addresses import without_secrets
from parity_run.engines import DEFAULT_CANDIDATE
from parity_run.errors import did_you_mean
from parity_run.spec import Model
from parity_run.suite.document import locate
from parity_run.suite.problems import Place, SuiteProblem
from parity_run.value_types import MappingOr, key_of, keys_of

_ELSEWHERE_CALLED = {
    "atol": "abs",
    "rtol": "rel",
    "model": "path",
    "file": "path",
    "backends": "engines",
    "type": "dtype",
    "constant": "fill",
    "int": "int64",
}
_EXPECTED = {
    "dataclass_type": "a mapping",
    "dict_type": "a mapping",
    "tuple_type": "a list",
    "string_type": "text",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "bool_parsing": "true or false",
    "finite_number": "a finite number",
}
_EXAMPLES = {
    "tolerance": "{abs: 1e-3, rel: 0.01}",
    "engines": f"{{{DEFAULT_CANDIDATE}: {{}}}}",
    "input": "{shape: [1, 4]}",
    "file": '"{sample}", with the quotes',
}


def explain(
    error: ValidationError, data: Any, start: Place, section: type[Any], partial: bool
) -> Iterator[SuiteProblem]:
    """`data` was validated as `section`. What `partial` data lacks is no problem."""
    for found in error.errors(include_url=False):
        keys = [key for key in found["loc"] if key not in MappingOr.TAGS]
        kind, given, place = found["type"], found["input"], locate(data, keys, start)
        if partial and (kind == "missing" or (kind == "value_error" and isinstance(given, Mapping))):
            continue
        if kind == "unexpected_keyword_argument":
            parent = place._replace(key=place.key.removesuffix(str(keys[-1])).removesuffix("."))
            yield SuiteProblem(parent, _unknown_key_at(section, keys))
        elif kind == "missing" and isinstance(keys[-1], str):
            yield SuiteProblem(place, f'the key "{keys[-1]}" is missing.')
        elif kind == "missing":
            yield SuiteProblem(place, "expected two numbers, as [lo, hi].")
        elif kind == "literal_error":
            choices = found["ctx"]["expected"]
            hint = did_you_mean(_ELSEWHERE_CALLED.get(str(given), str(given)), choices.split("'")[1::2])
            yield SuiteProblem(place, f"expected {choices}, not {_shown(given)}.{hint}")
        elif kind == "value_error":
            yield SuiteProblem(place, f"{found['ctx']['error']}.")
        elif kind in _EXPECTED:
            example = _EXAMPLES.get(str(keys[-1] if keys[-2:-1] != ["inputs"] else "input")) if keys else None
            hint = f" For example: {example}" if example else ""
            if isinstance(given, str) and "\xa0" in given:
                hint = " It holds a non-breaking space, as text copied from a page can. Type a plain one."
            yield SuiteProblem(place, f"expected {_EXPECTED[kind]}, not {_shown(given)}.{hint}")
        elif kind == "too_short":
            if not given:  # else the list is short only because its items are wrong, which is said already
                yield SuiteProblem(place, "the list is empty.")
        elif keys[-1:] == ["sha256"]:
            yield SuiteProblem(place, "expected 64 hexadecimal digits.")
        else:
            yield SuiteProblem(
                place,
                found["msg"].replace("Input should", "it must").replace("String should", "it must") + ".",
            )


def _shown(value: Any) -> str:
    if isinstance(value, Mapping | list):
        return "a mapping" if isinstance(value, Mapping) else "a list"
    return "null" if value is None else f'"{without_secrets(str(value))[:60]}"'


def unknown_key(key: str, known: Sequence[str], also_near: Sequence[str] = ()) -> str:
    near = [*known, *also_near]
    hint = did_you_mean(_ELSEWHERE_CALLED.get(key, key), near) or did_you_mean(key, near)
    return f'unknown key "{key}".{hint or " The keys here are " + ", ".join(known) + "."}'


def _unknown_key_at(section: type[Any], keys: list[str | int]) -> str:
    *above, key = keys
    if above == ["defaults"] and key in keys_of(Model):
        return f'"{key}" belongs to one model, not to defaults.'
    return unknown_key(str(key), keys_of(_section_at(section, above)))


def _section_at(section: type[Any], keys: list[str | int]) -> type[Any]:
    """The section that `keys` lead to."""
    user_named = False
    for key in keys:
        annotations = {key_of(field.name): field.type for field in fields(section)}
        if user_named or key not in annotations:
            user_named = False
            continue
        section = _section_in(annotations[str(key)]) or section
        user_named = key in ("inputs", "outputs", "engines", "dims", "carry")
    return section


def _section_in(annotation: Any) -> type[Any] | None:
    if isinstance(annotation, type) and is_dataclass(annotation):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
