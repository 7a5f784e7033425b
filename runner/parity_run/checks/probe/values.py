"""The probes of open values: other ranges, and what the graph asks for."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from parity_run.checks.probe.openings import Openings
from parity_run.checks.probe.settings import Keys, Probe, Trial, flow
from parity_run.graph.analysis import operator_sets
from parity_run.graph.analysis.input_usage import find_input_usage
from parity_run.graph.analysis.names import has_word
from parity_run.graph.analysis.value_dependence import controls_size, find_thresholds, has_nan_test
from parity_run.graph.signature import Port

_OF_AUDIO = "very large values"
"""Those of 16-bit samples. No image has them, and images are the dearest inputs to run."""
_SMALLEST_IMAGE = 2**14
_RANGES: dict[str, Keys] = {
    "large values": {"uniform": [-100, 100]},
    "positive values like pixels": {"uniform": [0, 255]},
    _OF_AUDIO: {"uniform": [-32768, 32767]},
    "tiny values": {"uniform": [-0.001, 0.001]},
    "zeros": {"fill": 0},
}
_FURTHER_RANGES = [
    [sign_low * size, sign_high * size]
    for size in (0.1, 1, 3, 10, 30, 300, 3000)
    for sign_low, sign_high in ((-1, 1), (0, 1), (-1, 0))
]
_MOST_THRESHOLDS = 8
_MOST_SPELLED_OUT = 256
"""Elements of an input whose values a probe lists one by one."""
_MOST_RUNS = 256
"""For the rows of one table, or the leaves of one forest."""
_MOST_WEIGHTS_IN_ALL_RUNS = 2**26
_BYTES = {"uint8": [0, 255], "int8": [-128, 127]}


class ValueProbes:
    def __init__(self, openings: Openings) -> None:
        self._openings = openings
        self._floats = [port for port in openings.floats if self._is_harmless(port)]
        self._whole = [port for port in openings.noise if "int" in port.dtype]

    def _is_harmless(self, port: Port) -> bool:
        openings = self._openings
        return not (
            openings.has_any(operator_sets.SIZED_BY_VALUES) and controls_size(openings.graph, port.name)
        )

    def _is_image(self, port: Port) -> bool:
        shape = self._openings.feed.shapes[port.name]
        return len(shape) > 3 and math.prod(shape) > _SMALLEST_IMAGE

    def ranges(self) -> Iterator[Trial]:
        for kind, keys in _RANGES.items():
            if not (kind == _OF_AUDIO and any(map(self._is_image, self._floats))):
                yield self._on_floats(kind, keys)
        yield from self._whole_numbers()

    def further_ranges(self) -> Iterator[Probe]:
        """In search of the other side of a decision, the mildest first."""
        for ends in _FURTHER_RANGES:
            yield from self._on_floats(f"values in {flow(ends)}", {"uniform": ends})[:1]

    def _on_floats(self, kind: str, keys: Keys) -> Trial:
        """All of them, or else the largest: the others may be settings that take only some values."""
        if not self._floats:
            return []
        choices = [self._floats, [max(self._floats, key=self._openings.elements)]]
        return [Probe(kind, {port.name: keys for port in ports}) for ports in choices[: len(self._floats)]]

    def _whole_numbers(self) -> Iterator[Trial]:
        for port in self._whole:
            usage = find_input_usage(self._openings.graph, port.name)
            if usage.index_range or usage.is_divisor or not self._is_harmless(port):
                continue
            if port.dtype in _BYTES:
                yield [Probe("every value of a byte", {port.name: {"integers": _BYTES[port.dtype]}})]
            elif len(self._openings.feed.shapes[port.name]) > 1 and self._openings.elements(port) > 2:
                yield [Probe("whole numbers up to 255", {port.name: {"integers": [0, 255]}})]

    def ids_and_masks(self) -> Iterator[Trial]:
        openings = self._openings
        for port in self._whole:
            if ids := find_input_usage(openings.graph, port.name).index_range:
                yield from self._ids(port, min(ids[1], np.iinfo(port.dtype).max))
        masks = [port for port in openings.masks if openings.elements(port) > 1 or openings.feed.carries]
        for side in ("right", "left") if masks else ():
            keys = {"padding": side}
            yield [Probe(f"masks padded on the {side}", {port.name: keys for port in masks})]
        for port in openings.values:
            length = openings.specs[port.name].fill
            if "int" in port.dtype and has_word(port.name, "lens?|lengths?") and length is not None:
                size = openings.feed.sizes.of(length) if isinstance(length, str) else int(length)
                if size and size > 1:
                    yield [Probe("a length short of the input's", {port.name: {"fill": size // 2}})]

    def _ids(self, port: Port, last: int) -> Iterator[Trial]:
        def ids(keys: Keys) -> Trial:
            return [Probe("ids over the whole table", {port.name: keys})]

        count = self._openings.elements(port)
        if not count:
            return
        yield ids({"integers": [0, last]})
        if last < count * self._runs():  # then every row is read
            for first in range(0, last + 1, count):
                yield ids({"ramp": [first, min(first + count - 1, last)]})
        else:
            yield ids({"ramp": [0, last]} if count > 1 else {"fill": last})

    def _runs(self) -> int:
        weights = sum(math.prod(tensor.dims) for tensor in self._openings.graph.all_constants.values())
        return min(_MOST_RUNS, _MOST_WEIGHTS_IN_ALL_RUNS // max(weights, 1))

    def asked_for(self) -> Iterator[Trial]:
        """Both sides of thresholds, and NaN."""
        openings = self._openings
        for port in openings.values if openings.has_any(operator_sets.COMPARISONS) else ():
            if port not in openings.masks and port.dtype != "bool" and self._is_harmless(port):
                yield from self._around(port, _spread(sorted(find_thresholds(openings.graph, port.name))))
        for port in openings.values if openings.has_any(operator_sets.DECISIONS) else ():
            if port.dtype == "bool" and openings.elements(port) == 1:
                for value in (True, False):
                    yield [Probe("both values of a flag", {port.name: {"fill": value}})]
        for port in self._floats if openings.has_any(operator_sets.TREES) else ():
            yield from self._leaves(port)
        for port in self._floats if openings.has_any(operator_sets.NAN_TESTS) else ():
            if has_nan_test(openings.graph, port.name):
                yield from self._nans(port)

    def _around(self, port: Port, thresholds: Sequence[float]) -> Iterator[Trial]:
        """A whole tensor on one side, since it may be its mean or its peak that is compared."""
        is_float, ids = (
            port.dtype.startswith("float"),
            find_input_usage(self._openings.graph, port.name).index_range,
        )
        for threshold in thresholds:
            sides: list[Keys]
            if is_float:
                gap = 0.01 * (abs(threshold) or 1)
                ends = [float(f"{threshold + steps * gap:.6g}") for steps in (-2, -1, 1, 2)]
                sides = [{"uniform": ends[:2]}, {"uniform": ends[2:]}]
            else:
                near = range(round(threshold) - 1, round(threshold) + 2)
                sides = [{"fill": value} for value in near if not ids or ids[0] <= value <= ids[1]]
            for keys in sides:
                yield [Probe("both sides of the graph's thresholds", {port.name: keys})]

    def _leaves(self, port: Port) -> Iterator[Trial]:
        from parity_run.graph.analysis.trees import generate_tree_rows

        openings = self._openings
        shape = openings.feed.shapes[port.name]
        if not shape or 0 in shape:
            return
        at_once = math.prod(shape[:-1])
        most = max(_MOST_RUNS, at_once)
        rows = generate_tree_rows(openings.graph, port.name, shape[-1], openings.feed.point.seed, most)
        for first in range(0, len(rows), at_once):
            chosen = [rows[at % len(rows)] for at in range(first, first + at_once)]
            keys = {"value": np.reshape(chosen, shape).tolist()}
            yield [Probe("both sides of the trees' splits", {port.name: keys})]

    def _nans(self, port: Port) -> Iterator[Trial]:
        choices: list[Keys] = []
        count, shape = self._openings.elements(port), self._openings.feed.shapes[port.name]
        if 1 < count <= _MOST_SPELLED_OUT:
            noise = np.random.default_rng(self._openings.feed.point.seed).uniform(-1, 1, count)
            mixed = noise.round(2).astype(object)
            mixed[::3] = ".nan"
            choices.append({"value": mixed.reshape(shape).tolist()})
        for keys in (*choices, {"fill": ".nan"}):
            yield [Probe("NaN, which the graph looks for", {port.name: keys}, may_give_nan=True)]


def _spread(values: Sequence[float]) -> Sequence[float]:
    return values[:: math.ceil(len(values) / _MOST_THRESHOLDS) or 1]
