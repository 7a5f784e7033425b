"""Draws the sizes of `{min, max, samples, multiple_of}`."""

import math
import random

from parity_run.spec import SampledSizes


def sizes_to_try(sampled: SampledSizes, seed: str) -> list[int]:
    """With `multiple_of`, it is the other factor that is awkward."""
    allowed, unit = sampled.allowed, sampled.multiple_of
    factors = draw_sizes(allowed[0] // unit, allowed[-1] // unit, sampled.samples, seed)
    return [factor * unit for factor in factors]


def draw_sizes(low: int, high: int, count: int, seed: str) -> list[int]:
    """Both ends, then in turn one past a power of two, a prime and any size; in rising order."""
    if high - low < count:
        return list(range(low, high + 1))
    chance = random.Random(seed)
    past_powers = [2**power + 1 for power in range(high.bit_length()) if low < 2**power + 1 < high]
    chance.shuffle(past_powers)
    sizes, turn = {low, high}, 0
    while len(sizes) < count:
        size = chance.randint(low, high)
        if turn % 3 == 0 and past_powers:
            size = past_powers.pop()
        elif turn % 3 != 2:
            size = next(filter(_is_prime, range(size, high)), size)
        sizes.add(size)
        turn += 1
    return sorted(sizes)


def _is_prime(number: int) -> bool:
    # Past the bound a size with no small factor is awkward enough.
    return number > 1 and all(number % factor for factor in range(2, min(math.isqrt(number), 1000) + 1))
