"""The changes of an engine's settings that may cure a failure. Diagnosis and `init` try them in order."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from parity_run.engines.protocol import PREPARE_STEPS, PrepareStep
from parity_run.evaluate.idle_steps import IdleSteps
from parity_run.evaluate.open_job import OpenJob
from parity_run.spec import Engine
from parity_run.value_types import as_written, key_of


class Cure(NamedTuple):
    engine: Engine
    """With the change made."""
    keys: dict[str, Any]
    """The change, as a suite writes it under the engine's label."""


def possible_cures(engine: Engine, open_job: OpenJob | None = None) -> Iterator[Cure]:
    """The mildest come first: further `prepare` steps, and then the runtime's own fallbacks."""
    own = set(engine.prepare)
    yield from _prepares(engine, (steps for steps in _combinations(engine) if own < set(steps)), open_job)
    other_release = bool(engine.version or engine.python)
    for options in engine.runtime.fallbacks(engine.options, other_release):
        changed = {
            name: value for name, value in vars(options).items() if value != vars(engine.options)[name]
        }
        keys = {key_of(name): as_written(value) for name, value in changed.items()}
        yield Cure(replace(engine, options=options), keys)


def other_prepares(engine: Engine, open_job: OpenJob | None = None) -> Iterator[Cure]:
    """Every other `prepare` that may help, the shortest first. Some lack steps that the engine has."""
    own = set(engine.prepare)
    return _prepares(engine, (steps for steps in _combinations(engine) if own != set(steps)), open_job)


def _combinations(engine: Engine) -> Iterator[tuple[PrepareStep, ...]]:
    useful = [step for step in PREPARE_STEPS if step in (*engine.runtime.helpful_steps, *engine.prepare)]
    for count in range(len(useful) + 1):
        yield from combinations(useful, count)


def _prepares(
    engine: Engine, candidates: Iterable[tuple[PrepareStep, ...]], open_job: OpenJob | None
) -> Iterator[Cure]:
    """Given the engine's job, leave out those that add a step which changes nothing."""
    idle = open_job and IdleSteps(open_job, engine.label)
    for steps in candidates:
        added = (step for step in steps if step not in engine.prepare)
        if not (idle and any(idle.is_idle(step, steps) for step in added)):
            yield Cure(replace(engine, prepare=steps), {"prepare": list(steps)})
