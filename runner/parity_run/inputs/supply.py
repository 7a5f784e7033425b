"""Where the values of one input come from, step by step."""

import json
import math
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parity_run import limits
from parity_run.errors import UnusableError
from parity_run.graph.signature import PLAIN_DTYPES, Dim, Port
from parity_run.inputs import files
from parity_run.inputs.generators import Wanted, generate, literal
from parity_run.inputs.golden import GoldenFile
from parity_run.inputs.sizes import Sizes
from parity_run.jobs import Point
from parity_run.spec import Input, Values
from parity_run.tensors import Array, native, type_name, zero_extended


class GeneratedInput:
    """An input whose values are generated."""

    steps: int | None = None
    """How many steps it lasts, where it ends."""
    recording: tuple[str, int] | None = None
    """The sound file that it comes from, and its sample rate."""

    def __init__(self, port: Port, spec: Values, sizes: Sizes, point: Point) -> None:
        self.port, self._spec, self._sizes, self._point = port, spec, sizes, point
        self.dims: tuple[Dim, ...] | None = port.shape if spec.shape is None else spec.shape
        self._dtype = _dtype(port, spec)
        if self.dims is not None:
            _check_shape(port, self.dims)
        if spec.shape is not None:
            sizes.bind(port.shape, spec.shape)

    def shape(self, step: int) -> tuple[int, ...]:
        if self.dims is None:
            raise UnusableError(
                f"the model gives it no shape. Add `inputs: {{{_key(self.port.name)}: {{shape: [...]}}}}`"
            )
        sizes = [self._sizes.of(dim, step) for dim in self.dims]
        if self.dims[:1] == (None,):
            sizes[0] = 1
        shape = tuple(size for size in sizes if size is not None)
        if len(shape) < len(sizes):
            raise UnusableError(self._unset(sizes))
        if any(size < 0 for size in shape):
            raise UnusableError(f"at step {step} its shape is {list(shape)}")
        _check_shape(self.port, shape)
        files.check_size(shape, self._dtype.itemsize)
        return shape

    def at(self, step: int) -> Array:
        spec = self._spec
        if isinstance(spec.fill, str) and self._dtype.kind != "O":
            size = self._sizes.of(spec.fill, step)
            spec = spec if size is None else Values(fill=size)
        return generate(spec, Wanted(self.port.name, self.shape(step), self._dtype, self._point.seed, step))

    def position(self, step: int) -> str | None:
        """Where in the user's file that step lies."""
        return None

    def _unset(self, sizes: list[int | None]) -> str:
        unset = [dim for dim, size in zip(self.dims or (), sizes, strict=True) if size is None]
        if self._sizes.unreadable and any(dim in self._sizes.dims for dim in unset):
            return f"a size of {self.port} is unknown.{self._sizes.unreadable}"
        if None not in unset:
            lines = ", ".join(f"{_key(str(name))}: SIZE" for name in dict.fromkeys(unset))
            return (
                f"no size is set for {' and '.join(map(str, unset))} in {self.port}. Add `dims: {{{lines}}}`"
            )
        shape = ", ".join("SIZE" if size is None else str(size) for size in sizes)
        lines = f"{_key(self.port.name)}: {{shape: [{shape}]}}"
        return f"{self.port} has a dimension with no name. Add `inputs: {{{lines}}}`"

    def _fit(self, values: Array, origin: str) -> Array:
        values = files.fitted(values, self._target(), origin)
        _check_shape(self.port, values.shape)
        for names in (self.dims, self.port.shape):
            self._sizes.bind(names, values.shape)
        return values

    def _target(self) -> files.Target:
        """What the model and the suite fix. Two files may differ where the model gives both one name."""
        if self.dims is None:
            return None
        return [
            self._sizes.of(dim) if dim in self._sizes.dims or isinstance(dim, int) else None
            for dim in self.dims
        ]


