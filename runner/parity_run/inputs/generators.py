"""The generators of input values."""

import math
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from parity_run.errors import UnusableError
from parity_run.scalars import scalar
from parity_run.spec import Normal, Ramp, Sine, Values
from parity_run.tensors import Array, type_name


class Wanted(NamedTuple):
    """One tensor to make."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    seed: int
    step: int

    @property
    def chance(self) -> np.random.Generator:
        """Depends on nothing else, so that no order or selection of cases changes an input."""
        return np.random.default_rng([zlib.crc32(self.name.encode()), self.step, self.seed])


def generate(spec: Values, wanted: Wanted) -> Array:
    for key in spec.generators:
        return converted(np.asarray(GENERATORS[key](getattr(spec, key), wanted)), wanted.dtype)
    if wanted.dtype.kind == "O":
        return wanted.chance.choice(["alpha", "Beta", "gamma delta"], wanted.shape).astype(object)
    default = _uniform((-1, 1), wanted) if wanted.dtype.kind in "fc" else _integers((0, 1), wanted)
    values = converted(np.asarray(default), wanted.dtype)
    if "attention_mask" in wanted.name and values.dtype.kind in "biu" and values.ndim:
        values[~values.any(axis=-1)] = 1  # attention over nothing has no one right result
    return values


def literal(written: Any, dtype: np.dtype[Any]) -> Array:
    """The tensor that nested lists spell."""
    items = np.array(written, object)
    if any(isinstance(item, list | tuple | dict) or item is None for item in items.ravel()):
        raise UnusableError("expected nested lists of equal lengths")
    if dtype.kind == "O":
        return np.array([str(item) for item in items.ravel()], object).reshape(items.shape)
    numbers = [scalar(item) for item in items.ravel()]
    for number in numbers:
        if isinstance(number, str):
            raise UnusableError(f'"{number}" is neither a number nor a dimension that has a size')
        if isinstance(number, int) and abs(number) > sys.float_info.max:
            raise UnusableError(f"{number} does not fit the input's type, {dtype}")
        if dtype.kind in "iub" and not (abs(number) < math.inf and number == int(number)):
            raise UnusableError(f"{number} is not a whole number, and the input is {dtype}")
    if dtype.kind not in "iub":
        return converted(np.array(numbers, float).reshape(items.shape), dtype)
    _check_range(min(numbers, default=0), max(numbers, default=0), dtype)
    return np.array([int(number) for number in numbers], dtype).reshape(items.shape)


def converted(values: Array, dtype: np.dtype[Any]) -> Array:
    """Rounded to the type, but never wrapped round or made infinite."""
    if values.dtype == dtype:
        return values
    if dtype.kind == "O":
        raise UnusableError("a string input takes `fill`, `value` or `file`")
    if dtype.kind in "iub" and values.dtype.kind == "f":
        values = np.asarray(np.rint(values))
    held = values[np.isfinite(values)] if dtype.kind == "f" else values
    if held.size and dtype.kind != "c":
        _check_range(held.min().item(), held.max().item(), dtype)
    return values.astype(dtype)


def _check_range(low: float, high: float, dtype: np.dtype[Any]) -> None:
    if dtype.kind == "f":
        least, most = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least <= low <= high <= most:
        raise UnusableError(f"{high if least <= low else low} does not fit the input's type, {dtype}")


def _float_type(wanted: Wanted) -> Any:
    return np.float32 if type_name(wanted.dtype) in ("float32", "float16") else np.float64


def _fill(value: Any, wanted: Wanted) -> Array:
    return np.full(wanted.shape, literal(value, wanted.dtype), wanted.dtype)


def _uniform(ends: tuple[float, float], wanted: Wanted) -> Array:
    low, high = ends
    if wanted.dtype.kind in "iub" and math.ceil(low) <= high:
        return _integers((math.ceil(low), math.floor(high)), wanted)
    if wanted.dtype.kind != "f" or max(-low, high) > 1e30:
        share = wanted.chance.random(wanted.shape)
        return np.asarray(share * high + (1 - share) * low)
    values: Array = wanted.chance.random(wanted.shape, _float_type(wanted))
    values *= high - low
    values += low
    return values


def _normal(normal: Normal, wanted: Wanted) -> Array:
    values: Array = wanted.chance.standard_normal(wanted.shape, _float_type(wanted))
    values *= normal.std
    values += normal.mean
    return values


def _integers(ends: tuple[int, int], wanted: Wanted) -> Array:
    low, high = map(int, ends)
    dtype = wanted.dtype if wanted.dtype.kind in "iub" else np.dtype(np.int64)
    _check_range(low, high, dtype)
    return np.asarray(wanted.chance.integers(low, high, wanted.shape, dtype, endpoint=True))


def _sine(sine: Sine, wanted: Wanted) -> Array:
    if wanted.dtype.kind in "iub" and abs(sine.amplitude) <= 1:
        raise UnusableError(
            f"that tone rounds to almost nothing in {wanted.dtype}. Write a larger `amplitude`"
        )
    axis = max((axis for axis, size in enumerate(wanted.shape) if size != 1), default=None)
    along = [size if at == axis else 1 for at, size in enumerate(wanted.shape)]
    length = math.prod(along)
    # A single sample starts one later, since the first is always 0.
    seconds = (np.arange(length) + wanted.step * length + (axis is None)) / sine.rate
    tone = sine.amplitude * np.sin(2 * np.pi * sine.hz * seconds)
    return np.broadcast_to(converted(tone.reshape(along), wanted.dtype), wanted.shape).copy()


def _ramp(ramp: Ramp, wanted: Wanted) -> Array:
    count, start = math.prod(wanted.shape), ramp.start
    if ramp.stop is not None:
        return np.linspace(float(start), float(ramp.stop), count).reshape(wanted.shape)
    step = 1 if ramp.step is None else ramp.step
    if abs(start) + abs(step) * max(count, 1) >= 2**63:
        start, step = float(start), float(step)
    return np.asarray(start + step * np.arange(count)).reshape(wanted.shape)


def _padding(side: str, wanted: Wanted) -> Array:
    """Rows run along the last axis longer than 1, which is not the batch's."""
    shape = wanted.shape
    axes = range(len(shape))[1:] if len(shape) > 1 else range(len(shape))
    axis = max((axis for axis in axes if shape[axis] > 1), default=None)
    if axis is None or 0 in shape:
        return np.ones(shape, bool)
    kept = wanted.chance.integers(1, shape[axis], (*shape[:axis], 1))
    places = np.arange(shape[axis])
    return np.asarray((places if side == "right" else places[::-1]) < kept).reshape(shape)


GENERATORS: dict[str, Callable[[Any, Wanted], Array]] = {
    "fill": _fill,
    "uniform": _uniform,
    "normal": _normal,
    "integers": _integers,
    "sine": _sine,
    "ramp": _ramp,
    "padding": _padding,
}
