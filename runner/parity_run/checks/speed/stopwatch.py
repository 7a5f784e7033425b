"""Times engines in turns, so that whatever else the machine does falls on all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

Pass = Callable[[], list[float]]
"""Goes through the steps once, and gives the seconds of each."""

_WARMING_SECONDS = 0.05
_TURN_SECONDS = 0.02
"""An engine keeps the processor's caches for this long, as it does where it runs alone."""
_FEWEST_TURNS = 5


class Times(NamedTuple):
    """Seconds for one call. Over several steps: the mean of each step's figure."""

    median: float
    low: float
    high: float
    """The quartiles."""
    runs: int

    @classmethod
    def of(cls, passes: Sequence[Sequence[float]]) -> Times:
        by_step = [statistics.quantiles(step, n=4, method="inclusive") for step in zip(*passes, strict=True)]
        low, median, high = map(statistics.fmean, zip(*by_step, strict=True))
        return cls(median, low, high, len(passes) * len(by_step))


def warm(one_pass: Pass) -> None:
    _turn(one_pass, _WARMING_SECONDS)


def measure(engines: Mapping[str, Pass], seconds: float) -> dict[str, Times]:
    """For about `seconds`, or longer where the fewest turns take longer."""
    passes: dict[str, list[list[float]]] = {label: [] for label in engines}
    turns, end = 0, time.perf_counter() + seconds
    while turns < _FEWEST_TURNS or time.perf_counter() < end:
        for label, one_pass in engines.items():
            taken = _turn(one_pass, _TURN_SECONDS)
            passes[label] += taken[1:] or taken  # the first found the caches full of the other engine
        turns += 1
    return {label: Times.of(taken) for label, taken in passes.items()}


def _turn(one_pass: Pass, seconds: float) -> list[list[float]]:
    end = time.perf_counter() + seconds
    passes = [one_pass()]
    while time.perf_counter() < end:
        passes.append(one_pass())
    return passes
