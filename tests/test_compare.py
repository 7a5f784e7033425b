"""The rules of `compare_tensors`, on cases small enough to work out on paper."""

import dataclasses
import json
import re
import tracemalloc

import numpy as np
import pytest
import yaml

from parity_run.compare import check_alone, compare_tensors, same_bits
from parity_run.compare.tensors import BLOCK
from parity_run.results import Worst
from parity_run.spec import Argmax, Cosine, Rbo, Tolerance

pytestmark = pytest.mark.filterwarnings("error")

NAN, INF = np.nan, np.inf
WIDE = {"abs": 1e30, "rel": 1e30, "outliers": 1}


def typed(written):
    """A `tolerance` without the format's bounds, so that tests can also try what it refuses."""
    keys = dict(written)
    for key, section in (("cosine", Cosine), ("argmax", Argmax), ("rbo", Rbo)):
        if key in keys:
            keys[key] = section(**keys[key]) if isinstance(keys[key], dict) else section(keys[key])
    return Tolerance(**keys)


def compare(got, reference, tolerance=None, dtype=None, **options):
    result = compare_tensors(
        "y", np.asarray(got, dtype), np.asarray(reference, dtype), typed(tolerance or {}), **options
    )
    json.dumps(dataclasses.asdict(result), allow_nan=False)
    return result


def passes(*arguments, **options):
    return compare(*arguments, **options).problem is None


def suggested(result):
    return yaml.safe_load(re.search("`(tolerance: .*)`", result.message)[1])["tolerance"]


@pytest.fixture
def any_difference_is_small(monkeypatch):
    """For checking how a tolerance is widened, on round numbers."""
    monkeypatch.setattr("parity_run.compare.advice.is_small", lambda found, scale: True)


def test_a_pass_records_its_measurements():
    result = compare([[1.25, 4.0]], [[1.0, 4.0]], {"abs": 0.25, "rel": 0.25}, "f4")
    assert dataclasses.asdict(result) == {
        "name": "y",
        "problem": None,
        "message": "",
        "shape": [1, 2],
        "dtype": "float32",
        "elements": 2,
        "differing": 0,
        "max_abs": 0.25,
        "max_rel": 0.2,
        "worst": None,
        "tolerance": "{abs: 0.25, rel: 0.25}",
        "tolerance_used": 0.5,
        "criteria": {},
        "warning": "",
        "sketch": None,
        "passing": None,
        "advice": "",
        "decided_by": None,
    }


def test_a_failure_names_the_element_furthest_out_of_tolerance_not_the_largest_difference():
    result = compare([[1120, 0.1], [3, 7]], [[1100, 0.2], [3, 7]], dtype="f4")
    assert result.worst == Worst([0, 1], 0.1, 0.2)
    assert (result.problem, result.differing, result.max_abs) == ("values", 2, 20)
    assert result.message == (
        'output "y": 2 of 4 elements are outside {abs: 0.001, rel: 0.01}; the worst is at [0, 1]: '
        "got 0.1, expected 0.2. It would pass with `tolerance: {abs: 9.1}`"
    )


def test_under_an_exact_tolerance_the_worst_is_the_largest_difference():
    result = compare([1, 2.5, 5, 4.5], [1.0, 2, 3, 4], {"preset": "exact"})
    assert (result.worst.index, result.differing, result.tolerance_used) == ([2], 3, None)


def test_the_limit_is_included_and_relative_to_the_reference():
    assert passes(6.5, 4.0, {"abs": 0.5, "rel": 0.5})
    assert not passes(np.nextafter(6.5, 7), 4.0, {"abs": 0.5, "rel": 0.5})
    assert not passes(4.0, 2.0, {"abs": 0, "rel": 0.5})
    assert passes(2.0, 4.0, {"abs": 0, "rel": 0.5})


@pytest.mark.parametrize(
    ("reference", "applied"),
    [
        ([5, 0], "{abs: 0.001, rel: 0.01}"),
        ([-0.02, 0.001], "{abs: 0.0002, rel: 0.01}"),
        ([INF, 0.02, NAN], "{abs: 0.0002, rel: 0.01}"),
        ([1e-9, 0], "{abs: 1.0e-06, rel: 0.01}"),
    ],
)
def test_the_default_abs_follows_the_largest_finite_reference_value(reference, applied):
    assert compare(reference, reference, dtype="f4").tolerance == applied


def test_a_wrong_output_of_small_values_fails():
    assert not passes([0, 0.0], [9e-4, -5e-4])
    assert not passes([0, 0.0], [9e-4, -5e-4], {"rule": "max"})
    assert passes([9e-4, 8e-6], [9e-4, 0])
    assert not passes([9e-4, 1e-5], [9e-4, 0])


