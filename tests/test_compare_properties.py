"""The comparison against a slow, obvious version of it, with blocks so small that every seam is crossed."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from parity_run.compare import ranks, similarity, tensors
from parity_run.compare.scale import scale_of
from test_compare import compare, passes, suggested

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHAPES = array_shapes(min_dims=0, max_dims=3, max_side=5) | st.tuples(st.integers(1, 2), st.integers(5, 14))
LAYOUTS = st.sampled_from(
    [
        lambda tensor: tensor,
        lambda tensor: tensor.copy(order="F"),
        lambda tensor: tensor.astype(tensor.dtype.newbyteorder()),
        lambda tensor: np.stack([tensor, tensor], -1)[..., 0],
    ]
)


def with_any_axis(minimum):
    return minimum | st.fixed_dictionaries({"min": minimum}, optional={"axis": st.sampled_from([0, -1])})


BANDS = {
    "abs": st.sampled_from([0, 2**-14, 2**-10, 0.5, 4]),
    "rel": st.sampled_from([0, 2**-10, 0.25, 2]),
    "rule": st.sampled_from(["each", "max"]),
    "outliers": st.sampled_from([0, 0.1, 0.5]),
}
CRITERIA = {
    "ulp": st.sampled_from([0, 2, 2**24]),
    "cosine": with_any_axis(st.sampled_from([-0.47, 0.83])),
    "argmax": with_any_axis(st.sampled_from([0.5, 1])),
    "rbo": st.fixed_dictionaries(
        {"min": st.sampled_from([0.07, 0.33])}, optional={"p": st.just(0.5), "depth": st.integers(1, 8)}
    ),
}
TOLERANCES = st.fixed_dictionaries({}, optional=BANDS) | st.fixed_dictionaries({}, optional=BANDS | CRITERIA)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(tensors, "BLOCK", 4)
    monkeypatch.setattr(ranks, "BLOCK", 4)
    monkeypatch.setattr(similarity, "BLOCK", 4)


@st.composite
def float_pairs(draw):
    width = draw(st.sampled_from([16, 32, 64]))
    finite = st.floats(width=width, allow_nan=False, allow_infinity=False)
    values = st.integers(-8, 8).map(lambda n: n / 4) | st.floats(-2, 2, width=width) | finite
    if draw(st.integers(0, 3)) == 0:
        values |= st.sampled_from([math.nan, math.inf, -math.inf])
    if draw(st.integers(0, 2)) == 0:  # Values that share an offset, and masks.
        values = st.integers(-32, 32).map(lambda n: n / 16 - 110) | st.sampled_from([-110, -110.5, -10_000])
    reference = draw(arrays(f"f{width // 8}", SHAPES, elements=values, fill=st.nothing()))
    got = reference.copy()
    for position, value in draw(st.lists(st.tuples(st.integers(0, got.size - 1), values), max_size=6)):
        got.flat[position] = value
    return draw(LAYOUTS)(got), draw(LAYOUTS)(reference)


def ordinal(value, dtype):
    steps = int.from_bytes(np.array(abs(value), dtype.newbyteorder("<")).tobytes(), "little")
    return -steps if value < 0 else steps


def vectors(tensor, key, setting):
    axis = setting.get("axis") if isinstance(setting, dict) else None
    tensor = np.atleast_1d(tensor)
    if key == "cosine" and axis is None:
        return tensor.reshape(len(tensor) if tensor.ndim > 1 else 1, -1).tolist()
    tensor = np.moveaxis(tensor, -1 if axis is None else axis, -1)
    return tensor.reshape(-1, tensor.shape[-1]).tolist()


def ranked(rows):
    return [
        sorted(range(len(row)), key=lambda column: math.inf if math.isnan(row[column]) else -row[column])
        for row in rows
        if not all(map(math.isnan, row))
    ]


def masks_from(reference):
    exponents = sorted({math.frexp(value)[1] for value in reference.ravel().tolist() if math.isfinite(value)})
    gaps = (high for low, high in itertools.pairwise(exponents) if high > 13 and high - low > 5)
    return next((2 ** (high - 2) for high in gaps), math.inf)


def slow_cosine(one, other, limit):
    pairs = [(Fraction(a), Fraction(b)) for a, b in zip(one, other, strict=True) if math.isfinite(a)]
    pairs = [pair for pair in pairs if min(pair) < limit and max(pair) > -limit]
    dot, ours, theirs = (sum(pair[i] * pair[j] for pair in pairs) for i, j in [(0, 1), (0, 0), (1, 1)])
    return math.sqrt(dot**2 / ours / theirs) * (1 if dot > 0 else -1) if ours and theirs else ours == theirs


def slow_score(got, reference, key, setting):
    ours, theirs = vectors(got, key, setting), vectors(reference, key, setting)
    if key == "cosine":
        limits = math.inf, masks_from(reference)
        return float(
            min(slow_cosine(*pair, limit) for pair in zip(ours, theirs, strict=True) for limit in limits)
        )
    rows = list(zip(ranked(ours), ranked(theirs), strict=True))
    if key == "argmax":
        return sum(a[0] == b[0] for a, b in rows) / len(rows) if rows else 1
    p, depth = setting.get("p", 0.9), min(setting.get("depth", 10), len(ours[0]))
    overlaps = [
        (1 - p) * sum(p ** (d - 1) * len(set(a[:d]) & set(b[:d])) / d for d in range(1, depth + 1))
        for a, b in rows
    ]
    return min(overlaps, default=1 - p**depth)


def slow_limits(reference, written):
    """`abs`, and the function from a magnitude to what `rel` adds there."""
    if written.keys() & CRITERIA.keys() and written.keys() & {"abs", "rel"}:
        written = {"abs": 0, "rel": 0} | written
    limit = masks_from(reference)
    rest = [Fraction(value) for value in reference.ravel().tolist() if abs(value) < limit] or [0]
    absolute = Fraction(written.get("abs", min(1e-3, max(max(map(abs, rest)) / 100, 1e-6))))
    relative = Fraction(written.get("rel", min(1e-2, written.get("abs", 1) * 10)))
    spread, rounding = max(rest) - min(rest), 4 * Fraction(float(np.finfo(reference.dtype).eps))
    capped = "rel" not in written and written.get("abs", 0) < 1e-3 and 0 < spread < max(map(abs, rest))

    def added(magnitude):
        if not capped or magnitude >= limit:
            return relative * magnitude
        return min(relative * magnitude, max(relative * spread, rounding * magnitude))

    return absolute, added


def beyond(error, limit):
    assume(error == limit or abs(error - limit) > limit * Fraction(1e-12))  # Else rounding decides.
    return error > limit


def slow_verdict(got, reference, written, allow_nan, stored):
    """The problem, the elements compared and the criteria's values, one element at a time in fractions."""
    finite, elements, unmatched = [], 0, False
    for a, b in zip(got.ravel().tolist(), reference.ravel().tolist(), strict=True):
        if math.isnan(a) and math.isnan(b) and (allow_nan or stored):
            elements += stored
            continue
        elements += 1
        if math.isfinite(a) and math.isfinite(b):
            finite.append((Fraction(a), Fraction(b)))
        elif a != b:
            unmatched = True
    if unmatched:
        return "non-finite", elements, {}

    def few(flags):
        return sum(flags) / max(elements, 1) <= written.get("outliers", 0)

    holds = []
    asked = written.keys() & CRITERIA.keys()
    others = {key for key in asked if key == "ulp" or len(vectors(got, key, written[key])[0]) > 1}
    if not asked or others != asked or "abs" in written or "rel" in written:
        absolute, added = slow_limits(reference, written)
        if written.get("rule") == "max":
            holds.append(
                few(beyond(abs(a - b), absolute) for a, b in finite)
                or few(beyond(abs(a - b), added(max(abs(a), abs(b), Fraction(1e-8)))) for a, b in finite)
            )
        else:
            holds.append(few(beyond(abs(a - b), absolute + added(abs(b))) for a, b in finite))
    scores = {key: slow_score(got, reference, key, written[key]) for key in others - {"ulp"}}
    steps = [abs(ordinal(float(a), got.dtype) - ordinal(float(b), got.dtype)) for a, b in finite]
    scores["ulp"] = max(steps, default=0)
    for key in others:
        if key == "ulp":
            holds.append(few(step > written[key] for step in steps))
        else:
            holds.append(
                scores[key] >= (written[key]["min"] if isinstance(written[key], dict) else written[key])
            )
    return None if all(holds) else "values", elements, {key: scores[key] for key in others}


