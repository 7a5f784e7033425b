"""Has pydantic turn what was written into one of the format's dataclasses."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from parity_run.suite.messages import explain
from parity_run.suite.problems import Place, SuiteProblem

_adapters: dict[type[Any], TypeAdapter[Any]] = {}


def adapter_for(section: type[Any]) -> TypeAdapter[Any]:
    if section not in _adapters:
        _adapters[section] = TypeAdapter(section)
    return _adapters[section]


def is_valid(section: type[Any], data: Any) -> bool:
    try:
        adapter_for(section).validate_python(data)
    except ValidationError:
        return False
    return True


def validated[T](
    section: type[T], data: Any, written: Any, place: Place, problems: list[SuiteProblem], partial: bool
) -> T | None:
    """None where `data` has problems, which are added with their places in `written`.

    `partial` settings are completed by each model, so what they lack is no problem.
    """
    try:
        result: T = adapter_for(section).validate_python(data)
    except ValidationError as error:
        problems += explain(error, written, place, section, partial)
        return None
    return result