@pytest.mark.parametrize(
    ("reference", "tolerance", "warned"),
    [
        ([9e-4, 0], {"abs": 1e-3}, True),
        ([0.04, 0], {"preset": "very"}, True),
        ([1.0, 0], {"abs": 0.5, "rel": 0.5}, True),
        ([1.0, 0], {"abs": 0.5, "rel": 0.49}, False),
        ([1.0, 0], {"abs": 0.5, "rel": 0.5, "rule": "max"}, False),
        ([1.0, 0], {"outliers": 0.5}, True),
        ([1.0, 0], {"outliers": 0.4}, False),
        ([1e-7, 0], {}, True),
        ([0.0, 0], {"abs": 1}, True),
        ([0.1, 0], {"abs": 1, "cosine": 0.9}, False),
        ([[1.0], [2.0]], {"argmax": 1}, False),
    ],
)
def test_a_pass_warns_when_zeros_would_have_passed(reference, tolerance, warned):
    result = compare(reference, reference, tolerance)
    assert result.problem is None
    assert ('output "y": all zeros would have passed' in result.warning) == warned


@pytest.mark.usefixtures("any_difference_is_small")
def test_rule_max_needs_one_limit_to_hold_for_the_whole_tensor():
    limits = {"abs": 0.5, "rel": 0.25}
    by_max = limits | {"rule": "max"}
    assert passes([0.5, 100], [0.0, 100], by_max)
    assert passes([0.0, 100], [0.0, 75], by_max)
    assert passes([0.5, 90], [0.0, 75], limits)
    result = compare([0.5, 90], [0.0, 75], by_max)
    assert (result.problem, result.differing) == ("values", 1)
    assert result.tolerance == "{abs: 0.5, rel: 0.25, rule: max}"
    assert suggested(result) == by_max | {"abs": 16}
    assert compare(1e-9, 0.0, by_max).max_rel == pytest.approx(0.1)


def test_outliers_excuse_a_share_of_the_elements():
    reference = np.ones(100)
    got = np.where(np.arange(100) < 29, 9.0, 1.0)
    assert passes(got, reference, {"outliers": 0.29})
    assert not passes(got, reference, {"outliers": 0.289})
    result = compare(got, reference, {"outliers": 0.58})
    assert (result.differing, result.tolerance_used) == (29, 0.5)
    assert result.tolerance == "{abs: 0.001, rel: 0.01, outliers: 0.58}"
    assert not passes([NAN, NAN, 9, 1], [NAN, NAN, 1, 1], {"outliers": 0.25}, allow_nan=True)


@pytest.mark.parametrize(
    ("written", "dtype", "applied"),
    [
        ({"preset": "exact"}, "f2", "{abs: 0, rel: 0}"),
        ({"preset": "close"}, "f4", "{abs: 1.0e-07, rel: 1.0e-07}"),
        ({"preset": "close"}, "f2", "{abs: 0.001, rel: 0.001}"),
        ({"preset": "approximate"}, "f8", "{abs: 0.0001, rel: 0.0005}"),
        ({"preset": "approximate"}, "f2", "{abs: 0.001, rel: 0.005}"),
        ({"preset": "very"}, "f4", "{abs: 0.05, rel: 0.01}"),
        ({"preset": "super"}, "f4", "{abs: 0.1, rel: 0.05, outliers: 0.0001}"),
        ({"preset": "ultra"}, "f4", "{abs: 0.2, rel: 0.1, outliers: 0.0005}"),
        ({"preset": "ultra", "abs": 2, "outliers": 0}, "f4", "{abs: 2, rel: 0.1}"),
        ({"preset": "very", "rel": 0, "ulp": 3}, "f4", "{abs: 0.05, rel: 0, ulp: 3}"),
        ({"cosine": 0.9}, "f4", "{cosine: 0.9}"),
        ({"cosine": 0.9, "abs": 0.5}, "f4", "{abs: 0.5, rel: 0, cosine: 0.9}"),
        ({"rbo": {"min": 0.05}, "rel": 0.5}, "f4", "{abs: 0, rel: 0.5, rbo: {min: 0.05}}"),
    ],
)
@pytest.mark.usefixtures("any_difference_is_small")
def test_what_a_written_tolerance_comes_to(written, dtype, applied):
    assert compare([1, 1], [1, 1], written, dtype).tolerance == applied


@pytest.mark.parametrize(
    "tolerance", [{}, WIDE, {"cosine": -1}, {"argmax": 0}, {"ulp": 2**64, "outliers": 1}]
)
@pytest.mark.parametrize(
    ("got", "reference"), [(NAN, 1), (1, NAN), (INF, 1), (1, INF), (INF, -INF), (NAN, INF), (INF, NAN)]
)
def test_nothing_excuses_a_nan_or_infinity_on_one_side(got, reference, tolerance):
    result = compare([5, got, NAN], [7.0, reference, NAN], tolerance, allow_nan=True, stored=True)
    assert (result.problem, result.worst.index, result.max_abs) == ("non-finite", [1], 2)
    assert "1 of 3 elements" in result.message
    assert "No tolerance" in result.message


