"""A fill value such as -100 must not widen the tolerance of the data, and data must not count as a fill."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run import compare_arrays
from parity_run.compare import tensors

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SEEDS = st.integers(0, 1000)
FILLS = [[-50], [-100], [-999], [-1000], [-5000], [-100, -200], [-100, -1000], [-100, -1e9], [-1000, -np.inf]]
POSITIVE_FILLS = [[100], [1000], [100, -100]]


def create_noise(size, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, size).astype("f4")


def insert_fills(data, fills, count, is_additive=False):
    """Return `data` and `count` copies of each of `fills`, in an order that depends only on the size."""
    masked = np.repeat(np.float32(fills), count)
    if is_additive:
        masked += create_noise(masked.size) * np.float32(np.ptp(data) / 2)
    return np.random.default_rng(0).permutation(np.concatenate([data, masked]))


@pytest.mark.parametrize("fill", [-100, -1000])
def test_sign_flip_beside_a_mask_fails(tmp_path, run, fill):
    graph = "(float[1,8] x) => (float[1,8] y) { scaled = Mul(x, scale) y = Add(scaled, mask) }"
    for name, scale in (("model", 5e-4), ("flipped", -5e-4)):
        build(tmp_path / f"{name}.onnx", graph, scale=scale, mask=np.float32([0] * 7 + [fill]))
    cases = run("models: [{path: model.onnx, engines: {tract: {}, twin: {use: ort, path: flipped.onnx}}}]")
    outcomes = [cases[name].outcome for name in ("parity[twin]", "parity[tract]", "probe[tract]")]
    assert outcomes == ["failed", "passed", "passed"]


@given(
    SEEDS,
    st.sampled_from([(0, 3e-4), (0, 0.02), (0, 10), (5, 0.1), (-10, 0.5)]),
    st.sampled_from([1e-4, 3e-3, 0.02, 0.3, 2]),
    st.sampled_from(FILLS),
    st.sampled_from([1, 5, 500]),
    st.sampled_from([{}, {"abs": 1e-4}, {"rel": 1e-3}, {"rule": "max"}, {"cosine": 0.999}]),
)
def test_negative_fills_change_no_verdict(seed, distribution, error, fills, count, tolerance):
    offset, spread = distribution
    expected = offset + spread * create_noise(12, seed)
    actual = expected + spread * error * create_noise(12, seed + 1)
    masked = compare_arrays(*(insert_fills(side, fills, count) for side in (actual, expected)), **tolerance)
    assert bool(masked) == bool(compare_arrays(actual, expected, **tolerance))


@given(
    SEEDS,
    st.sampled_from([5e-4, 0.02, 0.9]),
    st.sampled_from(FILLS + POSITIVE_FILLS),
    st.sampled_from([1, 5, 20_000]),
    st.booleans(),
    st.sampled_from([{}, {"cosine": 0.99}]),
)
def test_wrong_data_fails_beside_any_fill(seed, spread, fills, count, is_additive, tolerance):
    data = spread * create_noise(40, seed)
    expected = insert_fills(data, fills, count, is_additive)
    for factor, should_pass in ((1.001, True), (-1, False), (0, False)):
        actual = np.where(np.abs(expected) < 1, expected * np.float32(factor), expected)
        assert bool(compare_arrays(actual, expected, **tolerance)) == should_pass


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f4"])
@pytest.mark.parametrize(("offset", "fill"), [(-110, -1000), (-20, -100), (20, 100), (-110, -1767.8)])
def test_shuffled_logits_fail_beside_a_fill(dtype, offset, fill):
    logits = offset + create_noise(50) * abs(offset) / 220
    expected, shuffled = (insert_fills(side, [fill], 3).astype(dtype) for side in (logits, logits[::-1]))
    assert not compare_arrays(shuffled, expected)
    assert compare_arrays(np.nextafter(expected, 0).astype(dtype), expected)


@pytest.mark.parametrize("fill", [-100, -1767.8])
def test_cosine_ignores_an_additive_attention_mask(fill):
    scores, mask = 10 * create_noise((16, 16)), np.triu(np.full((16, 16), fill, "f4"), 1)
    assert not compare_arrays((mask - scores).ravel(), (mask + scores).ravel(), cosine=0.98)
    assert compare_arrays((mask + scores * 1.01).ravel(), (mask + scores).ravel(), cosine=0.98)


@pytest.mark.parametrize("tolerance", [{}, {"cosine": 0.99}])
def test_missing_fill_fails(tolerance):
    assert not compare_arrays([0.1, 0.2, 0], [0.1, 0.2, -100], **tolerance)


@given(
    st.lists(
        st.sampled_from([-1e9, -np.inf, np.nan, -1000, -128, -100, -70, 100, -0.0, 2e-3, -0.03]), min_size=1
    ),
    st.integers(1, 3),
)
def test_tolerance_does_not_depend_on_block_boundaries(values, block_size):
    expected = np.float32(values)
    tolerance = compare_arrays(expected, expected, allow_nan=True).tolerance
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tensors, "BLOCK", block_size)
        assert compare_arrays(expected, expected, allow_nan=True).tolerance == tolerance


UNMASKED_OUTPUTS = {
    "relu6": lambda x: np.clip(x * 1e4, 0, 6),
    "saturated_relu6": lambda x: np.where(x > 0, 6, x * -1e-3),
    "clamped": lambda x: np.clip(x * 300, -100, 100),
    "log_mel": lambda x: np.maximum(x * 90 - 70, -100),
    "silent_log_mel": lambda x: np.where(x == x.max(), 0, -80),
    "natural_log_floor": lambda x: np.where(x > 0, x / 100, np.log(1e-10)),
    "one_hot": lambda x: np.where(x == x.max(), 1, x * 1e-6),
    "one_hot_percent": lambda x: np.where(x == x.max(), 100, 0),
    "uint8_mask": lambda x: np.where(x > 0, 255, x * -1e-3),
    "int8": lambda x: np.clip(np.round(x * 200), -128, 127),
    "spectrum": lambda x: np.where(x == x.max(), -213.7, x * 1e-4),
}


@pytest.mark.parametrize("kind", UNMASKED_OUTPUTS)
@given(SEEDS)
def test_data_is_not_treated_as_a_fill(kind, seed):
    expected = UNMASKED_OUTPUTS[kind](create_noise(64, seed)).astype("f4")
    actual = expected + np.float32(5e-4) * create_noise(64, seed + 1)
    assert compare_arrays(actual, expected)
    assert compare_arrays(actual, expected, cosine=0.9999)


@pytest.mark.parametrize("limit", [100.0, 255.0, 1000.0])
def test_saturated_sigmoid_passes_on_real_engines(tmp_path, run, limit):
    graph = "(float[64] x) => (float[64] y) { p = Sigmoid(x) y = Mul(p, limit) }"
    build(tmp_path / "m.onnx", graph, limit=limit)
    np.save(tmp_path / "x.npy", np.float32([30, *np.linspace(-20, -13, 63)]))
    cases = run("models: [{path: m.onnx, checks: parity, inputs: [{file: x.npy}]}]")
    assert cases["parity[tract]"].outcome == "passed"
