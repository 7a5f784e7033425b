"""Splits the keys written for an engine into those that all have, and its runtime's own options."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from parity_run.engines import is_runtime, runtime_for, runtime_names
from parity_run.errors import did_you_mean
from parity_run.spec.engine import NOT_KEYS, Engine
from parity_run.suite.document import locate
from parity_run.suite.messages import unknown_key
from parity_run.suite.problems import Place, SuiteProblem
from parity_run.suite.validation import validated
from parity_run.value_types import keys_of

_COMMON_KEYS = [field.name for field in fields(Engine) if field.name not in NOT_KEYS]


def with_options(settings: Any, place: Place, problems: list[SuiteProblem], partial: bool) -> Any:
    """A model's settings, with each engine in the form of `Engine`. `partial` ones are `defaults`."""
    engines = settings.get("engines") if isinstance(settings, Mapping) else None
    if not isinstance(engines, Mapping):
        return settings
    completed = {
        label: _engine(label, written, locate(settings, ["engines", label], place), problems, partial)
        for label, written in engines.items()
    }
    return {**settings, "engines": completed}


def _engine(label: str, written: Any, place: Place, problems: list[SuiteProblem], partial: bool) -> Any:
    if not isinstance(written, Mapping):
        return written
    use, options = written.get("use", label), None
    common = {key: value for key, value in written.items() if key in _COMMON_KEYS}
    if isinstance(use, str) and is_runtime(use):
        section = runtime_for(use).options
        own = {key: value for key, value in written.items() if key in keys_of(section)}
        options = validated(section, own, written, place, problems, partial)
        problems += _foreign_keys(label, use, written, place, partial)
    elif "use" in written:
        problems.append(SuiteProblem(locate(written, ["use"], place), _no_such_runtime(str(use))))
    else:
        problems += _foreign_keys(label, None, written, place, partial)
        if not partial:  # a model may yet give it a `use`
            problems.append(SuiteProblem(place, _label_is_no_runtime(label)))
    return {**common, "label": label, "use": str(use), "options": options}


def _foreign_keys(
    label: str, use: str | None, written: Mapping[str, Any], place: Place, partial: bool
) -> Iterator[SuiteProblem]:
    known = [*_COMMON_KEYS, *(keys_of(runtime_for(use).options) if use else ())]
    for key in written:
        if key in known:
            continue
        found = locate(written, [key], place)
        owners = [name for name in runtime_names() if key in keys_of(runtime_for(name).options)]
        if not owners:
            every_key = [key for name in runtime_names() for key in keys_of(runtime_for(name).options)]
            yield SuiteProblem(found._replace(key=place.key), unknown_key(key, known, also_near=every_key))
        elif use and not partial:
            have = "has" if len(owners) == 1 else "have"
            yield SuiteProblem(
                found, f"only {' and '.join(owners)} {have} this setting, and {label} uses {use}."
            )


def _no_such_runtime(use: str) -> str:
    names = runtime_names()
    return f'"{use[:60]}" is not a runtime.{_near_runtime(use)} The runtimes here are {", ".join(names)}.'


def _label_is_no_runtime(label: str) -> str:
    advice = f"For a label of your own add `use`: {', '.join(runtime_names())}."
    return f'"{label}" is not a runtime.{_near_runtime(label)} {advice}'


def _near_runtime(word: str) -> str:
    """People also write the name of its package."""
    for name in runtime_names():
        if runtime_for(name).package == word:
            return did_you_mean(name, [name])
    return did_you_mean(word, runtime_names())
