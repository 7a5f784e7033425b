"""Holds timings against what the suite allows, and says how they stand."""

from typing import NamedTuple

from parity_run.checks.speed.stopwatch import Times
from parity_run.spec import Speed
from parity_run.units import format_duration

_NEVER_ZERO = 1e-9
"""A driver's clock may be too coarse to tell a quick run from none."""


class Figures(NamedTuple):
    own: Times
    reference: Times | None
    audio_seconds: float | None

    @property
    def ratio(self) -> float | None:
        return self.own.median / max(self.reference.median, _NEVER_ZERO) if self.reference else None

    @property
    def realtime(self) -> float | None:
        return self.own.median / self.audio_seconds if self.audio_seconds else None

    def shares(self, budget: Speed) -> dict[str, float]:
        """By key: how much of that limit is used. Above 1 it is broken."""
        pairs = {
            "max_ratio": (self.ratio, budget.max_ratio),
            "max_seconds": (self.own.median, budget.max_seconds),
            "realtime": (self.realtime, budget.realtime),
        }
        return {key: value / limit for key, (value, limit) in pairs.items() if value is not None and limit}

    def broken(self, budget: Speed) -> list[str]:
        """The limits, as the suite writes them."""
        return [f"{key}: {getattr(budget, key):g}" for key, used in self.shares(budget).items() if used > 1]

    def with_quicker(self, again: Figures) -> Figures:
        """Noise only ever adds time, so each engine's quicker measurement is its truer one."""
        reference = min(filter(None, (self.reference, again.reference)), default=None)
        return Figures(min(self.own, again.own), reference, self.audio_seconds)

    def in_words(self, reference: str) -> str:
        parts = [f"{format_duration(self.own.median)} a call"]
        if self.reference:
            parts.append(f"{self.ratio:.3g} times {reference}'s {format_duration(self.reference.median)}")
        if self.realtime is not None:
            parts.append(f"{self.realtime:.3g} of real time")
        return ", ".join(parts)
