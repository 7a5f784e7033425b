"""The keys under `outputs` and `tolerance`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from parity_run.value_types import (
    FLAG,
    NUMBER,
    Amount,
    Bounds,
    Count,
    Dtype,
    Many,
    Name,
    ReadBy,
    Real,
    Section,
    Share,
    Size,
    Whole,
    also,
    flag_or,
)

_LIMITS = {"abs", "rel", "rule", "outliers"}
_BAND = {*_LIMITS, "preset"}
_MIN_ALONE = ReadBy(lambda value: value if isinstance(value, Mapping) else {"min": value})


@dataclass(frozen=True)
class Cosine(Section):
    """Cosine similarity, which every vector must reach. Also written as `min` alone."""

    min: Annotated[Real, Bounds(gt=-1, le=1)]
    """The lowest similarity that passes."""
    axis: int | None = None
    """The axis along which a vector lies. Default: each item of the leading axis is one vector."""


@dataclass(frozen=True)
class Argmax(Section):
    """Whether the largest element of each row stays in its place. Also written as `min` alone."""

    min: Annotated[Share, Bounds(gt=0)]
    """The lowest share of rows that must agree."""
    axis: int | None = None
    """The axis that holds the classes. Default: the last, unless the shape makes that doubtful."""


@dataclass(frozen=True)
class Rbo(Section):
    """Rank-biased overlap, as tract computes it."""

    min: Share
    """The lowest score that passes. Equal rankings score 1 - p^depth."""
    p: Annotated[Real, Bounds(gt=0, lt=1)] = 0.9
    """How slowly weight falls with rank."""
    depth: Count = 10
    """How many ranks count."""


@dataclass(frozen=True)
class Tolerance(Section):
    """How close floats must be. Integers, booleans and strings must always be equal."""

    abs: Amount | None = None
    """Each element has |got - ref| <= abs + rel * |ref|. Default 1e-3, at most 1% of the largest |ref|."""
    rel: Amount | None = None
    """Default 1e-2, of at most the values' range. It tightens in proportion with an `abs` below 1e-3."""
    rule: Literal["each", "max"] | None = None
    """`max` judges the whole tensor: its largest absolute or its largest relative difference must hold."""
    outliers: Annotated[Share, Bounds(lt=1)] | None = None
    """The share of elements that may differ."""
    preset: Literal["exact", "close", "approximate", "very", "super", "ultra"] | None = None
    """One of tract's."""
    ulp: Whole | None = None
    """The most representable floats that may lie between two elements."""
    cosine: Annotated[Cosine, _MIN_ALONE, also(NUMBER)] | None = None
    """The lowest cosine similarity of any vector."""
    argmax: Annotated[Argmax, _MIN_ALONE, also(NUMBER)] | None = None
    """The lowest share of rows whose largest element is in the same place."""
    rbo: Rbo | None = None
    """The lowest overlap of the two rankings."""

    @property
    def criteria(self) -> dict[str, Any]:
        """What is written beside the limits and the preset, by key."""
        return {key: value for key, value in vars(self).items() if value is not None and key not in _BAND}

    @property
    def is_written(self) -> bool:
        return self != UNWRITTEN_TOLERANCE

    def over(self, below: Tolerance) -> Tolerance:
        """Limits adjust the tolerance below key by key. A preset or a criterion replaces it."""
        written = {key: value for key, value in vars(self).items() if value is not None}
        if not written:
            return below
        return replace(below, **written) if written.keys() <= _LIMITS else self


UNWRITTEN_TOLERANCE = Tolerance()


@dataclass(frozen=True)
class Unordered(Section):
    """Rows that may come in any order. Also written `true`."""

    axis: int = 0
    """The axis that counts the rows."""
    with_: Many[Name] = ()
    """Outputs whose rows move together with this one's."""


@dataclass(frozen=True)
class Output(Section):
    """What holds for one output."""

    tolerance: Tolerance = UNWRITTEN_TOLERANCE
    """Wins over the engine's and the model's."""
    shape: Many[Size] | None = None
    """The shape that it must have. A name that has no size matches any."""
    dtype: Dtype | None = None
    """The element type that it must have."""
    ignore: bool = False
    """Do not compare it."""
    allow_nan: bool = False
    """A NaN passes where the reference has one too."""
    allow_cast: bool = False
    """A float16 result may be compared with a float32 one."""
    unordered: Annotated[Unordered | None, flag_or(), also(FLAG)] = None
    """Pair rows one to one before comparing."""

    @property
    def is_declared(self) -> bool:
        """Whether its shape or type is written."""
        return self.shape is not None or self.dtype is not None