@settings(max_examples=400)
@given(float_pairs(), TOLERANCES, st.booleans(), st.booleans())
def test_floats_get_the_obvious_verdict_and_a_tolerance_that_passes(pair, written, allow_nan, stored):
    options = {"allow_nan": allow_nan, "stored": stored}
    with np.errstate(all="ignore"):  # test_compare_fills.py covers references with fill values
        assume(scale_of(pair[1]).masks_from >= masks_from(pair[1]))
    problem, elements, scores = slow_verdict(*pair, written, **options)
    result = compare(*pair, written, sketch=True, **options)
    assert (result.problem, result.elements) == (problem, elements)
    assert result.criteria == pytest.approx(scores, abs=1e-11)
    if problem is None:
        assert result.tolerance_used <= 1
    else:
        assert result.worst is not None
    if problem == "values":
        assert result.tolerance_used is None or result.tolerance_used > 1
        if "that checks anything" in result.message:
            assert min(value for key, value in scores.items() if key != "ulp") <= 0
        elif result.passing:
            assert passes(*pair, suggested(result), **options)


@given(st.data(), st.sampled_from(["i1", "u1", "i4", "i8", "u8", "?"]), SHAPES, TOLERANCES)
def test_integers_pass_only_when_equal(data, dtype, shape, written):
    got, reference = (data.draw(LAYOUTS)(data.draw(arrays(dtype, shape))) for _ in range(2))
    errors = [abs(a - b) for a, b in zip(got.ravel().tolist(), reference.ravel().tolist(), strict=True)]
    result = compare(got, reference, written, sketch=True)
    assert (result.differing, result.max_abs) == (sum(map(bool, errors)), float(max(errors)))
    assert (result.problem is None) == (not any(errors))
    assert result.sketch.equal == errors.count(0)
    if any(errors):
        assert float(abs(result.worst.got - result.worst.reference)) == float(max(errors))
