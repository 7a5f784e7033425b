"""The suite format as a JSON Schema, for editors."""

import ast
import inspect
import textwrap
from dataclasses import MISSING, fields, is_dataclass
from itertools import pairwise
from typing import Any, get_args

from parity_run.engines import runtime_for, runtime_names
from parity_run.spec import SuiteFile
from parity_run.spec.engine import NOT_KEYS
from parity_run.suite.schema_spellings import with_every_spelling
from parity_run.suite.validation import adapter_for
from parity_run.value_types import JsonSchema, key_of

_NULL = {"type": "null"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_ALWAYS_WRITTEN = ("Model", "Source")
"""Other sections may get their required keys from `defaults`."""


def suite_schema(*, built_in_only: bool = False) -> JsonSchema:
    """Takes whatever `parity-run validate` takes."""
    schema: JsonSchema = with_every_spelling(usual_forms(built_in_only=built_in_only))
    return schema


def usual_forms(*, built_in_only: bool) -> JsonSchema:
    """With each value only in its usual spelling."""
    schema = _described(SuiteFile)
    engine = schema["$defs"]["Engine"]["properties"]
    for key in NOT_KEYS:
        del engine[key]
    names = runtime_names(built_in_only=built_in_only)
    engine["use"] = {"enum": names, "description": engine["use"]["description"]}
    for name in names:
        options = _described(runtime_for(name).options)
        schema["$defs"] |= options.get("$defs", {})
        for key, own in options["properties"].items():
            own["description"] = f"{name}: {own['description']}"
            engine[key] = _either(engine[key], own) if key in engine else own
    for section in (schema, *schema["$defs"].values()):
        section["properties"] = {key: _or_null(value) for key, value in section["properties"].items()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "parity-run suite"}


def _described(top: type[Any]) -> JsonSchema:
    """pydantic's schema, with each key's meaning and default in words."""
    schema = adapter_for(top).json_schema()
    sections = {section.__name__: section for section in _sections_in(top)}
    for name, part in {**schema.get("$defs", {}), top.__name__: schema}.items():
        if name not in _ALWAYS_WRITTEN:
            part.pop("required", None)
        part["description"] = inspect.getdoc(sections[name])
        meanings = _meanings(sections[name])
        for field in fields(sections[name]):
            key = part["properties"][key_of(field.name)]
            key["description"] = meanings.get(field.name, "") + _default_in_words(field.default)
            key.pop("default", None)
            key.pop("title", None)
            _complete(key)
    return schema


def _sections_in(annotation: Any) -> list[type[Any]]:
    if isinstance(annotation, type) and is_dataclass(annotation):
        return [annotation, *(inner for field in fields(annotation) for inner in _sections_in(field.type))]
    return [inner for argument in get_args(annotation) for inner in _sections_in(argument)]


def _meanings(section: type[Any]) -> dict[str, str]:
    """The docstring under each field. pydantic could read them, but would at every start, for 25 ms."""
    found = {}
    for owner in (kind for kind in section.__mro__ if is_dataclass(kind)):
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
        assert isinstance(definition, ast.ClassDef)
        for statement, following in pairwise(definition.body):
            if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
                found[ast.unparse(statement.target)] = ast.literal_eval(following.value)
    return found


def _default_in_words(default: object) -> str:
    if isinstance(default, tuple) and len(default) == 1:
        (default,) = default
    if default is MISSING or isinstance(default, bool) or default == "":
        return ""
    if isinstance(default, str):
        return f" Default `{default}`."
    return f" Default {default}." if isinstance(default, int | float) else ""


def _complete(schema: JsonSchema) -> None:
    """Add that `null` removes an item of any mapping, and spell bounds as JSON Schema does."""
    for ours, theirs in _BOUNDS.items():
        if ours in schema:
            schema[theirs] = schema.pop(ours)
    for form in schema.get("anyOf") or schema.get("oneOf") or ():
        _complete(form)
    if isinstance(item := schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = {"anyOf": [item, _NULL]}


def _forms(key: JsonSchema) -> list[JsonSchema]:
    form = {word: value for word, value in key.items() if word != "description"}
    return list(form["anyOf"]) if form.keys() == {"anyOf"} else [form]


def _either(first: JsonSchema, second: JsonSchema) -> JsonSchema:
    """For a key that two runtimes have."""
    description = f"{first['description']} {second['description']}"
    return {"anyOf": [*_forms(first), *_forms(second)], "description": description}


def _or_null(key: JsonSchema) -> JsonSchema:
    """`null` removes any key."""
    forms = [form for form in _forms(key) if form != _NULL]
    return {"anyOf": [*forms, _NULL], "description": key["description"]}
