"""tract's keys in a suite."""

from dataclasses import dataclass
from typing import Literal

from parity_run.engines.protocol import Pulse
from parity_run.value_types import Name, Section


@dataclass(frozen=True)
class TractOptions(Section):
    precision: Literal["f32", "f16"] = "f32"
    """`f16` converts the model to half precision."""
    via: Literal["nnef"] | None = None
    """Write the model as NNEF and run what is read back."""
    runtime: Name | None = None
    """One of its runtimes, such as `cuda` or `metal`."""
    pulse: Pulse | None = None
    """Stream the input."""
    stage: Literal["typed", "decluttered", "optimised", "optimized"] = "optimised"
    """Run a less optimised graph, on releases that can."""

    @property
    def optimises(self) -> bool:
        return self.stage in ("optimised", "optimized")
