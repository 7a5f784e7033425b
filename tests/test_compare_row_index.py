"""Pairing many rows: the index must find what comparing every two rows finds, for far less."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from building import build
from parity_run import limits
from parity_run.compare import align_rows, row_index
from parity_run.compare.unordered import _tables
from parity_run.errors import UnusableError
from test_compare import INF, NAN, passes, typed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BANDS = [
    {},
    {"abs": 1, "rel": 0},
    {"abs": 0, "rel": 0.3},
    {"abs": 0, "rel": 0.3, "rule": "max"},
    {"ulp": 200},
    {"abs": 1, "rel": 0, "outliers": 0.1},
]


def largest_pairing(agrees):
    owners = {}

    def place(left, seen):
        for right in np.flatnonzero(agrees[left]):
            if right not in seen:
                seen.add(right)
                if right not in owners or place(owners[right], seen):
                    owners[right] = left
                    return True
        return False

    return sum(place(left, set()) for left in range(len(agrees)))


def in_small_groups(got, reference, tolerance):
    with patch.object(row_index, "SMALLEST_GROUP", 2):
        return align_rows([got], [reference], 0, [typed(tolerance)])[0]


@settings(max_examples=80)
@given(st.integers(0, 2**32), st.integers(2, 40), st.sampled_from([1, 2, 3, 11]), st.sampled_from(BANDS))
def test_as_many_rows_agree_as_in_the_largest_pairing(seed, rows, width, tolerance):
    random = np.random.default_rng(seed)
    reference = random.integers(-3, 6, (rows, width)).astype("f2")
    reference[random.random(reference.shape) < 0.03] = random.choice([NAN, INF, -INF])
    source = random.permutation(rows) if seed % 2 else random.integers(0, rows, rows)
    moved = random.random(reference.shape) < 1 / width
    got = (reference[source] + moved * random.choice([-1, -0.5, 0.002, 0.5, 1], reference.shape)).astype("f2")
    ordered = in_small_groups(got, reference, tolerance)
    everyone = np.arange(rows)
    with np.errstate(all="ignore"):
        before, after = (_tables(side, reference, 0, typed(tolerance))[-1] for side in (got, ordered))
        best = largest_pairing([before.agree(everyone, [row]) for row in everyone])
        assert after.agree(everyone, everyone).sum() == best
    assert sorted(map(bytes, ordered)) == sorted(map(bytes, got))


@settings(max_examples=60)
@given(
    st.integers(0, 2**32), st.integers(2, 60), st.sampled_from([2, 5, 20]), st.sampled_from([0.01, 0.3, 3])
)
def test_under_cosine_each_row_in_turn_gets_the_nearest_that_is_left(seed, rows, width, noise):
    random = np.random.default_rng(seed)
    reference = random.normal(size=(rows, width)) * random.random(width)
    got = random.permutation(reference + noise * random.normal(size=reference.shape) * random.random(width))
    left, wanted = list(got), []
    for row in reference:
        distances = np.minimum(np.abs(left - row) / np.abs(reference).max(), 1).sum(axis=1)
        if np.count_nonzero(distances == distances.min()) > 1:
            break  # either will do, and the rest depends on which
        wanted.append(left.pop(distances.argmin()).tolist())
    assert in_small_groups(got, reference, {"cosine": 0.9}).tolist()[: len(wanted)] == wanted


def boxes(seed, rows=2000):
    random = np.random.default_rng(seed)
    return np.hstack([random.uniform(0, 640, (rows, 4)), random.random((rows, 81)) ** 8]).astype("f4")


@pytest.mark.parametrize("tolerance", [{}, {"cosine": 0.9999}])
@pytest.mark.parametrize("kind", ["all", "equal", "some", "none"])
def test_a_detector_needs_a_small_share_of_all_comparisons(monkeypatch, kind, tolerance):
    reference = boxes(0)
    monkeypatch.setattr(limits, "PAIRING_VALUES", len(reference) * reference.size // 8)
    if kind == "equal":
        reference[::2] = reference[0]
    got = reference * np.float32(1.001)
    changed = {"some": slice(None, None, 2), "none": slice(None)}.get(kind, slice(0))
    got[changed] = boxes(1)[changed]
    (ordered,) = align_rows([np.random.default_rng(2).permutation(got)], [reference], 0, [typed(tolerance)])
    assert passes(ordered, reference, tolerance) == (kind in ("all", "equal"))


def test_past_the_limit_only_an_open_verdict_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "PAIRING_VALUES", 2_000_000)
    got, reference = np.random.default_rng(0).random((2, 1000, 40))
    with pytest.raises(UnusableError, match="over 2,000,000 values"):
        align_rows([got], [reference], 0, [typed({"cosine": 0.9})])
    (ordered,) = align_rows([got + 2], [reference], 0, [typed({})])
    assert sorted(map(bytes, ordered)) == sorted(map(bytes, got + 2))


def test_a_refusal_is_an_error_of_the_case(tmp_path, run):
    for name, operator in [("a", "Sin"), ("b", "Cos")]:
        build(
            tmp_path / f"{name}.onnx", f"(float[12000,64] x) => (float[12000,64] y) {{ y = {operator}(x) }}"
        )
    case = run("""
        models:
        - path: a.onnx
          engines: {tract: {path: b.onnx}}
          inputs: {x: {uniform: [-3, 3]}}
          outputs: {y: {unordered: true, tolerance: {cosine: 0.1}}}
    """)["parity[tract]"]
    assert (case.outcome, "no clear partner" in case.message) == ("error", True)
