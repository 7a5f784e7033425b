"""Comparisons at a limit, across blocks, and where only one pairing of rows is right."""

import numpy as np
import pytest

from parity_run.compare import align_rows
from parity_run.compare.tensors import BLOCK
from test_compare import INF, NAN, any_difference_is_small, compare, passes, suggested, typed  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error")

RANKINGS = [{"argmax": 1}, {"rbo": {"min": 0.1, "depth": 1}}]


@pytest.mark.parametrize("tolerance", RANKINGS)
@pytest.mark.parametrize("shape", [(1, BLOCK + 9), (2, 3, BLOCK + 9), (2, 3, 4), (2, BLOCK, 2)])
def test_a_ranking_reads_every_row_to_its_end(tolerance, shape):
    reference = np.zeros(shape)
    got = reference.copy()
    got.flat[-1] = 1
    assert compare(got, reference, tolerance).worst.index == [size - 1 for size in shape]


@pytest.mark.parametrize("tolerance", RANKINGS)
def test_real_values_rank_with_their_sign_and_complex_ones_by_modulus(tolerance):
    assert not passes([-9.0, 1, 2], [-9.0, 2, 1], tolerance)
    assert passes([-9.0, 1, 2], [-1.0, 1, 2], tolerance)
    assert not passes([1, 2j], [1, 0.5j], tolerance)


def test_a_changed_ranking_is_shown_in_the_first_row_and_at_the_first_rank_that_differ():
    assert compare([[9.0, 2], [9, 2]], [[1.0, 2], [1, 2]], {"argmax": 1}).worst.index == [0, 0]
    assert compare([9.0, 1, 5], [9.0, 2, 1], {"rbo": {"min": 0.27}}).worst.index == [2]


@pytest.mark.usefixtures("any_difference_is_small")
def test_a_small_difference_in_a_late_block_is_found_and_measured():
    reference = np.ones(3 * BLOCK)
    got = reference.copy()
    got[-2] += 0.25
    for tolerance in ({"preset": "exact"}, {"abs": 0.125, "rel": 0}):
        result = compare(got, reference, tolerance)
        assert (result.differing, result.worst.index) == (1, [3 * BLOCK - 2])
        assert suggested(result)["abs"] == 0.26


def test_finite_values_are_judged_as_usual_beside_an_infinity():
    result = compare([INF, 1.5], [INF, 1], {"abs": 0.25, "rel": 0})
    assert (result.problem, result.max_abs, result.tolerance_used) == ("values", 0.5, 2)


def test_ulp_counts_through_zero_and_below_it():
    assert compare([-1.0], [3.0], {"ulp": 1}, "f2").criteria == {"ulp": (15 + 16.5) * 2**10}
    assert compare([-1.0], [-2.0], {"ulp": 1}, "f2").criteria == {"ulp": 2**10}


def test_what_differs_is_counted_under_a_criterion_too():
    got, reference = [1.0, 2.5, 3], [1.0, 2, 3]
    assert compare(got, reference, {"cosine": 0.9}).differing == 0
    assert compare(got, reference, {"cosine": 1}).differing == 1
    assert compare(got, reference, {"cosine": 1, "abs": 1}).differing == 0
    assert compare([1 + 2**-23, 2], [1, 1], {"ulp": 1}, "f4").differing == 1


def test_a_pass_never_uses_more_than_all_of_its_tolerance():
    assert compare([1.5, 0], [0.0, 0], {"abs": 1, "outliers": 0.5}).tolerance_used == 1
    assert compare([1.0], [1.0], {"ulp": 0}).tolerance_used == 0
    assert compare([0, 1.25], [0.0, 1], {"abs": 0, "rel": 0.5}).tolerance_used == 0.5


def test_a_relative_limit_that_accepts_zeros_is_warned_of():
    assert "all zeros" in compare([8.0], [8.0], {"abs": 0, "rel": 1}).warning


TINY = 2.0**-1074


@pytest.mark.parametrize(
    ("tolerance", "got", "reference"),
    [
        ({"abs": 0, "rel": 0.25}, [75.0, 1250], [100.0, 1000]),
        ({"abs": 0, "rel": 0.25, "rule": "max"}, [75.0, 1200], [100.0, 900]),
        ({"abs": 0, "rel": 1, "rule": "max"}, [-1.0, 200], [-90.0, 1]),
        ({"abs": 2, "rel": 0, "rule": "max"}, [8.0, 15], [10.0, 13]),
        ({"ulp": 2}, [8 * TINY, 15 * TINY], [10 * TINY, 13 * TINY]),
        ({"ulp": 1}, np.float16([1, 2]), np.float32([1.0002, 2.0004])),
        ({"ulp": 1}, np.float32([1.0002, 2.0004]), np.float16([1, 2])),
        ({"abs": 1, "rel": 0.1}, [NAN, 5], [NAN, 5]),
        ({"abs": 1, "rel": 0.1}, [INF, 5], [INF, 5]),
        ({"abs": 1, "rel": 0.1}, [-INF, INF], [-INF, INF]),
        ({}, [0, 1], [0, 1]),
    ],
)
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_rows_that_just_agree_are_paired_though_others_are_nearer(tolerance, got, reference, order):
    """The second output agrees under any pairing, and is nearest under the wrong one."""
    decoy = np.repeat([[0.0], [1.0]], 8, axis=1)
    ours = [np.array(got)[order], decoy[::-1][order]]
    paired, _ = align_rows(ours, [np.array(reference), decoy], 0, [typed(tolerance), typed({"abs": 9})])
    np.testing.assert_array_equal(paired, got)


def test_rows_of_text_pair_with_rows_of_bytes():
    got, reference = np.array([b"b", b"a"], object), np.array(["a", "b"], object)
    assert align_rows([got], [reference], 0, [typed({})])[0].tolist() == [b"a", b"b"]


def test_an_axis_of_minus_one_is_the_last():
    assert align_rows([np.array([[2, 1]])], [np.array([[1, 2]])], -1, [typed({})])[0].tolist() == [[1, 2]]
