"""Matches a file's inputs with a callable's parameters, and what it returns with the file's outputs."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from inspect import Parameter
from typing import Any

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Binding:
    """An input goes to the parameter of its name. The others fill the remaining parameters in order."""

    def __init__(self, function: Callable[..., Any], names: Sequence[str]) -> None:
        parameters = _parameters(function)
        kinds = {parameter.kind for parameter in parameters}
        self._named = [parameter for parameter in parameters if parameter.kind not in _VARIADIC]
        self._input_of = {one.name: one.name for one in self._named if one.name in names}
        others = [name for name in names if name not in self._input_of]
        free = [one.name for one in self._named if one.kind in _POSITIONAL and one.name not in self._input_of]
        self._input_of |= dict(zip(free, others, strict=False))
        surplus = others[len(free) :]
        self._more_in_order = surplus if Parameter.VAR_POSITIONAL in kinds else []
        self._more_by_name = surplus if Parameter.VAR_KEYWORD in kinds and not self._more_in_order else []
        self.untaken = [] if kinds.intersection(_VARIADIC) else surplus
        """The inputs that no parameter is left for."""
        required = (one.name for one in self._named if one.default is Parameter.empty)
        self.unfed = [name for name in required if name not in self._input_of]
        """The parameters that need a value and get none."""

    def arguments(self, inputs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """In order as far as possible, since a decorator may hide the names that its signature shows."""
        args, kwargs = [], {name: inputs[name] for name in self._more_by_name}
        in_order = True
        for parameter in self._named:
            fed = parameter.name in self._input_of
            value = inputs[self._input_of[parameter.name]] if fed else parameter.default
            in_order = in_order and fed and parameter.kind in _POSITIONAL
            if in_order or parameter.kind is Parameter.POSITIONAL_ONLY:
                args.append(value)
            elif fed:
                kwargs[parameter.name] = value
        return [*args, *(inputs[name] for name in self._more_in_order)], kwargs


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # compiled code may not tell
        return [Parameter("args", Parameter.VAR_POSITIONAL)]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array or number in what a call returned, under a name such as `logits` or `hidden_states[0]`.

    A position is no bare number, since those are an exporter's names for outputs that were given none.
    """
    if hasattr(value, "__array__") or isinstance(value, bool | int | float | str):
        yield path, value
        return
    for key, item in _items(value):
        if isinstance(key, int):
            yield from leaves(item, f"{path}[{key}]")
        else:
            yield from leaves(item, f"{path}.{key}" if path else str(key))


def _items(value: Any) -> list[tuple[Any, Any]]:
    """None has none, and nor has an object of another kind, such as a cache."""
    if isinstance(value, Mapping):
        return list(value.items())
    if is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    return []


def outputs_in_order(returned: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    """By name where it has the name, else in order.

    Unless all go by name, there may be more or fewer than `names`, for the comparison to tell of.
    """
    named = {name for name in names if name in returned}
    if named.issuperset(names):
        return [returned[name] for name in names]
    others = [value for name, value in returned.items() if name not in named]
    ordered = []
    for name in names:
        if name not in named and not others:
            break
        ordered.append(returned[name] if name in named else others.pop(0))
    return ordered + others
