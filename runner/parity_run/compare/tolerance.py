"""What a suite's `tolerance` means for one output, and how it is written back as YAML."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from parity_run.compare.scale import Scale
from parity_run.compare.vectors import has_single_elements
from parity_run.spec import Tolerance
from parity_run.tensors import Array, type_name
from parity_run.value_types import as_written

DEFAULT_ABS = 1e-3
DEFAULT_REL = 1e-2
SHARE_OF_PEAK = 1e-2
SMALLEST_DEFAULT_ABS = 1e-6
ROUNDING_STEPS = 4

# The step from 1 to the next value. In a coarser type a few steps are more than the default `rel` anyway.
EPSILONS = {np.float16: 2.0**-10, np.float32: 2.0**-23, np.float64: 2.0**-52}

# tract's, as (abs, rel, outliers).
PRESETS = {
    "exact": (0.0, 0.0, 0.0),
    "close": (1e-7, 1e-7, 0.0),
    "approximate": (1e-4, 5e-4, 0.0),
    "very": (5e-2, 1e-2, 0.0),
    "super": (0.1, 0.05, 1e-4),
    "ultra": (0.2, 0.1, 5e-4),
}
FLOAT16_PRESETS = PRESETS | {"close": (1e-3, 1e-3, 0.0), "approximate": (1e-3, 5e-3, 0.0)}


class Cap(NamedTuple):
    """Keeps `rel` from growing with an offset that all the values share."""

    range: float
    least_share: float
    """The share of a magnitude that counts all the same, so that rounding is allowed for."""
    masks_from: float
    """A magnitude from here up counts in full."""


class Band(NamedTuple):
    """How far an element may lie from the reference's."""

    abs: float
    rel: float
    rule: str = "each"
    cap: Cap | None = None

    def counted(self, magnitude: Array) -> Array:
        """What `rel` multiplies."""
        if self.cap is None:
            return magnitude
        capped: Array = np.minimum(magnitude, self.cap.range)
        if self.cap.least_share:
            capped = np.maximum(capped, self.cap.least_share * magnitude)
        if self.cap.masks_from < math.inf:
            capped = np.where(magnitude < self.cap.masks_from, capped, magnitude)
        return capped

    def rel_at(self, magnitude: Any) -> Any:
        """What `rel` comes to, as a share of these magnitudes, which are not 0."""
        return self.rel * (self.counted(magnitude) / magnitude) if self.cap else self.rel


class AppliedTolerance(NamedTuple):
    """A tolerance with its defaults and preset filled in."""

    band: Band | None
    """None where other criteria alone decide."""
    outliers: float
    criteria: dict[str, Any]
    """Each other criterion's setting, as written."""
    unusable: tuple[str, ...] = ()
    """The criteria that are written, and that the band stands in for since they meet single elements."""

    def __str__(self) -> str:
        parts = [_band_as_yaml(self.band.abs, self.band.rel, self.band.rule)] if self.band else []
        if self.outliers:
            parts.append(f"outliers: {as_yaml(self.outliers)}")
        for key, setting in self.criteria.items():
            parts.append(_key_as_yaml(key, setting))
        return "{" + ", ".join(parts) + "}"


@lru_cache  # Formatting floats takes as long as comparing a small tensor.
def _band_as_yaml(absolute: float, relative: float, rule: str) -> str:
    limits = f"abs: {as_yaml(float(f'{absolute:.6g}'))}, rel: {as_yaml(relative)}"
    return limits if rule == "each" else f"{limits}, rule: {rule}"


def resolve(written: Tolerance, got: Array, reference: Array, scale: Scale) -> AppliedTolerance:
    """`scale` is the reference's. The values of `got` are not read."""
    criteria = written.criteria
    unusable: tuple[str, ...] = ()
    if criteria:
        unusable = tuple(key for key in criteria if has_single_elements(criteria[key], reference.shape))
        criteria = {key: value for key, value in criteria.items() if key not in unusable}
    outliers, cap = 0.0, None
    if written.preset:
        presets = FLOAT16_PRESETS if type_name(got.dtype) == "float16" else PRESETS
        absolute, relative, outliers = presets[written.preset]
    elif (criteria or unusable) and (written.abs is not None or written.rel is not None):
        absolute = relative = 0.0
    elif criteria and not unusable:
        return AppliedTolerance(None, _written_or(written.outliers, 0.0), criteria)
    else:
        absolute = min(
            DEFAULT_ABS, max(SHARE_OF_PEAK * scale.peak, scale.rounding_error, SMALLEST_DEFAULT_ABS)
        )
        relative = DEFAULT_REL
        # A tighter `abs` keeps the cap, or it could pass what the default fails.
        if written.rel is None and (written.abs is None or written.abs < DEFAULT_ABS):
            if written.abs is not None:
                relative = float(f"{DEFAULT_REL * written.abs / DEFAULT_ABS:.12g}")
            cap = _cap(scale, relative, got, reference)
    band = Band(
        _written_or(written.abs, absolute), _written_or(written.rel, relative), written.rule or "each", cap
    )
    return AppliedTolerance(band, _written_or(written.outliers, outliers), criteria, unusable)


def _written_or(written: float | None, default: float) -> float:
    return default if written is None else float(written)


def _cap(scale: Scale, relative: float, got: Array, reference: Array) -> Cap | None:
    """None where it would change nothing."""
    if not 0 < scale.range < scale.peak:
        return None
    coarser = got.dtype if got.itemsize < reference.itemsize else reference.dtype
    rounding = ROUNDING_STEPS * EPSILONS.get(coarser.type, 1.0)
    if rounding >= relative:
        return None
    least_share = rounding / relative
    return Cap(scale.range, least_share if least_share * scale.peak > scale.range else 0.0, scale.masks_from)


def as_yaml(value: Any) -> str:
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # YAML 1.1 reads 1e-06 as text, and 1.0e-06 as a number.
        return text if "." in text else text.replace("e", ".0e")
    if isinstance(value, str | int):
        return str(value)
    return "{" + ", ".join(_key_as_yaml(key, item) for key, item in as_written(value).items()) + "}"


def _key_as_yaml(key: str, setting: Any) -> str:
    written = as_written(setting)
    if key in ("cosine", "argmax") and written.keys() == {"min"}:
        written = written["min"]
    return f"{key}: {as_yaml(written)}"


def rounded_up(limit: float) -> float:
    """Two significant digits, and strictly more, so that rounding in a later sum cannot undo it."""
    return float(Context(2, ROUND_CEILING).create_decimal(limit * (1 + 1e-12)))


def rounded_down(score: float) -> float:
    """A score of at most 1, cut two digits after its leading nines: 0.999876 gives 0.99987."""
    digits = repr(score).removeprefix("0.")
    nines = len(digits) - len(digits.lstrip("9"))
    return float(Context(nines + 2, ROUND_FLOOR).create_decimal(repr(score)))
