"""What the inputs of one engine's probes have reached, and so what a pass does not speak for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from parity_run.compare import same_bits
from parity_run.errors import some
from parity_run.tensors import Array, Tensors

if TYPE_CHECKING:
    from parity_run.graph.analysis.value_dependence import Decision

_MOST_NAMES = 5
_NEVER = {
    ("If", True): "the `then` branch never ran in",
    ("If", False): "the `else` branch never ran in",
    ("Where", True): "the condition was never true in",
    ("Where", False): "the condition was never false in",
    ("NonMaxSuppression", True): "no box was ever kept by",
}


class Reach:
    def __init__(self, outputs: list[str], decisions: list[Decision]) -> None:
        self.blank = list(outputs)
        """The outputs that were empty or NaN every time."""
        self._unchanged: dict[str, Array | None] = dict.fromkeys(outputs)
        self._decisions = decisions
        self._unseen: set[tuple[str, bool]] | None = None
        """The sides of decisions. None until they were read once."""

    @property
    def has_unseen_sides(self) -> bool:
        return bool(self._decisions if self._unseen is None else self._unseen)

    def add_outputs(self, outputs: Tensors) -> None:
        self.blank = [name for name in self.blank if not _holds_a_value(outputs.get(name))]
        for name, first in list(self._unchanged.items()):
            if first is None:
                self._unchanged[name] = outputs.get(name)
            elif name in outputs and not same_bits(first, outputs[name]):
                del self._unchanged[name]

    def add_decisions(self, tensors: Tensors) -> None:
        if self._unseen is None:
            read = [one for one in self._decisions if one.tensor in tensors]
            self._unseen = {(one.tensor, True) for one in read}
            self._unseen |= {(one.tensor, False) for one in read if one.operator != "NonMaxSuppression"}
        self._unseen -= _sides(tensors)

    def would_gain(self, tensors: Tensors) -> bool:
        return bool(self._unseen and self._unseen & _sides(tensors))

    def unreached_branches(self) -> Iterator[str]:
        for (operator, side), words in _NEVER.items():
            nodes = [
                f'"{one.node}"'
                for one in self._decisions
                if one.operator == operator and (one.tensor, side) in (self._unseen or ())
            ]
            if nodes:
                yield f"{words} {operator} {some(nodes, _MOST_NAMES)}"

    def unchanged_outputs(self) -> Iterator[str]:
        if names := [f'"{name}"' for name in self._unchanged if name not in self.blank]:
            yield f"no probe changed the output {some(names, _MOST_NAMES)}, so its pass proves little"


def _holds_a_value(output: Array | None) -> bool:
    if output is None or not output.size:
        return False
    return output.dtype.kind not in "fc" or not np.isnan(output).all()


def _sides(tensors: Tensors) -> set[tuple[str, bool]]:
    """Of conditions, and of the lists of boxes that were kept."""
    sides = set()
    for name, values in tensors.items():
        if values.size and (values.dtype != bool or values.any()):
            sides.add((name, True))
        if values.dtype == bool and not values.all():
            sides.add((name, False))
    return sides
