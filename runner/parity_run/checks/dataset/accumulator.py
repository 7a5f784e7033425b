"""What the samples of a data set have shown so far, for one case.

Tallies of any parts of the samples merge to the same whole, so that a verdict does not depend on the number
of workers. Only a few results are kept, and one number for each sample and criterion.
"""

import math
from array import array
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from parity_run.jobs import Job
from parity_run.results import HIGHER_IS_BETTER, CaseResult, Extent, share_used, sum_extents

Standing = Literal["agrees", "differs", "excused", "not run", "trouble"]
"""`excused` and `not run` are what `expect` covers. `trouble` is whatever a share must not hide."""

NO_SAMPLE = -1
"""The position of a result that is about the whole case, such as a missing model file."""
MOST_WORST = 10
MOST_TROUBLES = 5


class Kept(NamedTuple):
    rank: tuple[float, ...]
    """The lowest are kept."""
    position: int
    result: CaseResult


@dataclass
class Tally:
    counts: Counter[Standing] = field(default_factory=Counter)
    values: dict[str, array[float]] = field(default_factory=dict)
    """By criterion."""
    worst: list[Kept] = field(default_factory=list)
    troubles: list[Kept] = field(default_factory=list)
    """The first in the order of the samples."""
    not_run: list[Kept] = field(default_factory=list)
    """The first one."""
    seconds: dict[str, float] = field(default_factory=dict)
    """By the field of a result that they add up to."""
    extent: Extent | None = None
    """The total of the samples that were compared."""
    ended: bool = False
    """Later samples of the same part would add nothing to the verdict."""

    def add(self, job: Job, position: int, result: CaseResult) -> None:
        standing = standing_of(result)
        one = Tally(Counter({standing: 1}))
        for name in ("seconds", "engine_seconds", "reference_seconds"):
            if (seconds := getattr(result, name)) is not None:
                one.seconds[name] = seconds
        if standing == "trouble":
            one.troubles = [Kept((), position, result)]
            one.ended = bool(result.fault) or position == NO_SAMPLE
        elif standing == "not run":
            one.not_run = [Kept((), position, result)]
            one.ended = result.outcome == "skipped" and not job.engines[str(result.engine)].is_pinned
        else:
            one.worst = [Kept(_rank(standing, result), position, result)]
            one.extent = result.extent
            one.values = {name: array("d", [value]) for name, value in measures(result).items()}
        self.merge(one)

    def merge(self, other: Tally) -> None:
        self.counts += other.counts
        for name, values in other.values.items():
            self.values.setdefault(name, array("d")).extend(values)
        for name, seconds in other.seconds.items():
            self.seconds[name] = self.seconds.get(name, 0.0) + seconds
        self.extent = sum_extents([self.extent, other.extent])
        self.worst = _lowest(self.worst + other.worst, MOST_WORST)
        self.troubles = _lowest(self.troubles + other.troubles, MOST_TROUBLES)
        self.not_run = _lowest(self.not_run + other.not_run, 1)
        self.ended = self.ended or other.ended or len(self.troubles) == MOST_TROUBLES

    def handed_over(self) -> Tally:
        """What was added since the last call. The troubles stay too, since they decide `ended`."""
        part = replace(self)
        self.counts, self.values, self.worst, self.not_run, self.seconds = Counter(), {}, [], [], {}
        self.extent = None
        return part


def standing_of(result: CaseResult) -> Standing:
    if result.expected:
        return "not run" if result.fault else "excused"
    if result.stale or result.outcome == "passed":
        return "agrees"
    problems = {output.problem for output in result.outputs} - {None}
    return (
        "differs" if result.outcome == "failed" and not result.fault and problems == {"values"} else "trouble"
    )


def measures(result: CaseResult) -> dict[str, float]:
    """Each criterion's worst value among the outputs, and the largest difference."""
    found: dict[str, float] = {}
    for output in result.outputs:
        for name, value in output.criteria.items():
            found[name] = (min if name in HIGHER_IS_BETTER else max)(value, found.get(name, value))
    if (largest := result.max_abs) is not None:
        found["max_abs"] = largest
    return found


def _rank(standing: Standing, result: CaseResult) -> tuple[float, ...]:
    """A share of the tolerance that has no finite value, as under `argmax: 1`, leaves it to the criteria."""
    used = share_used(result.outputs)
    if used is None:
        used = 0 if standing == "agrees" else math.inf
    found = measures(result)
    likeness = sum(found[name] for name in HIGHER_IS_BETTER if name in found)
    return ("differs", "excused", "agrees").index(standing), -used, likeness, -found.get("max_abs", 0)


def _lowest(kept: list[Kept], count: int) -> list[Kept]:
    by_position = {one.position: one for one in kept}
    return sorted(by_position.values(), key=lambda one: (one.rank, one.position))[:count]
