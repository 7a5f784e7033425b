"""Pairing the rows of outputs that come in any order."""

import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from parity_run.compare import align_rows
from parity_run.errors import UnusableError
from test_compare import INF, NAN, compare, passes, typed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def aligned(got, reference, tolerance):
    return align_rows([np.array(got)], [np.array(reference)], 0, [typed(tolerance)])[0].tolist()


def detections(rows):
    random = np.random.default_rng(0)
    reference = [
        random.uniform(0, 640, (1, rows, 4)).astype("f4"),
        random.random((1, rows), "f4"),
        random.integers(0, 80, (1, rows)),
    ]
    order = random.permutation(rows)
    noisy = [reference[0] + np.float32(1e-3), reference[1] - np.float32(1e-5), reference[2]]
    return [tensor[:, order] for tensor in noisy], reference


def differing(got, reference, axis=1):
    ordered = align_rows(got, reference, axis, [typed({})] * len(got))
    return [compare(ours, theirs).differing for ours, theirs in zip(ordered, reference, strict=True)]


def test_shuffled_detections_agree():
    got, reference = detections(300)
    assert not passes(got[0], reference[0])
    assert differing(got, reference) == differing(got, reference, axis=-2) == [0, 0, 0]


def test_a_changed_row_fails_where_it_changed():
    got, reference = detections(300)
    got[0][0, 7, 2] += 50
    got[2][0, 9] += 1
    got[1][0, 11] = NAN
    assert differing(got, reference) == [1, 1, 1]


def test_a_doubled_row_fails():
    got, reference = detections(300)
    for tensor in got:
        tensor[0, 7] = tensor[0, 8]
    assert all(differing(got, reference))


def test_outputs_are_shuffled_together():
    got, reference = detections(300)
    got[1] = got[1][:, ::-1]
    assert sum(differing(got, reference)) > 100


def test_a_row_gives_up_its_nearest_so_that_all_agree():
    got, reference = [[0.0, 0], [1, 1], [2, 2]], [[0.0, 0], [1, 1], [-1, -1]]
    assert aligned(got, reference, {"abs": 1, "rel": 0}) == [[1, 1], [2, 2], [0, 0]]


def test_of_rows_that_agree_the_nearest_are_paired():
    got, reference = [[1, 0.1], [9, 0.0]], [[9, 0.1], [1, 0.0]]
    assert aligned(got, reference, {"abs": 99}) == aligned(got, reference, {"cosine": 0.9}) == got[::-1]


def test_rule_max_finds_a_pairing_for_either_limit():
    tolerance = {"rule": "max", "abs": 1, "rel": 0.25}
    assert aligned([-0.5, 0.5], [1.0, 0], tolerance) == [0.5, -0.5]
    assert aligned([100.0, 76], [100.0, 133], tolerance) == [76, 100]


def test_large_integers_and_strings_are_paired_exactly():
    assert aligned([2**62 + 1, 2**62], [2**62, 2**62 + 1], {"abs": 9}) == [2**62, 2**62 + 1]
    assert aligned([b"b", b"c", b"a"], ["a", "b", "c"], {}) == [b"a", b"b", b"c"]


def test_complex_and_mixed_float_rows():
    assert aligned([1 + 2j, 1 + 1j], [1 + 1j, 1 + 2j], {}) == [1 + 1j, 1 + 2j]
    assert aligned(np.float16([2, 1]), np.float32([1, 2]), {"ulp": 0}) == [1, 2]


def test_what_cannot_be_paired_is_left_for_the_comparison():
    assert aligned([2.0, 1, 3], [1.0, 2], {}) == [2, 1, 3]
    assert aligned([2, 1], [1.0, 2], {}) == [2, 1]
    assert aligned([], [], {}) == []
    assert aligned([[], []], [[], []], {}) == [[], []]


@pytest.mark.parametrize(
    ("axis", "message"), [(2, "no axis 2"), (-1, "no axis -1"), (-4, "no axis -4"), (1, "differ in length")]
)
def test_an_unusable_axis_is_refused(axis, message):
    tensors = [np.zeros((1, 3, 4)), np.zeros((1, 2))]
    with pytest.raises(UnusableError, match=message):
        align_rows(tensors, tensors, axis, [typed({})] * 2)


def test_many_rows_of_which_half_are_identical_need_no_table_of_all_pairs():
    got, reference = detections(10_000)
    for side in (got, reference):
        padding = side[2] < 40
        for tensor in side:
            tensor[padding] = 0
    tracemalloc.start()
    try:
        assert differing(got, reference) == [0, 0, 0]
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@settings(max_examples=250)
@given(
    st.data(),
    st.integers(1, 6),
    st.integers(1, 2),
    st.sampled_from(
        [
            {},
            {"abs": 1, "rel": 0},
            {"abs": 0, "rel": 0.5},
            {"abs": 0, "rel": 0.5, "rule": "max"},
            {"abs": 0, "rel": 1, "rule": "max"},
            {"ulp": 1024},
            {"ulp": 1024, "abs": 1},
        ]
    ),
    st.booleans(),
)
def test_no_order_makes_more_rows_agree(data, rows, width, tolerance, labelled):
    values = st.sampled_from([1, 2, 3, 4, 1, 2, 3, 4, 1.5, 2.5, 0, -1, NAN, INF])
    shapes = [("f2", (rows, width), values), ("i8", rows, st.integers(0, 1))][: 1 + labelled]
    got, reference = (
        [
            data.draw(arrays(dtype, shape, elements=elements, fill=st.nothing()))
            for dtype, shape, elements in shapes
        ]
        for _ in range(2)
    )

    def agree(tensors, ours, theirs):
        pairs = zip(tensors, reference, strict=True)
        return all(passes(a[ours], b[theirs], tolerance, allow_nan=True) for a, b in pairs)

    def contents(tensors):
        return sorted([tensor[row].tobytes() for tensor in tensors] for row in range(rows))

    table = [[agree(got, ours, theirs) for ours in range(rows)] for theirs in range(rows)]
    best = max(
        sum(map(list.__getitem__, table, order, strict=True)) for order in itertools.permutations(range(rows))
    )
    ordered = align_rows(got, reference, 0, [typed(tolerance)] * len(got))
    assert sum(agree(ordered, row, row) for row in range(rows)) == best
    assert contents(ordered) == contents(got)
