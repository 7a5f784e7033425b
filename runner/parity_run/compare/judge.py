"""Turns measurements and a tolerance into the verdict on one output."""

import math
from functools import partial
from typing import Any

import numpy as np

from parity_run.compare import advice
from parity_run.compare.criteria import CRITERIA, Score
from parity_run.compare.differences import Differences, measure_exact, measure_floats
from parity_run.compare.scale import Scale, scale_of
from parity_run.compare.sketch import draw
from parity_run.compare.tensors import element, index_of, is_float
from parity_run.compare.tolerance import AppliedTolerance, Band, resolve
from parity_run.compare.vectors import check_axes
from parity_run.results import Element, OutputResult, Problem, Worst
from parity_run.spec import Tolerance
from parity_run.tensors import Array, type_name

CASTABLE = {"float16", "float32"}
RANKINGS = frozenset({"argmax", "rbo"})


def compare_tensors(
    name: str,
    got: Array,
    reference: Array,
    tolerance: Tolerance,
    *,
    allow_nan: bool = False,
    stored: bool = False,
    allow_cast: bool = False,
    sketch: bool = False,
    advise: bool = True,
) -> OutputResult:
    """Holds one output against the trusted one, under the keys that a suite's `tolerance` has written.

    `allow_nan` accepts a NaN that both have in the same place. `stored` says that the reference is a golden
    file, whose NaNs are expected values. `allow_cast` lets float16 meet float32. `sketch` asks for the
    plot summary of an output that passes; one that fails always has it. With `advise`, the message ends
    in a tolerance that would pass, where the difference is small.
    """
    reference_type = type_name(reference.dtype)
    got_type = reference_type if got.dtype == reference.dtype else type_name(got.dtype)  # Names are slow.
    result = OutputResult(name, shape=list(reference.shape), dtype=reference_type)
    castable = got_type != reference_type and {got_type, reference_type} == CASTABLE
    if got.shape != reference.shape:
        _fail(result, "shape", f"the shape is {list(got.shape)}, expected {result.shape}")
    elif got_type != reference_type and not (castable and allow_cast):
        hint = ". To compare them, set `allow_cast: true` on the output" if castable else ""
        _fail(result, "dtype", f"the type is {got_type}, expected {reference_type}{hint}")
    elif reference.size:
        with np.errstate(all="ignore"):
            if is_float(reference):
                band, worst = _judge_floats(result, got, reference, tolerance, allow_nan, stored, advise)
            else:
                band, worst = None, _judge_exact(result, got, reference)
            if (sketch or result.problem) and reference_type != "string":
                result.sketch = draw(
                    got, reference, band, worst, detailed=bool(result.problem), nan_agrees=allow_nan or stored
                )
    return result


def _judge_exact(result: OutputResult, got: Array, reference: Array) -> int:
    """Fills in `result`, and returns the flat position of the worst element."""
    found = measure_exact(got, reference)
    result.elements, result.differing = reference.size, found.excess.count
    result.tolerance = "{preset: exact}"
    if result.dtype != "string":
        result.max_abs, result.max_rel = found.max_abs, found.max_rel
    if result.differing:
        worst = _point_at(result, got, reference, found.excess.position)
        _fail(
            result,
            "values",
            f"{result.differing:,} of {result.elements:,} elements differ; the worst is {worst}. "
            f"No tolerance applies: {result.dtype} values must be equal",
        )
    return found.excess.position


def _judge_floats(
    result: OutputResult,
    got: Array,
    reference: Array,
    written: Tolerance,
    allow_nan: bool,
    stored: bool,
    advise: bool,
) -> tuple[Band | None, int]:
    """Fills in `result`, and returns the band that applied and the flat position of the worst element."""
    scale = scale_of(reference)
    resolved = partial(resolve, got=got, reference=reference, scale=scale)
    tolerance = resolved(written)
    if tolerance.criteria:
        check_axes(result.name, tolerance.criteria, reference.shape)
    found = measure_floats(got, reference, tolerance.band, allow_nan or stored)
    result.elements = reference.size - (found.both_nan if allow_nan and not stored else 0)
    result.differing = found.non_finite + (found.excess.count if tolerance.band else 0)
    if found.set_aside < reference.size:
        result.max_abs, result.max_rel = _finite(found.max_abs), found.max_rel
    result.tolerance = str(tolerance)
    worst = found.excess.position
    if found.non_finite:
        _report_non_finite(result, got, reference, found, allow_nan or stored)
        return tolerance.band, worst

    scores = _scores(got, reference, tolerance)
    used = found.excess.used if tolerance.band else 0.0
    for key, score in scores.items():
        result.criteria[key] = score.value
        result.differing = max(result.differing, score.elements_beyond or 0)
        if score.used >= used:
            result.decided_by, used = key, score.used
    band_holds = _band_holds(found, tolerance, result.elements)
    broken = _broken(scores, tolerance, result.elements)
    if band_holds and not broken:
        if used > 1:  # Excused as outliers, so it is their allowance that is being used up.
            used = result.differing / result.elements / tolerance.outliers
        doubt = _doubt(reference, scale, tolerance)
        if doubt or tolerance.unusable:
            remarks = filter(None, [_stand_in(tolerance, reference), doubt])
            result.warning = f'output "{result.name}": {"; ".join(remarks)}'
    else:
        if band_holds:
            shown = (score.position for score in broken.values() if score.position is not None)
            worst = next(shown, worst)
        if not tolerance.band and not result.differing:
            result.differing = found.excess.count
        place = _point_at(result, got, reference, worst)
        beyond_band = None if band_holds else found
        sentences = [
            f"{_complaints(result, tolerance, beyond_band, broken)}; the worst is {place}",
            _stand_in(tolerance, reference),
            _about_the_cap(tolerance.band, reference.flat[worst]) if beyond_band else "",
        ]
        if hopeless := [key for key, score in broken.items() if score.passing is None]:
            sentences.append(f"No `{hopeless[0]}` that checks anything would pass")
        _fail(result, "values", ". ".join(filter(None, sentences)))
        if advise and not hopeless and advice.is_small(found, scale):
            advice.offer(result, advice.widened(written, tolerance, beyond_band, broken, resolved))
    result.tolerance_used = _finite(used)
    return tolerance.band, worst


