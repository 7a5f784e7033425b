"""Wrong outputs that a criterion could overlook, each beside a right one, through the public API."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run import ParityError, UsageError, assert_parity, compare_arrays
from test_compare import any_difference_is_small, suggested  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

MASKS = [-1e4, -65504, -1e9, np.finfo("f4").min, 1e9, -np.inf]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype("f4")


def masked(values, mask):
    values = values.copy()
    values[..., -1] = mask
    return values


def fails_until_advised(got, reference, **tolerance):
    result = compare_arrays(got, reference, **tolerance)
    assert result.problem == "values"
    if result.passing:  # only a small difference gets advice
        assert compare_arrays(got, reference, **suggested(result))
    return result


def two_models(folder, got, reference):
    """The arguments of `assert_parity` for a model that returns `reference`, and on tract `got`."""
    shape = list(reference.shape)
    graph = f"(float{shape} x) => (float{shape} y) {{ y = Add(x, b) }}"
    return {
        "model": build(folder / "right.onnx", graph, b=reference),
        "inputs": [{"fill": 0}],
        "engines": {"tract": {"path": build(folder / "other.onnx", graph, b=got)}},
        "diagnose": 0,
    }


@pytest.mark.parametrize(
    ("written", "applied"),
    [
        ({"abs": 0}, "{abs: 0, rel: 0}"),
        ({"abs": 1e-5}, "{abs: 1.0e-05, rel: 0.0001}"),
        ({"abs": 3e-4, "rule": "max"}, "{abs: 0.0003, rel: 0.003, rule: max}"),
        ({"abs": 0.1}, "{abs: 0.1, rel: 0.01}"),
        ({"abs": 0, "rel": 0.02}, "{abs: 0, rel: 0.02}"),
        ({"abs": 0, "preset": "very"}, "{abs: 0, rel: 0.01}"),
        ({"rel": 0}, "{abs: 0.001, rel: 0}"),
    ],
)
def test_a_tighter_abs_tightens_an_unwritten_rel(written, applied):
    assert compare_arrays(noise(9), noise(9), **written).tolerance == applied


def test_abs_0_fails_an_error_of_under_one_percent(tmp_path):
    models = two_models(tmp_path, noise(9) * 1.009, noise(9))
    with pytest.raises(ParityError, match=r"outside \{abs: 0, rel: 0\}"):
        assert_parity(**models, tolerance={"abs": 0})
    assert_parity(**models, tolerance={"abs": 0}, outputs={"y": {"tolerance": {"rel": 0.01}}})


def test_advice_keeps_the_rel_that_its_abs_would_tighten():
    result = fails_until_advised([0.01009, 0.0002], [0.01, 0.0])
    assert suggested(result) == {"abs": 0.00021, "rel": 0.01}


def test_cosine_holds_for_each_item_of_a_batch():
    reference = noise(200, 64)
    got = reference * 3
    assert compare_arrays(got, reference, cosine=0.99)
    got[17] = -reference[17]
    result = compare_arrays(got, reference, cosine=0.97)
    assert (result.criteria, result.worst.index[0]) == ({"cosine": -1}, 17)
    assert "1 of 200 vectors is below 0.97" in result.message


@pytest.mark.parametrize("axis", [1, -2])
@pytest.mark.usefixtures("any_difference_is_small")
def test_cosine_along_an_axis(axis):
    reference = noise(2, 8, 500)
    got = reference.copy()
    got[1, 5, 77] += 2
    assert compare_arrays(got, reference, cosine=0.99)
    result = fails_until_advised(got, reference, cosine={"min": 0.99, "axis": axis})
    assert (result.worst.index, suggested(result)["cosine"]["axis"]) == ([1, 5, 77], axis)


@pytest.mark.parametrize("mask", MASKS)
def test_cosine_leaves_out_shared_masks(mask):
    reference = masked(noise(3, 50), mask)
    assert compare_arrays(masked(reference + noise(3, 50, seed=1) / 100, mask), reference, cosine=0.99)
    assert not compare_arrays(masked(noise(3, 50, seed=1), mask), reference, cosine=0.99)
    assert not compare_arrays(noise(3, 50), reference, cosine=0.99)


def test_very_large_values_that_differ_still_count():
    assert not compare_arrays([9e4, 2e4, 1, 2], [2e4, 9e4, 1, 2], cosine=0.99)
    assert not compare_arrays([2.1e4, 1, 2], [2e4, 1, 2])
    assert compare_arrays([2.01e4, 1, 2], [2e4, 1, 2])


@pytest.mark.parametrize(
    ("shape", "tolerance"),
    [
        ((200, 1), {"argmax": 1}),
        ((200, 1), {"cosine": 0.99}),
        ((200, 1), {"rbo": {"min": 0.05}}),
        ((1,), {"cosine": 0.99, "argmax": 1}),
        ((), {"cosine": {"min": 0.99, "axis": 1}}),
        ((1, 1, 4, 4), {"argmax": {"min": 1, "axis": 1}}),
    ],
)
def test_vectors_of_one_element_get_the_default_tolerance(shape, tolerance):
    reference = np.full(shape, 0.99)
    for wrong in (-reference, reference / 99, reference + 0.02):
        assert "vectors of one element" in fails_until_advised(wrong, reference, **tolerance).message
    right = compare_arrays(reference + 0.005, reference, **tolerance)
    assert right
    assert right.warning.endswith("so {abs: 0.001, rel: 0.01} applies instead")


def test_argmax_over_the_channels_of_a_map(tmp_path):
    # The largest value of each line of pixels stays in place, and every pixel changes class.
    reference = np.float32(np.arange(3)[:, None, None] + 10 * np.arange(5) + np.zeros((1, 3, 4, 5)))
    models = two_models(tmp_path, reference[:, ::-1].copy(), reference)
    with pytest.raises(ParityError, match=r"which axis of \[1, 3, 4, 5\].*`argmax: \{min: 1, axis: 1\}`"):
        assert_parity(**models, tolerance={"argmax": 1})
    with pytest.raises(ParityError, match="differs in 20 of 20 rows"):
        assert_parity(**models, tolerance={"argmax": {"min": 1, "axis": 1}})
    with pytest.raises(ParityError, match=r"`cosine` names axis 4, and the shape is \[1, 3, 4, 5\]"):
        assert_parity(**models, tolerance={"cosine": {"min": 0.5, "axis": 4}})
    assert_parity(**models, tolerance={"argmax": {"min": 1, "axis": -1}})
    got = reference.copy()
    got[0, 1, 2, 3] += 5
    assert fails_until_advised(got, reference, argmax={"min": 1, "axis": 1}).worst.index == [0, 1, 2, 3]
    with pytest.raises(UsageError, match="which axis"):
        compare_arrays(got, reference, argmax=1)
    assert compare_arrays(noise(2, 1, 1, 9), noise(2, 1, 1, 9), argmax=1)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("tolerance", [{}, {"rel": 0.01}, {"outliers": 0.1}])
def test_small_values_cannot_be_zeroed_beside_a_mask(mask, tolerance):
    reference = masked(2e-4 + noise(50) * 1e-4, mask)
    fails_until_advised(masked(np.zeros(50, "f4"), mask), reference, **tolerance)
    assert compare_arrays(reference + np.float32(1e-6), reference, **tolerance)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("tolerance", [{}, {"rule": "max"}, {"abs": 9e-4}])
@pytest.mark.parametrize("mask", [-110, -1e4])
def test_logits_that_share_an_offset_cannot_be_shuffled(dtype, tolerance, mask):
    reference = masked(noise(4, 50) / 2 - 110, mask).astype(dtype)
    shuffled = reference[::-1]
    assert "the range of the values" in fails_until_advised(shuffled, reference, **tolerance).message
    assert compare_arrays(np.nextafter(reference, 0), reference, **tolerance)
    assert compare_arrays(shuffled, reference, rel=0.01)


def test_the_cap_leaves_room_for_rounding_and_for_constants():
    reference = np.float32([1e7, 1e7 + 1])
    assert compare_arrays(reference + 4, reference)
    assert not compare_arrays(reference + 6, reference)
    assert compare_arrays([100.5, 100.5], [100.0, 100.0])
    logits = noise(50) / 2 - 110
    assert compare_arrays(logits.astype("f2"), logits, allow_cast=True)


def test_unordered_rows_are_paired_under_the_cap(tmp_path):
    reference = masked(noise(30, 3) / 2 - 110, -1e9)
    rule = {"y": {"unordered": True}}
    assert_parity(**two_models(tmp_path, reference[::-1] + 0.005, reference), outputs=rule)
    with pytest.raises(ParityError):
        assert_parity(**two_models(tmp_path, reference[::-1] + 0.3, reference), outputs=rule)


def test_an_argmax_gate_is_not_doubted_when_the_first_class_wins():
    assert not compare_arrays([[0.9, 0.1]], [[0.8, 0.2]], argmax=1).warning


@pytest.mark.parametrize("tolerance", [{}, {"argmax": 1}, {"cosine": 0.9}, {"preset": "exact"}])
def test_an_output_of_zeros_is_doubted(tmp_path, tolerance):
    zeros = np.zeros((1, 4), "f4")
    with pytest.warns(UserWarning, match="the reference is all zeros"):
        assert_parity(**two_models(tmp_path, zeros, zeros), tolerance=tolerance)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert_parity(**two_models(tmp_path, noise(1, 4), noise(1, 4)), tolerance=tolerance)


def test_a_mask_does_not_hide_that_zeros_would_pass():
    reference = masked(noise(9) * 2e-4, -1e9)
    assert "all zeros" in compare_arrays(reference, reference, abs=1e-3).warning
    assert not compare_arrays([0, -1e9], [0, -1e9]).warning


@given(
    st.integers(0, 1000),
    st.sampled_from([0, 1, -110]),
    st.sampled_from([1e-4, 1, 30]),
    st.sampled_from([1e-4, 3e-3, 0.02, 0.3]),
    st.sampled_from(MASKS),
    st.sampled_from([{}, {"abs": 1e-4}, {"rel": 1e-3}, {"cosine": 0.999}]),
)
def test_a_shared_mask_changes_no_verdict(seed, offset, size, error, mask, tolerance):
    reference = offset + size * noise(12, seed=seed)
    got = reference + size * error * noise(12, seed=seed + 1)
    with_mask = [np.append(side, np.float32(mask)) for side in (got, reference)]
    assert bool(compare_arrays(*with_mask, **tolerance)) == bool(compare_arrays(got, reference, **tolerance))


@given(st.integers(0, 1000), st.sampled_from([0, 1, -110]), st.floats(1e-6, 1), st.floats(0, 2e-3))
def test_a_tighter_abs_never_passes_more(seed, offset, error, limit):
    reference = offset + noise(12, seed=seed)
    got = reference + error * noise(12, seed=seed + 1)
    if compare_arrays(got, reference, abs=limit / 2):
        assert compare_arrays(got, reference, abs=limit)
        assert limit >= 2e-3 or compare_arrays(got, reference)


@pytest.mark.parametrize(
    ("after", "tolerance"),
    [
        ("y = Unsqueeze(b, zero)", "{abs: 1.0e-5, cosine: {min: 0.99, axis: 4}}"),
        ("c = Mul(b, small) d = Add(c, offset) y = Unsqueeze(d, zero)", "{}"),
    ],
)
def test_diagnosis_finds_the_node_under_these_criteria(tmp_path, cli, after, tolerance):
    # tract runs this RNN forwards.
    graph = f"""(float[5,1,4] x) => (float[1,5,1,1,4] y) {{
        a = Sin(x) b = RNN<hidden_size=4, direction="reverse">(a, W, R) {after}
    }}"""
    build(tmp_path / "m.onnx", graph, W=noise(1, 4, 4), R=noise(1, 4, 4), zero=[0], small=0.3, offset=-110.0)
    (tmp_path / "suite.yaml").write_text(f"models: [{{path: m.onnx, tolerance: {tolerance}}}]")
    assert cli("suite.yaml", "--json", "results.json").returncode == 1
    diagnosis = json.loads((tmp_path / "results.json").read_text())["cases"][-2]["diagnosis"]
    assert (diagnosis["blame"], diagnosis["nodes"]) == ("tract", ["RNN#1"])