def test_nan_on_both_sides():
    both = [NAN, 1, -INF]
    refused = compare(both, both)
    assert (refused.problem, refused.differing, refused.elements) == ("non-finite", 1, 3)
    assert refused.worst == Worst([0], "nan", "nan")
    assert "allow_nan: true" in refused.message
    assert "allow_nan" not in compare([NAN, NAN], [NAN, 1]).message
    allowed, stored = compare(both, both, allow_nan=True), compare(both, both, stored=True)
    assert (allowed.problem, allowed.elements, stored.problem, stored.elements) == (None, 2, None, 3)
    nothing = compare([NAN], [NAN], allow_nan=True)
    assert (nothing.problem, nothing.elements, nothing.max_abs) == (None, 0, None)


def test_shapes_and_types_must_match():
    reshaped = compare([[1.0, 1]], [1.0, 1], WIDE)
    assert (reshaped.problem, reshaped.message) == ("shape", 'output "y": the shape is [1, 2], expected [2]')
    assert compare([1.0], 1.0).problem == "shape"
    assert compare(np.zeros((0, 2)), np.zeros((0, 3))).problem == "shape"
    for got, reference in [("f4", "f8"), ("i4", "i8"), ("u1", "?"), ("f4", "i4"), ("f2", "f8"), ("U1", "i8")]:
        result = compare(np.ones(1, got), np.ones(1, reference), WIDE, allow_cast=True)
        assert result.problem == "dtype"
        assert result.message.endswith(f", expected {np.dtype(reference)}")
    assert compare(np.ones(0, "f4"), np.ones(0, "f8")).problem == "dtype"


def test_allow_cast_lets_float16_meet_float32():
    half, single = np.float16([0.1]), np.float32([0.1])
    assert "allow_cast: true" in compare(half, single).message
    assert passes(half, single, {"preset": "close"}, allow_cast=True)
    assert not passes(single, half, {"preset": "close"}, allow_cast=True)
    assert passes(single, half, allow_cast=True)


@pytest.mark.parametrize("dtype", ["f4", "i8", "O"])
def test_empty_tensors_agree_but_compare_nothing(dtype):
    result = compare(np.zeros((2, 0)), np.zeros((2, 0)), {"cosine": 1}, dtype, sketch=True)
    assert (result.problem, result.elements, result.sketch) == (None, 0, None)


@pytest.mark.parametrize(
    ("got", "reference", "dtype", "difference"),
    [
        (2**53 + 1, 2**53, "i8", 1),
        (2**64 - 2, 2**64 - 1, "u8", 1),
        (-(2**63), 2**63 - 1, "i8", 2.0**64),
        (-128, 127, "i1", 255),
        (0, 255, "u1", 255),
        (True, False, "?", 1),
    ],
)
def test_integers_are_exact_whatever_the_tolerance(got, reference, dtype, difference):
    result = compare([0, got], [0, reference], WIDE, dtype)
    assert (result.problem, result.differing, result.elements, result.max_abs) == ("values", 1, 2, difference)
    assert result.worst == Worst([1], got, reference)
    assert type(result.worst.got) is type(got)
    assert result.max_rel == pytest.approx(difference / max(abs(got), abs(reference)), rel=1e-12, abs=0)
    assert "No tolerance applies" in result.message
    assert compare([got], [got], {}, dtype).problem is None


def test_strings_are_exact_however_they_are_held():
    held = [np.array(["a", "é"]), np.array(["a", "é"], object), np.array([b"a", "é".encode()])]
    assert all(passes(one, other) and same_bits(one, other) for one in held for other in held)
    result = compare(np.array([b"a", b"\xff"]), held[1], WIDE)
    assert (result.dtype, result.differing, result.max_abs, result.sketch) == ("string", 1, None, None)
    assert result.worst == Worst([1], "\\xff", "é")
    assert "got 'a ', expected 'a'" in compare("a ", "a").message