def _scores(got: Array, reference: Array, tolerance: AppliedTolerance) -> dict[str, Score]:
    return {key: CRITERIA[key](got, reference, setting) for key, setting in tolerance.criteria.items()}


def _excused(count: int, elements: int, tolerance: AppliedTolerance) -> bool:
    return not count or count / elements <= tolerance.outliers


def _band_holds(found: Differences, tolerance: AppliedTolerance, elements: int) -> bool:
    return tolerance.band is None or _excused(found.excess.count, elements, tolerance)


def _broken(scores: dict[str, Score], tolerance: AppliedTolerance, elements: int) -> dict[str, Score]:
    return {
        key: score
        for key, score in scores.items()
        if not score.holds
        and (score.elements_beyond is None or not _excused(score.elements_beyond, elements, tolerance))
    }


def _stand_in(tolerance: AppliedTolerance, reference: Array) -> str:
    if not tolerance.unusable:
        return ""
    names = " and ".join(f"`{key}`" for key in tolerance.unusable)
    return (
        f"{names} cannot judge vectors of one element, as in shape {list(reference.shape)}, "
        f"so {tolerance} applies instead"
    )


def _doubt(reference: Array, scale: Scale, tolerance: AppliedTolerance) -> str:
    """Why a pass proves little, if so."""
    if not scale.peak:
        return "" if reference.any() else "all zeros would have passed, since the reference is all zeros"
    if not _zeros_would_pass(reference, scale, tolerance):
        return ""
    return (
        f"all zeros would have passed too, since {tolerance} "
        f"is wide for values no larger than {scale.peak:.3g}"
    )


def _zeros_would_pass(reference: Array, scale: Scale, tolerance: AppliedTolerance) -> bool:
    """Whether the finite values that are not masks could all be replaced by zeros."""
    band = tolerance.band
    if band and not tolerance.outliers and scale.peak > band.abs + band.rel * scale.peak:
        return False  # The usual case, settled without reading the tensor again.
    if not RANKINGS.isdisjoint(tolerance.criteria):
        return False  # Zeros are a tie, which matches a ranking only by the luck of coming first.
    if "cosine" in tolerance.criteria and tolerance.criteria["cosine"].min > 0:
        return False  # Zeros score 0.
    zeros = np.broadcast_to(np.zeros((), reference.dtype), reference.shape)
    if scale.masks_from < math.inf:
        zeros = np.where(np.abs(reference) < scale.masks_from, zeros, reference)
    if band and not _band_holds(measure_floats(zeros, reference, band, False), tolerance, reference.size):
        return False
    return not _broken(_scores(zeros, reference, tolerance), tolerance, reference.size)


def _report_non_finite(
    result: OutputResult, got: Array, reference: Array, found: Differences, nan_agrees: bool
) -> None:
    first = _point_at(result, got, reference, found.first_non_finite)
    only_shared_nans = not nan_agrees and found.non_finite == found.both_nan
    advice = (
        "Both sides have NaN there; if that is meant, set `allow_nan: true` on the output"
        if only_shared_nans
        else "No tolerance excuses that"
    )
    _fail(
        result,
        "non-finite",
        f"{found.non_finite:,} of {result.elements:,} elements are NaN or an unmatched infinity; "
        f"the first is {first}. {advice}",
    )


def _complaints(
    result: OutputResult,
    tolerance: AppliedTolerance,
    beyond_band: Differences | None,
    broken: dict[str, Score],
) -> str:
    complaints = [score.complaint for score in broken.values()]
    if beyond_band:
        count = beyond_band.excess.count
        complaints.insert(0, f"{count:,} of {result.elements:,} elements are outside {result.tolerance}")
    elif all(score.elements_beyond is None for score in broken.values()) and not tolerance.band:
        complaints.append(f"{result.differing:,} of {result.elements:,} elements differ")
    return "; ".join(complaints)


def _about_the_cap(band: Band | None, expected: Any) -> str:
    """Said where a reader could not work out the verdict from `abs` and `rel` alone."""
    if band and band.cap and band.cap.range < abs(float(expected)) < band.cap.masks_from:
        return f"An unwritten `rel` multiplies no more than the range of the values, {band.cap.range:.3g}"
    return ""


def _point_at(result: OutputResult, got: Array, reference: Array, position: int) -> str:
    """Records the worst element, and returns it in words."""
    worst = Worst(index_of(reference, position), element(got, position), element(reference, position))
    result.worst = worst

    def shown(value: Element) -> str:
        return repr(value) if result.dtype == "string" else str(value)

    return f"at {worst.index}: got {shown(worst.got)}, expected {shown(worst.reference)}"


def _fail(result: OutputResult, problem: Problem, text: str) -> None:
    result.problem, result.message = problem, f'output "{result.name}": {text}'


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
