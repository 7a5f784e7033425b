"""The keys under `speed`."""

from dataclasses import dataclass
from typing import Annotated

from parity_run.value_types import FLAG, Bounds, Real, Section, also, flag_or

_Limit = Annotated[Real, Bounds(gt=0)]


@dataclass(frozen=True)
class Speed(Section):
    """A budget for warmed runs. Also written `true`, which only measures."""

    max_ratio: _Limit | None = None
    """The most that a call may take, as a multiple of the reference's."""
    max_seconds: _Limit | None = None
    """The most that a call may take."""
    realtime: _Limit | None = None
    """The most seconds for each second of audio, whose length follows from the input's rate."""

    def under(self, other: Speed) -> Speed:
        """What `other` writes wins."""
        return Speed(
            other.max_ratio or self.max_ratio,
            other.max_seconds or self.max_seconds,
            other.realtime or self.realtime,
        )


WrittenSpeed = Annotated[Speed | None, flag_or(), also(FLAG)]
