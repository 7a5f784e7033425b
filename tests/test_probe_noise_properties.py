"""Properties of the noise rule, on simulated noise."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from parity_run.compare import compare_tensors
from parity_run.compare.distance import compute_error
from parity_run.compare.noise.elementwise import Mismatch, NoiseRule, estimate_accepted_error
from parity_run.compare.noise.model import ROUNDING_STEPS
from parity_run.compare.noise.perturbation import list_perturbations
from parity_run.spec import Tolerance

SAMPLE_COUNT = 20
seeds = st.integers(0, 2**32 - 1)
shapes = st.lists(st.integers(1, 12), max_size=3).map(tuple)
quick = settings(max_examples=60)


def exceeds_noise(actual, expected, samples):
    def count_mismatches(values):
        return compare_tensors("y", values, expected, Tolerance(), advise=False).differing

    rule = NoiseRule(Mismatch(actual, expected, count_mismatches))
    verdicts = []
    for sample in samples:
        rule.estimate.add_sample(sample, expected)
        verdicts.append(rule.exceeds_noise(is_final=False))
    verdicts.append(rule.exceeds_noise(is_final=True))
    assert verdicts == sorted(verdicts, reverse=True), "stopping early must not change the verdict"
    return verdicts[-1]


def draw_noisy(random, expected, deviation):
    return np.asarray(expected + deviation * random.normal(size=expected.shape), np.float32)


@quick
@given(seeds, shapes, st.floats(0, 1.5))
def test_noise_like_that_of_the_samples_is_explained(seed, shape, factor):
    random = np.random.default_rng(seed)
    expected = np.asarray(random.normal(size=shape), np.float32)
    deviation = 10 ** random.uniform(-6, 2, shape)
    samples = [draw_noisy(random, expected, deviation) for _ in range(SAMPLE_COUNT)]
    assert not exceeds_noise(draw_noisy(random, expected, factor * deviation), expected, samples)


@quick
@given(seeds, st.integers(1, 2000), st.floats(1e-2, 1e6), st.sampled_from([1, -50, np.nan, np.inf]))
def test_noise_in_other_elements_does_not_hide_one_stable_element(seed, size, noise, error):
    random = np.random.default_rng(seed)
    expected = np.float32(random.uniform(-1, 1, size))
    deviation, index = np.full(size, noise), random.integers(size)
    deviation[index] = 1e-5
    samples = [draw_noisy(random, expected, deviation) for _ in range(SAMPLE_COUNT)]
    actual = draw_noisy(random, expected, deviation)
    actual[index] += error
    assert exceeds_noise(actual, expected, samples)


@quick
@given(seeds, st.floats(0.02, 0.1), st.integers(2, 4))
def test_saturated_noise_does_not_hide_a_repeated_row(seed, deviation, row_count):
    random = np.random.default_rng(seed)
    expected = np.float32(random.normal(size=(row_count, 256)))
    samples = [draw_noisy(random, expected, deviation) for _ in range(SAMPLE_COUNT)]
    assert exceeds_noise(np.broadcast_to(expected[:1], expected.shape), expected, samples)


@settings(max_examples=15)
@given(seeds, st.floats(1e-3, 2e-3))
def test_labels_that_flip_at_random_explain_only_about_as_many(seed, flip_fraction):
    random = np.random.default_rng(seed)
    expected = random.integers(0, 21, 5000)

    def flip_labels(count):
        labels = expected.copy()
        indices = random.choice(labels.size, count, replace=False)
        labels[indices] = (labels[indices] + random.integers(1, 21, count)) % 21
        return labels

    flip_count = round(flip_fraction * expected.size)
    samples = [flip_labels(flip_count) for _ in range(SAMPLE_COUNT)]
    assert not exceeds_noise(flip_labels(flip_count), expected, samples)
    assert exceeds_noise(flip_labels(20 * flip_count), expected, samples)


@quick
@given(st.integers(0, 5), st.integers(1, 40))
def test_a_wrong_size_is_explained_only_by_a_size_that_varies(variation, size_error):
    expected = np.zeros(50, np.float32)
    samples = [np.full(50 + variation, np.nan, np.float32)]
    assert exceeds_noise(expected[size_error:], expected, samples) == (size_error > 5 * variation)
    assert exceeds_noise(expected[None], expected, samples)


@quick
@given(seeds, st.integers(1, SAMPLE_COUNT - 8))
def test_a_nan_in_some_samples_explains_only_a_nan(seed, nan_count):
    random = np.random.default_rng(seed)
    expected = np.float32(random.normal(size=16))
    samples = [draw_noisy(random, expected, 1e-5) for _ in range(SAMPLE_COUNT)]
    for index in random.choice(SAMPLE_COUNT, nan_count):
        samples[index][:] = np.nan
    assert exceeds_noise(expected + 1, expected, samples)
    assert not exceeds_noise(expected * np.nan, expected, samples)


@given(
    st.sampled_from(["float16", "float32", "float64", "complex64", "int64", "uint8", "bool"]), seeds, shapes
)
def test_the_error_is_zero_exactly_between_equal_elements(dtype, seed, shape):
    random = np.random.default_rng(seed)
    choices = [0, 1, -3, np.inf, -np.inf, np.nan] if dtype[0] in "fc" else [0, 1, -3, 2**62, 2**62 + 1]
    first, second = (np.asarray(random.choice(choices, shape)).astype(dtype) for _ in range(2))
    error = compute_error(first, second)
    assert (error >= 0).all()
    assert np.array_equal(error == 0, (first == second) | ((first != first) & (second != second)))


@quick
@given(seeds, st.floats(1e3, 1e9))
def test_the_accepted_error_of_an_element_comes_from_comparable_elements(seed, scale):
    default_expected = np.random.default_rng(seed).uniform(1, 2, (8, 2)) * [1, scale]
    default_actual = default_expected * 1.001
    accepted = estimate_accepted_error(default_expected, default_expected, default_actual, default_expected)
    np.testing.assert_allclose(accepted, np.tile(0.001 * default_expected.max(axis=0), (8, 1)))


def test_further_perturbations_repeat_none_of_the_first():
    assert len({*list_perturbations(4), *list_perturbations(16, start=4)}) == SAMPLE_COUNT


@given(st.lists(st.floats(width=32), min_size=1, max_size=8), st.sampled_from(list_perturbations(4)))
def test_a_perturbation_changes_values_only_by_rounding(values, perturbation):
    original = np.float32(values)
    perturbed = perturbation.apply({"x": original})["x"]
    assert perturbed.dtype == original.dtype
    is_moderate = ~(np.abs(original) > 1e30) | np.isinf(original)
    limit = (ROUNDING_STEPS + 1) * np.finfo(np.float32).eps
    np.testing.assert_allclose(perturbed[is_moderate], original[is_moderate], rtol=limit, atol=limit)
