"""`multiple_of`, and sampled sizes that the reference refuses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from building import build
from parity_run.plan.size_draws import sizes_to_try
from parity_run.spec import SampledSizes
from parity_run.suite import SuiteError

IN_FOURS = """(float[1,1,T] x) => (float[1,2,?] y) {
    down = MaxPool<kernel_shape=[1], strides=[4]>(x)  up = Concat<axis=2>(down, down, down, down)
    both = Concat<axis=1>(x, up)  y = TAIL }"""
CUT_AT_TEN = {"start": np.array([0]), "end": np.array([10]), "axis": np.array([2])}


def in_fours(path, tail="Tanh(both)", **weights):
    build(path, IN_FOURS.replace("TAIL", tail), **weights)


def unchecked(case):
    return [note for note in case.notes if "sizes went unchecked" in note]


@given(st.integers(0, 5000), st.integers(0, 5000), st.integers(1, 70), st.integers(2, 9), st.text(max_size=3))
def test_only_multiples_are_drawn_and_the_outermost_among_them(low, span, unit, count, seed):
    multiples = [size for size in range(low, low + span + 1) if size % unit == 0]
    if not multiples:
        with pytest.raises(ValueError, match="no multiple"):
            SampledSizes(low, low + span, count, unit)
        return
    sizes = sizes_to_try(SampledSizes(low, low + span, count, unit), seed)
    assert (sizes[0], sizes[-1]) == (multiples[0], multiples[-1])
    assert len(set(sizes) & set(multiples)) == len(sizes) == min(count, len(multiples))


def test_a_range_without_a_multiple_is_refused_where_it_is_written(run):
    with pytest.raises(SuiteError, match=r"suite.yaml:1: .*dims.T: no multiple of 32"):
        run("models: [{path: m.onnx, dims: {T: {min: 33, max: 63, multiple_of: 32}}}]")


@pytest.mark.parametrize("engine", ["{use: ort}", "{use: tract, prepare: [pin]}"])
def test_sizes_that_the_reference_refuses_are_left_out_and_never_make_a_pass(run, tmp_path, engine):
    in_fours(tmp_path / "m.onnx")
    cases = run(f"""
        defaults: {{engines: {{other: {engine}}}, checks: [load, parity, smoke]}}
        models:
          - {{name: some, path: m.onnx, dims: {{T: {{min: 3, max: 8, samples: 6}}}}}}
          - {{name: all, path: m.onnx, dims: {{T: {{min: 5, max: 7}}}}}}
          - {{name: none, path: m.onnx, dims: {{T: {{min: 3, max: 99, multiple_of: 4}}}}}}
          - {{name: listed, path: m.onnx, dims: {{T: [3, 4]}}}}
    """)
    for name in ("some.parity[other]", "some.smoke[other]"):
        assert cases[name].outcome == "passed" and cases[name].message.endswith("Sizes tried: T=4, 8")
    (note,) = unchecked(cases["some.parity[other]"])
    assert "4 of 6 sizes" in note and "T=3, 5, 6, 7" in note
    assert (cases["some.load[other]"].outcome, cases["some.smoke[ort]"].outcome) == ("passed", "failed")
    refused = cases["all.parity[other]"]
    assert (refused.outcome, refused.fault.engine) == ("error", "ort")
    assert "every size that was tried: T=5, 6, 7" in refused.message
    assert (cases["none.parity[other]"].outcome, unchecked(cases["none.parity[other]"])) == ("passed", [])
    assert cases["listed.parity[other,T=3]"].outcome == "error"


@pytest.mark.parametrize("more", ["", ", multiple_of: 4"])
def test_a_fault_among_refused_sizes_is_still_found(run, tmp_path, more):
    in_fours(tmp_path / "m.onnx", "Identity(both)")
    in_fours(tmp_path / "short.onnx", "Slice(both, start, end, axis)", **CUT_AT_TEN)
    engines = "{twin: {use: ort, path: short.onnx}}"
    case = run(f"models: [{{path: m.onnx, dims: {{T: {{min: 1, max: 400{more}}}}}, engines: {engines}}}]")
    assert (case["parity[twin]"].outcome, case["parity[twin]"].dims) == ("failed", {"T": 12})
