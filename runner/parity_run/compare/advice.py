"""The tolerance that a failure's message offers. It is offered only where it would still check something."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from parity_run.compare.criteria import Score
from parity_run.compare.differences import Differences
from parity_run.compare.scale import Scale
from parity_run.compare.tolerance import DEFAULT_ABS, AppliedTolerance, as_yaml, rounded_up
from parity_run.results import OutputResult
from parity_run.spec import Tolerance
from parity_run.value_types import as_written

SMALL_SHARE = 0.05
_LIMITS = ("abs", "rel", "ulp")


def is_small(found: Differences, scale: Scale) -> bool:
    """Against the spread of the reference's values, or against their size where they are all one."""
    return found.max_abs <= SMALL_SHARE * min(scale.range or scale.peak, sys.float_info.max)


def widened(
    written: Tolerance,
    applied: AppliedTolerance,
    beyond_band: Differences | None,
    broken: Mapping[str, Score],
    resolved: Callable[[Tolerance], AppliedTolerance],
) -> dict[str, Any]:
    """What is written, with each limit that is broken widened, as a suite has it."""
    passing = replace(written, **{key: score.passing for key, score in broken.items()})
    if beyond_band:
        passing = replace(passing, abs=rounded_up(beyond_band.needed_abs))
    pasted = resolved(passing).band
    if applied.band and pasted and pasted.rel < applied.band.rel:  # Writing `abs` can tighten `rel`.
        passing = replace(passing, rel=applied.band.rel)
    keys: dict[str, Any] = as_written(passing)
    return keys


def offer(result: OutputResult, passing: dict[str, Any]) -> None:
    result.passing, result.advice = passing, f". It would pass with `tolerance: {as_yaml(passing)}`"
    result.message += result.advice


class AdviceOverSteps:
    """One step's advice is true only if no other step needs more."""

    def __init__(self) -> None:
        self._passing: dict[str, dict[str, Any]] = {}
        self._hopeless: set[str] = set()
        self._largest: dict[str, float] = defaultdict(float)
        self._steps = 0

    def add(self, results: Iterable[OutputResult]) -> None:
        self._steps += 1
        for result in results:
            name = result.name
            self._largest[name] = max(self._largest[name], result.max_abs or 0)
            if result.passing:
                self._passing[name] = _wider(self._passing.get(name, {}), result.passing)
            elif result.problem:
                self._hopeless.add(name)

    def correct(self, result: OutputResult) -> None:
        """Make its advice hold for every step so far, or take it back."""
        if not result.passing or self._steps == 1:
            return
        result.withdraw_advice()
        if result.name not in self._hopeless:
            offer(result, self._for_all(result.name))

    def _for_all(self, name: str) -> dict[str, Any]:
        passing = self._passing[name]
        if "abs" not in passing:
            return passing
        # The default `abs` follows each step's values, so a step may have passed with more than this one.
        return passing | {"abs": max(passing["abs"], min(rounded_up(self._largest[name]), DEFAULT_ABS))}


def _wider(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    wider = one | other
    for key in one.keys() & other.keys():
        if key in _LIMITS:
            wider[key] = max(one[key], other[key])
        elif isinstance(one[key], dict):
            wider[key] = min(one[key], other[key], key=lambda criterion: criterion["min"])
    return wider
