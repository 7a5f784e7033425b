"""ulp, cosine, argmax and rbo, on cases worked out on paper."""

import ml_dtypes
import numpy as np
import pytest

from parity_run.compare.tensors import BLOCK
from parity_run.results import Worst
from test_compare import INF, NAN, any_difference_is_small, compare, passes, suggested  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("got", "reference", "dtype", "steps"),
    [
        (1 + 3 * 2**-10, 1, "f2", 3),
        (1 + 3 * 2**-23, 1, ">f4", 3),
        (1 + 2**-52, 1 - 2**-53, "f8", 2),
        (1 + 2**-7, 1, ml_dtypes.bfloat16, 1),
        (2, 1, "f4", 2**23),
        (-0.0, 0, "f4", 0),
        (-(2**-149), 2**-149, "f4", 2),
        (-2, 2, "f8", 2**63),
        ([INF, NAN, 1], [INF, -NAN, 1], "f4", 0),
        (1 + 2j, 1 + 1j, "c8", 2**23),
        (2 + 1j, 1 + 1j, "c8", 2**23),
    ],
)
@pytest.mark.usefixtures("any_difference_is_small")
def test_ulp(got, reference, dtype, steps):
    result = compare(got, reference, {"ulp": steps}, dtype, allow_nan=True)
    assert (result.problem, result.criteria, result.tolerance_used) == (None, {"ulp": steps}, min(steps, 1))
    if steps:
        assert suggested(compare(got, reference, {"ulp": steps - 1}, dtype)) == {"ulp": steps}


def test_ulp_names_the_element_with_the_most_steps_and_takes_outliers():
    got, reference = [1024 + 3, 1 + 5 * 2**-10, 1, 1], [1024, 1, 1, 1]
    result = compare(got, reference, {"ulp": 2}, "f2")
    assert (result.differing, result.worst.index, result.tolerance_used) == (2, [1], 2.5)
    assert "2 of 4 elements are more than 2 ulp apart, by up to 5; the worst" in result.message
    assert passes(got, reference, {"ulp": 2, "outliers": 0.5}, "f2")
    assert not passes(got, reference, {"ulp": 2, "outliers": 0.49}, "f2")


def test_ulp_across_types_counts_float16_steps():
    assert passes(np.float16(0.1), np.float32(0.1), {"ulp": 0}, allow_cast=True)
    assert passes(np.float32(0.1), np.float16(0.1), {"ulp": 0}, allow_cast=True)
    assert not passes(np.float16(65504), np.float32(1e9), {"ulp": 1000}, allow_cast=True)


@pytest.mark.parametrize(
    ("got", "reference", "value"),
    [
        ([3, 4], [4, 3], 0.96),
        ([[[3], [4]]], [[[4], [3]]], 0.96),
        ([[1, 2], [3, 4]], [[2, 4], [4, 3]], 0.96),
        ([3e300, 4e300], [4e-300, 3e-300], 0.96),
        ([3, INF, 4, NAN], [4, INF, 3, NAN], 0.96),
        ([1, 0], [0, 1], 0),
        ([-2, 0], [5, 0], -1),
        ([0, 0], [0, 0], 1),
        ([0, 0], [1, 1], 0),
        ([1, 1], [0, 0], 0),
    ],
)
def test_cosine(got, reference, value):
    result = compare(got, reference, {"cosine": 0.95}, "f8", allow_nan=True)
    assert result.criteria == {"cosine": pytest.approx(value)}
    assert result.tolerance_used == pytest.approx((1 - value) / 0.05)
    assert (result.problem is None) == (value > 0.95)


def test_cosine_of_complex_numbers_and_of_equal_tensors():
    assert compare([3 + 4j, 0], [4 + 3j, 0], {"cosine": 0}).criteria["cosine"] == pytest.approx(0.96)
    assert not passes([1j, 0], [-1j, 0], {"cosine": 0})
    noise = np.random.default_rng(0).normal(size=50_000)
    assert passes(noise, noise.copy(), {"cosine": 1})


def test_a_suggested_minimum_keeps_its_nines():
    result = compare([1, 0.01], [1, 0.0], {"cosine": 1})  # 1 / sqrt(1.0001) = 0.99995000...
    assert suggested(result) == {"cosine": 0.99995}
    assert "the cosine similarity is 0.999950004, below 1; 1 of 2 elements differ" in result.message
    assert result.worst.index == [1]


