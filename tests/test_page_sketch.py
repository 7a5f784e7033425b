"""The numbers that plots are drawn from, against the tensors that they come from."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parity_run import compare_arrays

SHAPES = st.sampled_from([(1,), (7,), (3, 50), (2, 1, 90, 101), (40_000,)])


@given(st.integers(0, 999), SHAPES, st.sampled_from(["f2", "f4", "f8"]), st.sampled_from(["each", "max"]))
def test_a_failure_always_shows_its_worst_and_only_true_points(seed, shape, dtype, rule):
    random = np.random.default_rng(seed)
    reference = (random.normal(size=shape) * 10.0 ** random.integers(-2, 3, shape)).astype(dtype)
    got = (reference * (1 + random.normal(size=shape) * 10.0 ** random.integers(-6, -1))).astype(dtype)
    got.flat[random.integers(got.size)] += 9
    limits = {"abs": 10.0 ** random.integers(-4, 0), "rel": 10.0 ** random.integers(-5, -2), "rule": rule}
    result = compare_arrays(got, reference, **limits)
    sketch, true = result.sketch, np.float64(got) - reference
    trusted, ours = np.array(sketch.points).T
    np.testing.assert_allclose(ours - trusted, sketch.differences, rtol=1e-3, atol=1e-5)
    assert max(map(abs, sketch.differences)) == pytest.approx(np.abs(true).max(), rel=1e-3)
    worst = tuple(result.worst.index)
    assert any(
        sketch.points[n] == pytest.approx((float(reference[worst]), float(got[worst])), rel=1e-8)
        for n in sketch.outside
    )
    assert min(result.differing, 40) <= len(sketch.outside) <= result.differing
    if sketch.allowed:
        shares = np.abs(sketch.differences) / np.interp(trusted, *np.array(sketch.allowed).T)
        assert shares[sketch.outside].min() > 0.999
        assert np.delete(shares, sketch.outside).max(initial=0) < 1.001
    assert sketch.equal == np.count_nonzero(true == 0)


@given(st.integers(0, 999), st.sampled_from([0.5, 3, -1000, 1e6]), st.booleans())
def test_the_drawn_band_is_the_default_tolerance_also_under_an_offset_and_a_mask(seed, offset, masked):
    random = np.random.default_rng(seed)
    reference = np.float32(offset + random.uniform(-1, 1, 150))
    reference[:9] = -1e9 if masked else reference[:9]
    got = np.float32(reference + random.normal(size=150) * 10.0 ** random.uniform(-4, 1, 150))
    result = compare_arrays(got, reference)
    shares = np.abs(np.float64(got) - reference) / np.interp(reference, *np.array(result.sketch.allowed).T)
    assert np.flatnonzero(shares > 1).tolist() == result.sketch.outside
    assert len(result.sketch.outside) == result.differing
    assert shares.max() == pytest.approx(result.tolerance_used, rel=1e-4)


@given(st.integers(0, 999), SHAPES, st.booleans())
def test_every_element_is_counted_once(seed, shape, allow_nan):
    random = np.random.default_rng(seed)
    got, reference = random.choice([0, 1, np.nan, np.inf, -np.inf], (2, *shape))
    got.flat[0], reference.flat[0] = np.nan, 1
    sketch = compare_arrays(got, reference, allow_nan=allow_nan).sketch
    same = (got == reference) | (np.isnan(got) & np.isnan(reference) & allow_nan)
    finite = np.isfinite(got) & np.isfinite(reference)
    assert (sketch.equal, sketch.non_finite) == (same.sum(), (~same & ~finite).sum())
    assert sum(count for _, count in sketch.histogram) == (~same & finite).sum()
    assert (sketch.non_finite_points[0], sketch.non_finite_blocks[0]) == ((1, "nan"), (0, 0))
    json.dumps(asdict(sketch), allow_nan=False)


@pytest.mark.parametrize("dtype", ["u1", "u8", "i8", "f2"])
def test_a_difference_has_its_sign_in_any_type(dtype):
    sketch = compare_arrays(np.array([1, 5, 3], dtype), np.array([2, 3, 3], dtype)).sketch
    assert (sketch.differences, sketch.outside) == ([-1, 2, 0], [0, 1])