class FixedInput(GeneratedInput):
    """The same values at each step, from `value` or `file`."""

    def __init__(self, port: Port, spec: Values, sizes: Sizes, point: Point) -> None:
        super().__init__(port, spec, sizes, point)
        self._path = point.path(spec.file) if spec.file else None
        self._values = self._fit(self._read(), self._path or "`value`")

    def _read(self) -> Array:
        path, spec = self._path, self._spec
        if path and files.suffix_of(path) in files.TENSOR_SUFFIXES:
            return files.as_type(files.read_tensor_file(path, self.port.name), self._dtype, path, spec.cast)
        if path:
            from parity_run.inputs.recordings import read_recording

            values, rate = read_recording(path, spec, self._dtype, self._target())
            self.recording = path, rate
            return values
        values, target = literal(self._spec.value, self._dtype), self._target()
        known = [size for size in target or () if size is not None]
        flat = values.ndim == 1 and len(known) == len(target or ()) and np.prod(known) == values.size
        return values.reshape(known) if flat and target is not None else values

    def shape(self, step: int) -> tuple[int, ...]:
        return tuple(self._values.shape)

    def at(self, step: int) -> Array:
        return self._values

    def position(self, step: int) -> str | None:
        return self._path and os.path.basename(self._path)


class WindowedInput(FixedInput):
    """A file that is streamed along one axis, one window a step."""

    def __init__(self, port: Port, spec: Input, sizes: Sizes, point: Point) -> None:
        assert spec.window
        self._window, self._hop = spec.window, spec.hop or spec.window
        self._axis = -1 if spec.axis is None else spec.axis
        super().__init__(port, spec, sizes, point)

    def _read(self) -> Array:
        self._signal = super()._read()
        shape = list(self._signal.shape)
        if not self._signal.size or not shape:
            raise UnusableError(f"{self._path} holds no samples")
        if not -len(shape) <= self._axis < len(shape):
            raise UnusableError(f"{self._path} has the shape {shape}, so it has no axis {self._axis}")
        length, shape[self._axis] = shape[self._axis], self._window
        files.check_size(shape, self._dtype.itemsize)
        to_reach_the_end = 1 + max(0, math.ceil((length - self._window) / self._hop))
        self.steps = min(to_reach_the_end, math.ceil(length / self._hop))
        return self._piece(0)

    def _piece(self, step: int) -> Array:
        index = [slice(None)] * self._signal.ndim
        index[self._axis] = slice(step * self._hop, step * self._hop + self._window)
        piece = self._signal[tuple(index)]
        is_whole = piece.shape[self._axis] == self._window
        return native(piece if is_whole else zero_extended(piece, self._axis, self._window))

    def at(self, step: int) -> Array:
        return self._piece(step).reshape(self._values.shape)

    def position(self, step: int) -> str:
        start, rate = step * self._hop, self.recording[1] if self.recording else self._spec.rate
        return f"{super().position(step)} at " + (f"{start / rate:.3f} s" if rate else f"sample {start}")


class Given(NamedTuple):
    """An input's values, read or computed as a whole."""

    values: Sequence[Array]
    origin: str
    """Whose they are, for a message."""
    position: str
    each_step: bool = False
    """There is one value for each step, and not one for all."""


class GivenInput(GeneratedInput):
    def __init__(self, port: Port, spec: Values, sizes: Sizes, point: Point, given: Given) -> None:
        super().__init__(port, spec, sizes, point)
        advice = files.CAST_ADVICE if spec.file else f"Return {type_name(self._dtype)}"
        self._values = [
            self._fit(files.as_type(values, self._dtype, given.origin, spec.cast, advice), given.origin)
            for values in given.values
        ]
        self._position = given.position
        self.steps = len(given.values) if given.each_step else None

    def shape(self, step: int) -> tuple[int, ...]:
        return tuple(self.at(step).shape)

    def at(self, step: int) -> Array:
        return self._values[step if self.steps else 0]

    def position(self, step: int) -> str:
        return self._position