def test_complex_numbers_are_compared_by_modulus():
    assert passes([1000 + 1j], [1000 + 0j])
    result = compare([4 + 5j], [1 + 1j], dtype="c8")
    assert (result.max_abs, result.worst.got) == (5, "(4+5j)")
    assert not passes([1j], [-1j])
    assert compare([complex(1, NAN)], [1 + 0j]).problem == "non-finite"
    assert not passes([1.5e308 + 1e308j], [1.5e308 + 1.5e308j])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_largest_floats_do_not_overflow(dtype):
    top = float(np.finfo(dtype).max)
    result = compare([top], [-top], {}, dtype)
    assert (result.problem, result.max_rel) == ("values", 2)
    assert result.max_abs == (None if dtype == "f8" else 2 * top)
    assert result.passing is None
    assert not passes([top], [-top], {"abs": top, "rel": 0.9}, dtype)
    assert passes([top], [-top], {"abs": top, "rel": 1}, dtype)
    assert not passes([top], [-top], {"abs": top, "rel": 1, "rule": "max"}, dtype)


def test_the_sketch_of_a_matrix():
    result = compare([[1, 2.5, 3], [4, NAN, 26]], [[1, 2.0, 3], [4.25, 5, 6]], {"abs": 0.123456})
    assert dataclasses.asdict(result.sketch) == {
        "points": [(1, 1), (2, 2.5), (3, 3), (4.25, 4), (6, 26)],
        "band": (0.1235, 0.01),
        "histogram": [(-1, 2), (1, 1)],
        "equal": 2,
        "error_map": [[0, 0.5, 0], [0.25, 0, 20]],
        "map_extent": (2, 3),
        "differences": [0, 0.5, 0, -0.25, 20],
        "outside": [1, 3, 4],
        "allowed": [(1, 0.133456), (6, 0.183456)],
        "non_finite": 1,
        "non_finite_points": [(5, "nan")],
        "non_finite_blocks": [(1, 1)],
    }


@pytest.mark.parametrize("shape", [(50_001,), (1, 300, 1, 170), (3, 2, 20_001), (4, 99, 101)])
def test_the_sketch_of_a_large_tensor_is_small_and_shows_where_the_errors_are(shape):
    random = np.random.default_rng(0)
    reference = random.uniform(1, 2, shape)
    got = reference + random.uniform(0, 1e-3, shape)
    assert len(compare(got, reference, sketch=True).sketch.points) == 24
    got.flat[-77] = 50
    sketch = compare(got, reference).sketch
    assert len(json.dumps(dataclasses.asdict(sketch))) < 15_000
    assert max(point[1] for point in sketch.points) == 50
    assert sum(count for _, count in sketch.histogram) == got.size
    height, width = sketch.map_extent
    assert (height, width) == ((1, shape[0]) if len(shape) == 1 else got.squeeze().shape[-2:])
    expected = np.zeros_like(sketch.error_map)
    _, rows, columns = np.indices((got.size // height // width, height, width)).reshape(3, -1)
    cells = rows * expected.shape[0] // height, columns * expected.shape[1] // width
    np.maximum.at(expected, cells, np.abs(got - reference).ravel())
    np.testing.assert_allclose(sketch.error_map, expected, rtol=1e-3)


@pytest.mark.parametrize("shape", [(2_000_000,), (1000, 2000), (500_000, 4)])
def test_comparing_needs_little_memory_beyond_the_tensors(shape):
    reference = np.random.default_rng(0).random(shape[::-1], "f4").T[::-1]
    got = -reference
    everything = {"abs": 0, "ulp": 1, "cosine": 1, "argmax": 1, "rbo": {"min": 0.3}}
    compare([1.0], [2.0], everything)  # numpy imports some of its parts on first use.
    tracemalloc.start()
    try:
        result = compare_tensors("y", got, reference, typed(everything))
        most = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.problem == "values"
    assert most < reference.nbytes / 3


def test_check_alone():
    assert check_alone("y", np.float32(1)[...]) is None
    assert check_alone("y", np.array(["nan"])) is None
    assert check_alone("y", np.zeros((2, 0), int)) == 'output "y": it is empty, with shape [2, 0]'
    got = np.zeros((4, BLOCK), "f2")
    got[2, 5] = got[3, 1] = NAN
    assert check_alone("y", got) == (
        'output "y": 2 of 65,536 elements are NaN or infinite; the first is at [2, 5]: nan'
    )
    assert check_alone("y", got, allow_nan=True) is None
    got[3, 0] = -INF
    assert check_alone("y", got, allow_nan=True).endswith("are infinite; the first is at [3, 0]: -inf")


def test_same_bits():
    a = np.float32([[1, NAN], [0, 2]])
    assert same_bits(a, np.asfortranarray(a).astype(">f4"))
    assert not same_bits(a, np.float32([[1, NAN], [-0.0, 2]]))
    assert not same_bits(a, a.ravel())
    assert not same_bits(a, a.view("i4"))
    assert not same_bits(a, a.astype("f8"))
    assert not same_bits(np.array(["a"], object), np.array(["b"], object))
    assert not same_bits(np.zeros(BLOCK + 1), np.append(np.zeros(BLOCK), 1))
