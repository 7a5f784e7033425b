"""The keys under `inputs` and `dims`."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from parity_run import limits
from parity_run.value_types import (
    FLAG,
    PAIR,
    Amount,
    Bounds,
    Count,
    Dtype,
    FilePath,
    Integer,
    Many,
    Number,
    Real,
    Scalar,
    Section,
    Size,
    Whole,
    also,
    flag_or,
)

GENERATOR_KEYS = ("fill", "value", "uniform", "normal", "integers", "sine", "ramp", "padding", "file")


@dataclass(frozen=True)
class Sine(Section):
    """A tone along the last axis longer than 1, which goes on from step to step."""

    hz: Amount = 440
    """Its frequency."""
    rate: Count = 16000
    """Samples a second."""
    amplitude: Real = 1
    """Its peak."""


@dataclass(frozen=True)
class Normal(Section):
    """Gaussian noise. Also written `[mean, std]`, or `true`."""

    mean: Real = 0
    """Its mean."""
    std: Amount = 1
    """Its standard deviation."""


@dataclass(frozen=True)
class Ramp(Section):
    """Evenly spaced values over the whole tensor. Also written `[start, stop]`, or `true`."""

    start: Number = 0
    """The first value."""
    stop: Number | None = None
    """The last value."""
    step: Number | None = None
    """The spacing, where there is no `stop`. Default 1."""

    def __post_init__(self) -> None:
        if self.stop is not None and self.step is not None:
            raise ValueError("write stop or step, not both")


@dataclass(frozen=True)
class Values(Section):
    """The values of an input: at most one generator. Default: floats uniform in [-1, 1], integers 0 or 1."""

    shape: Many[Size] | None = None
    """Sizes, names of dimensions, `step`, or `NAME+N`. Default: the model's."""
    dtype: Dtype | None = None
    """The element type. Default: the model's."""
    fill: Scalar | None = None
    """One value everywhere: a number, a truth value, a text, or a size as in `shape`."""
    value: Any = None
    """The values themselves, as nested lists."""
    uniform: tuple[Real, Real] | None = None
    """Random numbers in `[lo, hi]`."""
    normal: Annotated[Normal | None, flag_or("mean", "std"), also(PAIR, FLAG)] = None
    """Gaussian noise."""
    integers: tuple[Number, Number] | None = None
    """Random whole numbers in `[lo, hi]`, both included."""
    sine: Annotated[Sine | None, flag_or(), also(FLAG)] = None
    """A tone."""
    ramp: Annotated[Ramp | None, flag_or("start", "stop"), also(PAIR, FLAG)] = None
    """Evenly spaced values."""
    padding: Literal["left", "right"] | None = None
    """A mask: ones, and in each row a seeded run of zeros at that end, which is never the whole row."""
    file: FilePath | None = None
    """A .npy, .npz or Polygraphy .json (by the input's name), .pb or sound file. It may hold `{sample}`."""
    cast: bool = False
    """Convert the file's values to the input's type even where that loses precision."""
    channel: Size | None = None
    """Of a recording with several channels: the one to take, counted from 0, or `mean`."""
    rate: Count | None = None
    """The sample rate that a recording must have. Of other values: how many make a second."""

    @property
    def generators(self) -> list[str]:
        """The keys written that say what the values are: one at most, once validated."""
        return [key for key in GENERATOR_KEYS if getattr(self, key) is not None]

    def __post_init__(self) -> None:
        if len(self.generators) > 1:
            raise ValueError(f"write one generator, not {' and '.join(self.generators)}")
        if self.file is None:
            for key, is_set in (("cast", self.cast), ("channel", self.channel is not None)):
                if is_set:
                    raise ValueError(f"{key} goes with `file`")
        if self.rate and self.sine:
            raise ValueError("a tone has its own rate. Write `sine: {rate: ...}`")
        if isinstance(self.channel, str) and self.channel != "mean":
            raise ValueError("channel is a number or `mean`")
        if any(low > high for low, high in filter(None, (self.uniform, self.integers))):
            raise ValueError("write the range as [lo, hi], the lower end first")
        if self.integers and any(end != int(end) for end in self.integers):
            raise ValueError("the ends of `integers` must be whole numbers")


@dataclass(frozen=True)
class Input(Values):
    """One input of the model."""

    first: Values | None = None
    """What step 0 gets instead."""
    window: Count | None = None
    """Stream the file: each step gets this many samples. The last window is padded with zeros."""
    hop: Count | None = None
    """How far the window moves at each step. Default: its length."""
    axis: Integer | None = None
    """The axis of time, for `window` and `rate`. A window moves along the file's last by default."""

    @property
    def parts(self) -> tuple[Values, ...]:
        """Itself, and its `first`."""
        return (self, self.first) if self.first else (self,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window and not self.file:
            raise ValueError("window goes with `file`")
        if self.hop and not self.window:
            raise ValueError("hop goes with `window`")
        if self.axis not in (None, -1) and not (self.window or self.rate):
            raise ValueError("axis goes with `window` or `rate`")


@dataclass(frozen=True)
class SampledSizes(Section):
    """Sizes to try within one case: both ends, and seeded awkward ones between them."""

    min: Annotated[Whole, Bounds(lt=2**40)]
    """The smallest."""
    max: Annotated[Whole, Bounds(lt=2**40)]
    """The largest."""
    samples: Annotated[Count, Bounds(ge=2, le=limits.SAMPLED_SIZES)] = 5
    """How many, the ends included."""
    multiple_of: Count = 1
    """Only multiples of this are tried, so the ends move inwards to the nearest ones."""

    @property
    def allowed(self) -> range:
        return range(self.min + -self.min % self.multiple_of, self.max + 1, self.multiple_of)

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError("min is above max")
        if not self.allowed:
            raise ValueError(f"no multiple of {self.multiple_of} lies between min and max")
