"""Builds the `carry` setting for a model's state inputs."""

import os
import re
from collections.abc import Sequence

from parity_run.errors import UnusableError
from parity_run.graph.analysis.state import CONSTANT_CACHE_WORDS, State
from parity_run.graph.signature import Signature
from parity_run.inputs.names import CarriedFrom, carries
from parity_run.jobs import Origin
from parity_run.scaffold.candidate import Settings
from parity_run.spec import Carry


def build_carry_settings(states: Sequence[State], signature: Signature) -> Settings:
    """Return the `carry` mapping for `states`, using patterns if they are shorter and match exactly."""
    rules = {state.output.name: Carry(state.input.name, state.is_constant) for state in states}
    patterns = dict(map(_build_pattern, states))
    if len(patterns) + 1 < len(rules) and _match_exactly(patterns, states, signature):
        rules = patterns
    return {output: {"to": rule.to, "once": True} if rule.once else rule.to for output, rule in rules.items()}


def _build_pattern(state: State) -> tuple[str, Carry]:
    """Return the carry rule for `state`, with `*` for the common trailing words of both names."""
    output, target = state.output.name, state.input.name
    suffix = os.path.commonprefix([output[::-1], target[::-1]])[::-1]  # noqa: RUF071
    shared = re.sub(r"^[^._]*[._]", "", suffix)  # drop a partial first word
    word = re.search(CONSTANT_CACHE_WORDS, shared) if state.is_constant else None
    tail = f"*{word[0]}*" if word else "*"
    return output.removesuffix(shared) + tail, Carry(target.removesuffix(shared) + tail, state.is_constant)


def _match_exactly(patterns: dict[str, Carry], states: Sequence[State], signature: Signature) -> bool:
    expected = {state.input.name: CarriedFrom(state.output.name, state.is_constant) for state in states}
    try:
        return carries(patterns, signature, Origin()) == expected
    except UnusableError:
        return False
