"""The `padding` generator."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.inputs.generators import Wanted, generate
from parity_run.spec import Values


def mask(side, shape, dtype="int64", seed=0):
    return generate(Values(padding=side), Wanted("mask", shape, np.dtype(dtype), seed, 0))


@given(
    st.integers(1, 5), st.integers(2, 40), st.sampled_from(["int64", "bool", "float16"]), st.integers(0, 99)
)
def test_each_row_is_ones_and_then_zeros_and_has_both(rows, length, dtype, seed):
    right = mask("right", (rows, length), dtype, seed)
    assert right.dtype == dtype and right[:, 0].all() and not right[:, -1].any()
    assert set(np.diff(right.astype(int)).ravel()) <= {0, -1}
    assert np.array_equal(mask("left", (rows, length), dtype, seed), right[:, ::-1])
    for shape in ((rows, 1, 1, length), (rows, length, 1)):
        assert np.array_equal(mask("right", shape, dtype, seed), right.reshape(shape))


def test_rows_differ_and_what_cannot_be_padded_is_ones():
    assert len(set(mask("right", (8, 50)).sum(axis=1))) > 1
    assert mask("left", (6,)).tolist()[::5] == [0, 1]
    for shape in ((), (1,), (4, 1), (3, 0), (0, 3)):
        assert np.array_equal(mask("left", shape), np.ones(shape))


def test_padding_shows_a_twin_that_ignores_the_mask(run, tmp_path):
    graph = "(float[2,8] x, float[2,8] mask) => (float[2,8] y) { y = BODY }"
    build(tmp_path / "m.onnx", graph.replace("BODY", "Mul(x, mask)"))
    build(tmp_path / "twin.onnx", graph.replace("BODY", "Identity(x)"))
    cases = run("""
        defaults: {engines: {tract: {}, twin: {use: ort, path: twin.onnx}}}
        models:
          - {name: ones, path: m.onnx, inputs: {mask: {fill: 1}}}
          - {name: padded, path: m.onnx, inputs: {mask: {padding: left}}}
    """)
    names = ("ones.parity[twin]", "padded.parity[tract]", "padded.parity[twin]")
    assert [cases[name].outcome for name in names] == ["passed", "passed", "failed"]