@pytest.mark.parametrize(
    ("got", "reference", "share"),
    [
        ([[[1, 2], [4, 3]], [[5, 6], [0, 9]]], [[[1, 9], [3, 4]], [[0, 1], [0, 1]]], 0.75),
        ([7, 7, 0], [3, 1, 0], 1),
        ([7, 7, 0], [1, 3, 0], 0),
        ([0, 0], [0, 0], 1),
        ([NAN, 1, 2], [NAN, 2, 1], 0),
        ([[NAN, NAN], [1, 2]], [[NAN, NAN], [2, 1]], 0),
        ([NAN, NAN], [NAN, NAN], 1),
    ],
)
def test_argmax(got, reference, share):
    result = compare(got, reference, {"argmax": 0.75}, "f4", allow_nan=True)
    assert (result.criteria, result.problem is None) == ({"argmax": share}, share >= 0.75)


@pytest.mark.parametrize("tolerance", [{"argmax": 1}, {"rbo": {"min": 0.27}}])
def test_a_changed_ranking_points_at_the_value_that_moved(tolerance):
    reference = np.tile([1.0, 2, 3], (BLOCK, 1))
    got = reference.copy()
    got[0, 2] = 99
    got[-2, 0] = 4
    assert compare(got, reference, tolerance).worst == Worst([BLOCK - 2, 0], 4, 1)
    assert compare(reference, got, tolerance).worst == Worst([BLOCK - 2, 0], 1, 4)


@pytest.mark.parametrize(
    ("got", "reference", "setting", "value"),
    [
        ([3, 2, 1], [3, 2, 1], {"p": 0.5}, 0.5 * (1 + 0.5 + 0.25)),
        ([2, 3, 1], [3, 2, 1], {"p": 0.5}, 0.5 * (0 + 0.5 + 0.25)),
        ([1, 2, 3], [3, 2, 1], {"p": 0.5}, 0.5 * (0 + 0.5 / 2 + 0.25)),
        ([3, 1, 2], [3, 2, 1], {"p": 0.5, "depth": 2}, 0.5 * (1 + 0.5 / 2)),
        ([[3, 2, 1], [2, 3, 1]], [[3, 2, 1], [3, 2, 1]], {"p": 0.5}, 0.375),
        ([0, 0, 0], [3, 2, 1], {"p": 0.5, "depth": 99}, 0.875),
        ([1, 2, 3, 4], [4, 3, 2, 1], {"depth": 2}, 0),
        (range(50), range(50), {}, 0.6513215599),
        ([1, 0], [2, 0], {"depth": 1}, 0.1),
    ],
)
@pytest.mark.usefixtures("any_difference_is_small")
def test_rbo(got, reference, setting, value):
    result = compare(got, reference, {"rbo": {"min": value, **setting}}, "f4")
    assert (result.problem, result.criteria) == (None, {"rbo": value})
    failed = compare(got, reference, {"rbo": {"min": value + 1e-9, **setting}}, "f4")
    if value:
        assert passes(got, reference, suggested(failed), "f4")
    else:
        assert failed.message.endswith("No `rbo` that checks anything would pass")


def test_rbo_says_when_its_minimum_cannot_be_reached():
    result = compare([2.0, 1], [2.0, 1], {"rbo": {"min": 0.9}})
    assert "overlap is 0.19, below 0.9 (equal rankings score 0.19 at p 0.9 and depth 2)" in result.message
    assert result.tolerance_used is None


@pytest.mark.usefixtures("any_difference_is_small")
def test_all_that_is_written_must_hold():
    got, reference = [2.0, 4], [1.0, 2]
    assert passes(got, reference, {"cosine": 0.99, "argmax": 1})
    assert passes(got, reference, {"cosine": 0.99, "abs": 2})
    assert not passes(got, reference, {"cosine": 0.99, "abs": 1.99})
    assert not passes(got, reference, {"cosine": 0.99, "ulp": 5})
    assert not passes([2.0, 1], reference, {"abs": 5, "argmax": 0.5, "outliers": 1})
    both = compare([[2.0, 1], reference], [reference, reference], {"abs": 0.5, "argmax": 0.9})
    assert suggested(both) == {"abs": 1.1, "argmax": 0.5}
    assert "the argmax differs in 1 of 2 rows" in both.message