class StoredInput(GeneratedInput):
    """An input that the golden file holds."""

    def __init__(self, port: Port, golden: GoldenFile, first: Array, sizes: Sizes, point: Point) -> None:
        stored_type: Any = first.dtype.name if port.dtype == "undefined" else None
        super().__init__(port, Values(dtype=stored_type), sizes, point)
        self._golden = golden
        self._first = self._checked(first)

    def _target(self) -> files.Target:
        return None if self.dims is None else [dim if isinstance(dim, int) else None for dim in self.dims]

    def _checked(self, values: Array) -> Array:
        return self._fit(files.as_type(values, self._dtype, self._golden.path), self._golden.path)

    def shape(self, step: int) -> tuple[int, ...]:
        return tuple(self.at(step).shape)

    def at(self, step: int) -> Array:
        if not step or not self._golden.turns:
            return self._first
        if (values := self._golden.input(self.port.name, step)) is None:
            raise UnusableError(
                f"{self._golden.path} does not hold it for turn {step}. "
                "Store it there, or give its values under `inputs`"
            )
        return self._checked(values)


def supply_for(port: Port, spec: Values, sizes: Sizes, point: Point) -> GeneratedInput:
    if spec.file and (given := _given_by_file(port, spec, point)):
        if isinstance(spec, Input) and spec.window:
            raise UnusableError(f"`window` does not go with {given.origin}")
        return GivenInput(port, spec, sizes, point, given)
    if isinstance(spec, Input) and spec.window:
        return WindowedInput(port, spec, sizes, point)
    if spec.file or spec.value is not None:
        return FixedInput(port, spec, sizes, point)
    return GeneratedInput(port, spec, sizes, point)


def _given_by_file(port: Port, spec: Values, point: Point) -> Given | None:
    """None where the file holds one tensor or a recording."""
    assert spec.file
    if point.sample and point.sample.line and spec.file.startswith("{sample}"):
        if _dtype(port, spec).kind != "O" or spec.file != "{sample}":
            raise UnusableError("a line of text can be fed only to a string input. Write `preprocess`")
        return Given([np.array(files.read_line(point.sample), object)], str(point.sample), str(point.sample))
    path = point.path(spec.file)
    if files.suffix_of(path) != ".json":
        return None
    from parity_run.inputs.polygraphy_json import read_input

    values = read_input(path, port.name)
    return Given(values, path, os.path.basename(path), each_step=len(values) > 1)


def _dtype(port: Port, spec: Values) -> np.dtype[Any]:
    name = spec.dtype or port.dtype
    if port.dtype == "undefined" and name == "undefined":
        raise UnusableError("the model gives it no type. Add `dtype`")
    if port.dtype not in PLAIN_DTYPES and port.dtype != "undefined":
        raise UnusableError(
            f"its type is {port.dtype}, which the engines' Python bindings do not all take. "
            "Only loading can be checked: `checks: [load]`"
        )
    if port.dtype not in (name, "undefined"):
        raise UnusableError(f"the suite says {name}, and the model takes {port.dtype}")
    return np.dtype(object if name == "string" else name)


def _check_shape(port: Port, shape: tuple[Dim, ...]) -> None:
    if len(shape) > limits.AXES:
        raise UnusableError(f"its {len(shape)} axes are over the limit of {limits.AXES}")
    if port.shape is not None and (
        len(shape) != len(port.shape)
        or any(
            type(ours) is type(theirs) is int and ours != theirs
            for ours, theirs in zip(shape, port.shape, strict=True)
        )
    ):
        raise UnusableError(f"the shape [{', '.join(map(str, shape))}] does not fit the model's {port}")


def _key(name: str) -> str:
    return name if re.fullmatch(r"\w[\w./]*", name) else json.dumps(name, ensure_ascii=False)
