"""Matches the names under `inputs`, `outputs` and `carry`, which may hold `*`, with the model's."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from parity_run.errors import UnusableError, did_you_mean
from parity_run.graph.signature import Signature
from parity_run.jobs import Origin
from parity_run.spec import Carry, Input, Model


class CarriedFrom(NamedTuple):
    output: str
    once: bool


class WrittenInput(NamedTuple):
    key: str
    """Where it stands, such as `inputs.x` or `inputs.0`."""
    spec: Input


def keys_by_name(
    keys: Collection[str],
    names: Sequence[str],
    section: Literal["inputs", "outputs", "carry"],
    origin: Origin,
) -> dict[str, str]:
    """Each name that a section's keys cover, and its key. A real name wins, then the longest pattern."""
    found = {key: key for key in keys if key in names}
    for key in _longest_first([key for key in keys if key not in found]):
        matched = [name for name, _ in _matches(key, names)]
        if not matched:
            noun = "input" if section == "inputs" else "output"
            raise UnusableError(f"{origin.place(f'{section}.{key}')}: {lacks(noun, key, names)}")
        for name in matched:
            found.setdefault(name, key)
    return found


def keys_over(keys: Collection[str], name: str) -> list[str]:
    """Every key that covers a name, the one that wins last."""
    patterns = [key for key in keys if "*" in key and key != name and any(_matches(key, [name]))]
    covering = _longest_first(patterns)[::-1]
    return [*covering, name] if name in keys else covering


def input_specs(model: Model, signature: Signature, origin: Origin) -> dict[str, WrittenInput]:
    """Each input that the suite describes."""
    written, names = model.inputs, [port.name for port in signature.inputs]
    if isinstance(written, dict):
        keys = keys_by_name(written, names, "inputs", origin)
        return {name: WrittenInput(f"inputs.{key}", written[key]) for name, key in keys.items()}
    if len(written) > len(names):
        problem = f"{len(written)} are listed, and the model has {len(names)}: {', '.join(names)}"
        raise UnusableError(f"{origin.place('inputs')}: {problem}")
    return {names[at]: WrittenInput(f"inputs.{at}", spec) for at, spec in enumerate(written)}


def carries(written: Mapping[str, Carry], signature: Signature, origin: Origin) -> dict[str, CarriedFrom]:
    """Each input that is fed back, and from where."""
    found: dict[str, CarriedFrom] = {}
    if not written:
        return found
    inputs, outputs = [port.name for port in signature.inputs], [port.name for port in signature.outputs]
    for output, key in keys_by_name(written, outputs, "carry", origin).items():
        target, place = written[key].to, origin.place(f"carry.{key}")
        if target not in inputs:
            _, parts = next(_matches(key, [output]))
            for part in parts:
                target = target.replace("*", part, 1)
        if target not in inputs:
            raise UnusableError(f"{place}: {lacks('input', target, inputs)}")
        if target in found:
            raise UnusableError(
                f'{place}: both "{found[target].output}" and "{output}" would feed "{target}"'
            )
        found[target] = CarriedFrom(output, written[key].once)
    return found


def lacks(noun: str, name: str, names: Sequence[str]) -> str:
    listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "") or "none"
    return f'the model has no {noun} "{name}".{did_you_mean(name, names) or f" It has: {listed}."}'


def _longest_first(patterns: list[str]) -> list[str]:
    return sorted(patterns, key=lambda pattern: -len(pattern.replace("*", "")))


def _matches(pattern: str, names: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each name that matches, and what each `*` stands for in it."""
    first, *rest = map(re.escape, pattern.split("*"))
    inner = "".join(f"(?>(.*?){part})" for part in rest[:-1])  # atomic, so that it cannot backtrack badly
    last = f"(.*){rest[-1]}" if rest else ""
    expression = re.compile(first + inner + last, re.S)
    return ((name, match.groups()) for name in names if (match := expression.fullmatch(name)))
