"""Match the checkpoints of a source model with the tensors of its export.

They are matched by value, since an export does not preserve names. Exporters fuse and fold nodes, so an
unmatched checkpoint need not be wrong: any matched checkpoint that depends on it confirms it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from parity_run.compare.distance import compute_mask_aware_error
from parity_run.engines.protocol import Checkpoint
from parity_run.graph.index import GraphIndex
from parity_run.tensors import Tensors

_MAX_DISTANCE = 1e-4
"""Relative to a tensor's norm: above the float32 rounding of deep models, and below most wrong epsilons."""
_MAX_FLOAT16_DISTANCE = 1e-2
_PRECHECK_SIZE = 256


class CheckpointMatcher:
    def __init__(self, graph_index: GraphIndex, values: Tensors, checkpoints: Sequence[Checkpoint]) -> None:
        self.checkpoints, self._values = checkpoints, values
        self.outputs = [port.name for port in graph_index.model.graph.output]
        self._names_by_size: dict[int, list[str]] = defaultdict(list)
        for name, array in values.items():
            self._names_by_size[array.size].append(name)
        is_float16 = any(checkpoint.values.dtype == np.float16 for checkpoint in checkpoints)
        self._max_distance = _MAX_FLOAT16_DISTANCE if is_float16 else _MAX_DISTANCE
        self.matches = [self._find_matches(checkpoint) for checkpoint in checkpoints]
        """For each checkpoint, the names of the matching tensors and their distances from it."""

    def _list_candidates(self, checkpoint: Checkpoint) -> list[str]:
        if checkpoint.output is None:  # an exporter may merge a reshape with the next
            return self._names_by_size[checkpoint.values.size]
        names = self.outputs[checkpoint.output : checkpoint.output + 1]
        return [
            name
            for name in names
            if name in self._values and self._values[name].shape == checkpoint.values.shape
        ]

    def _find_matches(self, checkpoint: Checkpoint) -> dict[str, float]:
        expected, matches = checkpoint.values.ravel(), {}
        sample = slice(None, None, expected.size // _PRECHECK_SIZE | 1)
        for name in self._list_candidates(checkpoint):
            values = self._values[name].ravel()
            fails_precheck = (
                expected[sample].any() and compute_mask_aware_error(values[sample], expected[sample]) > 0.1
            )
            if (
                not fails_precheck
                and (error := compute_mask_aware_error(values, expected)) <= self._max_distance
            ):
                matches[name] = error
        return matches

    def is_informative(self, index: int) -> bool:
        """Return True if the checkpoint is not uniform. Any inputs can produce all zeros or all ones."""
        values = self.checkpoints[index].values
        return values.size > 0 and bool((values != values.flat[0]).any())

    def find_first_unmatched(self, outputs: Sequence[str]) -> int | None:
        """Return the index of the first checkpoint that `outputs` depend on and that no match confirms."""
        confirmed = ancestors = 0
        names = dict(enumerate(self.outputs))
        for index, checkpoint in enumerate(self.checkpoints):
            if self.matches[index] and self.is_informative(index):
                confirmed |= checkpoint.sources
            if checkpoint.output is not None and names.get(checkpoint.output) in outputs:
                ancestors |= checkpoint.sources | 1 << index
        unconfirmed = ancestors & ~confirmed
        return next(
            (index for index, matches in enumerate(self.matches) if not matches and unconfirmed >> index & 1),
            None,
        )

    def compute_min_distance(self, index: int) -> float:
        """Return the distance from a checkpoint to the closest tensor, or infinity if none has its size."""
        checkpoint = self.checkpoints[index]
        candidates = (self._values[name].ravel() for name in self._list_candidates(checkpoint))
        return min(
            (compute_mask_aware_error(candidate, checkpoint.values.ravel()) for candidate in candidates),
            default=math.inf,
        )

    def compute_upstream_noise(self, index: int) -> float:
        """Return the largest distance among the matched checkpoints that this checkpoint depends on."""
        sources = self.checkpoints[index].sources
        distances = (
            min(matches.values())
            for source, matches in enumerate(self.matches)
            if matches and sources >> source & 1
        )
        return max(distances, default=0.0)
