"""Search for a small set of layers that make the case pass when they stay in float.

Only tested sets are reported.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_MAX_RANKED_PREFIX = 2
"""The number of top-ranked layers to try before measuring each layer's effect on the outputs."""


class Score(NamedTuple):
    passed: bool
    agreeing_count: int
    tried_count: int
    """The number of samples that were run. A trial stops as soon as it cannot pass."""


class PassingSet[T](NamedTuple):
    layers: list[T]
    score: Score
    minimal: bool = False
    """True if the case fails without any one of `layers`."""


def iter_passing_sets[T](
    ranked: Sequence[T], run_trial: Callable[[Sequence[T]], Score], rank_by_effect: Callable[[], Sequence[T]]
) -> Iterator[PassingSet[T]]:
    """Yield passing sets of non-increasing size, or nothing if even the set of all layers fails."""
    scores: dict[frozenset[T], Score] = {}

    def test_layers(layers: Sequence[T]) -> PassingSet[T] | None:
        key = frozenset(layers)
        if key not in scores:
            scores[key] = run_trial(layers)
        return PassingSet(list(layers), scores[key]) if scores[key].passed else None

    best = _find_passing_prefix(ranked[:_MAX_RANKED_PREFIX], test_layers)
    if not best and len(ranked) > _MAX_RANKED_PREFIX:
        best = _find_passing_prefix(rank_by_effect(), test_layers)
    if not best:
        return
    yield best
    size = max(len(best.layers) // 4, 1)
    while True:
        previous = best
        for end in range(len(best.layers), 0, -size):
            remaining = best.layers[: max(end - size, 0)] + best.layers[end:]
            if remaining and (smaller := test_layers(remaining)):
                yield (best := smaller)
        if size == 1 and best is previous:
            break
        size = max(size // 2, 1)
    yield best._replace(minimal=True)


def _find_passing_prefix[T](
    order: Sequence[T], test_layers: Callable[[Sequence[T]], PassingSet[T] | None]
) -> PassingSet[T] | None:
    """Return a short prefix of `order` that passes. It grows slowly, since a failing trial stops early."""
    count = 0
    while count < len(order):
        count += 1 + count // 3
        if passing := test_layers(order[:count]):
            return passing
    return None
