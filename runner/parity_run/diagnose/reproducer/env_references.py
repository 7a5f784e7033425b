"""Replaces the values under `env`, which may be secrets, with references to environment variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count

from parity_run.spec import Engine, Variable


def replace_values_with_references(
    engines: Sequence[Engine], inherited: Mapping[str, str]
) -> tuple[list[Engine], dict[str, str]]:
    """Return `engines` without literal `env` values, and the environment in which they behave as before.

    `inherited` is the current environment. A value is read from the variable with its own name, or from
    NAME_2, NAME_3 and so on where that variable must have another value.
    """
    environment = dict(inherited)

    def create_reference(name: str, value: str | Variable) -> str | Variable:
        if isinstance(value, Variable) or not value:
            return value
        candidates = chain([name], (f"{name}_{number}" for number in count(2)))
        return Variable(
            next(source for source in candidates if environment.setdefault(source, value) == value)
        )

    references = [
        {name: create_reference(name, value) for name, value in engine.env.items()} for engine in engines
    ]
    # Every engine inherits the variables that the user exports for one of them.
    unset = {name: Variable(unset=True) for name in environment if name not in inherited}
    return [
        replace(engine, env=unset | env) for engine, env in zip(engines, references, strict=True)
    ], environment


def describe_variables(original_engines: Sequence[Engine], reproducer_engines: Sequence[Engine]) -> list[str]:
    """Return one ASCII line for each variable of `original_engines`: what the reproducer needs."""
    lines = []
    for original, replacement in zip(original_engines, reproducer_engines, strict=True):
        for name in original.env:
            setting, value = (
                f"{name!a} under `env` of the engine {original.label!a}",
                replacement.env.get(name),
            )
            if value is None:
                lines.append(f"The failure also reproduces without {setting}.")
            elif isinstance(value, Variable) and value.from_:
                lines.append(f"Set the environment variable {value.from_!a} to the value of {setting}.")
    return lines
