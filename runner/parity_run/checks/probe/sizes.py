"""The probes of open sizes: batches, and short, odd and long lengths."""

import math
import os
from collections.abc import Iterator, Mapping

from parity_run.checks.probe.openings import Openings
from parity_run.checks.probe.settings import Keys, Probe, Trial
from parity_run.graph.analysis import dimensions
from parity_run.graph.analysis.dimensions import DynamicDim, Role
from parity_run.graph.analysis.input_usage import InputUsage, find_input_usage
from parity_run.graph.analysis.state import find_states
from parity_run.graph.signature import Port

LONG = 4099
"""Frames: a prime, past the 4096 at which buffers and half-precision counters end."""
MOST_MULTIPLICATIONS = 5e10
MOST_BYTES = 2**28
"""Of the inputs and outputs of one run, reckoned from the usual ones."""

_EMULATION_COST = 100
_LARGE_BATCH = 33
_SMALL_MODEL_BYTES = 2**20
_SMALL_TENSOR_BYTES = 2**16
_LONGEST_HOP = 512
_MULTIPLE = 32
"""Of which the sides of an image often must be one."""
_LENGTHS = (
    dimensions.TOKENS,
    dimensions.FRAMES,
    dimensions.SIGNAL,
    dimensions.CHUNK,
    dimensions.IMAGE,
    dimensions.VOLUME,
)


class SizeProbes:
    def __init__(self, openings: Openings, usual_bytes: int, may_be_emulated: bool) -> None:
        """`usual_bytes` are those of the usual inputs and outputs."""
        self._most_multiplications = MOST_MULTIPLICATIONS / (_EMULATION_COST if may_be_emulated else 1)
        self._openings, self._usual_bytes = openings, usual_bytes
        self._shapes = openings.feed.shapes

    def trials(self) -> Iterator[Trial]:
        for role, dims in self._by_role().items():
            if role == dimensions.BATCH:
                trials = self._batches(dims)
            elif role in _LENGTHS and not (self._openings.feed.carries and self._usual(dims[0]) == 1):
                trials = self._lengths(role, dims)  # but not a decoder's one new token
            else:
                continue
            for trial in trials:
                if fitting := [one for one in trial if one.growth * self._usual_bytes <= MOST_BYTES]:
                    yield fitting

    def _by_role(self) -> dict[Role, list[DynamicDim]]:
        openings = self._openings
        signature = openings.signature
        usages: dict[str, InputUsage] = {}
        if any(axis for places in openings.axes.values() for _, axis in places):
            usages = {port.name: find_input_usage(openings.graph, port.name) for port in signature.inputs}
        states = find_states(signature) if openings.feed.carries else []
        roles = dimensions.assign_roles(signature.inputs, usages, states)
        by_role: dict[Role, list[DynamicDim]] = {}
        for dim, places in openings.axes.items():
            by_role.setdefault(roles[dimensions.get_dynamic_dim(*places[0])], []).append(dim)
        return by_role

    def _usual(self, dim: DynamicDim) -> int:
        port, axis = self._openings.axes[dim][0]
        return self._shapes[port.name][axis]

    def _batches(self, dims: list[DynamicDim]) -> Iterator[Trial]:
        def batch(size: int) -> Probe:
            return self._probe(f"a batch of {size}", dict.fromkeys(dims, size))

        yield [batch(size) for size in (3, 2) if size != self._usual(dims[0])]
        is_small = os.path.getsize(self._openings.job.model.path) <= _SMALL_MODEL_BYTES
        if (
            is_small
            and self._usual_bytes <= _SMALL_TENSOR_BYTES
            and not self._openings.signature.external_files
        ):
            yield [batch(_LARGE_BATCH)]

    def _lengths(self, role: Role, dims: list[DynamicDim]) -> Iterator[Trial]:
        from parity_run.checks.probe.cost import cost_of

        ports = list(dict.fromkeys(port for dim in dims for port, _ in self._openings.axes[dim]))
        cost = cost_of(self._openings.graph, [port.name for port in ports])
        usual = self._usual(dims[-1])
        sides = {dimensions.IMAGE: 2, dimensions.VOLUME: 3}.get(role, 1)
        stride = max(round(cost.stride ** (1 / sides)), 1)

        def alike(word: str, size: int) -> Probe:
            return self._length(word, dict.fromkeys(dims, size))

        def apart(word: str, step: int, first: int) -> Probe:
            """Different sizes show an engine that takes one axis for another."""
            return self._length(word, {dim: first + step * at for at, dim in enumerate(dims)})

        # Below one frame, runtimes pool and convolve over nothing, each in its own way.
        if stride == 1 and usual > 1 and role in (dimensions.TOKENS, dimensions.FRAMES):
            yield [alike("the shortest", 1)]
        shorts = sorted({2 * stride + 1, 8 * stride, _MULTIPLE, usual // 8, usual // 4, usual // 2})
        yield [alike("a short", size) for size in shorts if 2 * stride <= size < usual]
        odd = max(usual, _MULTIPLE) + 5 | 1
        aligned = (usual // _MULTIPLE + 1 | 1) * _MULTIPLE
        others = [apart("an odd", 2, odd), alike("an odd", odd)]
        yield [*others, apart("another", 2 * _MULTIPLE, aligned), alike("another", aligned)]

        hop = min(stride, _LONGEST_HOP) if role in (dimensions.SIGNAL, dimensions.CHUNK) else 1
        longs = []
        for size in _falling(max(LONG * hop, 2 * usual + 1), above=max(odd, aligned)):
            for sizes in (dict.fromkeys(dims, size), {dims[-1]: size}):
                positions = max(self._positions(port, sizes) for port in ports)
                if cost.of(positions) <= self._most_multiplications:
                    longs.append(self._length("a long", sizes))
        yield longs

    def _positions(self, port: Port, sizes: Mapping[DynamicDim, int]) -> int:
        """Its open axes count, and an image's fixed side."""
        shape = self._resized(sizes).get(port.name, self._shapes[port.name])
        if len(shape) > 3:
            return math.prod(shape) // max(min(shape[1], shape[-1]), 1)
        declared = port.shape or ()
        return math.prod(size for size, dim in zip(shape, declared, strict=True) if not isinstance(dim, int))

    def _resized(self, sizes: Mapping[DynamicDim, int]) -> dict[str, list[int]]:
        shapes: dict[str, list[int]] = {}
        for dim, size in sizes.items():
            for port, axis in self._openings.axes[dim]:
                shapes.setdefault(port.name, list(self._shapes[port.name]))[axis] = size
        return shapes

    def _length(self, word: str, sizes: Mapping[DynamicDim, int]) -> Probe:
        shown = (f"{dim}={size}" if isinstance(dim, str) else str(size) for dim, size in sizes.items())
        return self._probe(f"{word} length ({', '.join(dict.fromkeys(shown))})", sizes)

    def _probe(self, kind: str, sizes: Mapping[DynamicDim, int]) -> Probe:
        dims: dict[str, int] = {}
        inputs: dict[str, Keys] = {}
        for dim, size in sizes.items():
            if isinstance(dim, str):
                dims[dim] = size
            else:
                name, axis = dim
                inputs.setdefault(name, {"shape": self._written_shape(self._openings.axes[dim][0][0])})
                inputs[name]["shape"][axis] = size
        growths = (
            math.prod(shape) / max(math.prod(self._shapes[name]), 1)
            for name, shape in self._resized(sizes).items()
        )
        return Probe(kind, inputs, dims, max(growths))

    def _written_shape(self, port: Port) -> list[int | str]:
        written = self._openings.specs[port.name].shape or port.shape or ()
        return [
            size if dim is None else dim for dim, size in zip(written, self._shapes[port.name], strict=True)
        ]


def _falling(longest: int, above: int) -> Iterator[int]:
    """The longest, and then a multiple of 64 and each power of two, at which tables of positions end."""
    yield longest
    yield longest + -longest % 64
    size = 1 << (longest.bit_length() - 1)
    while size > above:
        yield size
        size //= 2
