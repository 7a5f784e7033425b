"""Causes that share nodes, and a difference over several nodes for which no engine is to blame."""

import numpy as np

from building import build
from test_diagnose import diagnose, get_diagnosis_text  # noqa: F401
from test_diagnose_blame import format_entry, list_findings

# ruff: noqa: F811

# As in a speech synthesizer: the data decide the length of a Range, and a second one counts up to that.
RANGES = """
    e = Exp(x) c = Ceil(e) sum = ReduceSum<keepdims=0>(c) n = Cast<to=7>(sum)
    first = Range(zero, n, one) s = Shape(first) size = Gather(s, zero) limit = Cast<to=1>(size)
    second = Range(start, limit, step)"""
CONSTANTS = {"zero": 0, "one": 1, "start": 0.0, "step": 1.0}
PINNED = "engines: {tract: {prepare: [pin]}}"
FIRST_CAUSE = ("interaction", "tract", "Range#4 Shape#5 Gather#6 Cast#7")


def test_overlapping_causes_are_all_reported(tmp_path, diagnose):
    graph = f"""(float[4] x) => (float[?] y, float[?] z) {{ {RANGES} y = Sin(second)
        again = Cast<to=11>(size) narrow = Cast<to=1>(again) third = Range(step, narrow, step)
        z = Cos(third) }}"""
    build(tmp_path / "both.onnx", graph, **CONSTANTS)
    case = diagnose(format_entry("both", PINNED))["both"]
    assert sorted(list_findings(case)) == [
        ("interaction", "tract", "Range#4 Shape#5 Gather#6 Cast#10"),
        FIRST_CAUSE,
    ]
    assert "more causes" not in get_diagnosis_text(case)


def test_failure_introduced_by_excluding_a_cause_is_not_reported(tmp_path, diagnose):
    """After a cut at the Cast, tract would reject the Shape output and the Reshape of a fixed length."""
    graph = f"""(float[4] x) => (float[1,?] y) {{ {RANGES}
        target = Concat<axis=0>(single, s) y = Reshape(second, target) }}"""
    build(tmp_path / "one.onnx", graph, single=[1], **CONSTANTS)
    case = diagnose(format_entry("one", PINNED))["one"]
    assert [(verdict, blame) for verdict, blame, _ in list_findings(case)] == [("interaction", "tract")]
    assert "more causes" not in get_diagnosis_text(case)
    assert case.diagnosis.fix == {"engines": {"tract": {"prepare": ["pin", "rewrite"]}}}


def test_no_engine_is_blamed_for_one_quantization_step_over_several_nodes(tmp_path, diagnose):
    """Every other sum lies halfway between two steps, and a fused kernel may round it either way."""
    graph = """(uint8[256] x, uint8[256] u) => (uint8[256] y) {
        a = DequantizeLinear(x, fine, z) b = DequantizeLinear(u, fine, z) c = Add(a, b)
        y = QuantizeLinear(c, coarse, z) }"""
    build(tmp_path / "m.onnx", graph, fine=0.125, coarse=0.25, z=np.uint8(127))
    case = diagnose(format_entry("m"))["m"]
    nodes = "DequantizeLinear#0 DequantizeLinear#1 Add#2 QuantizeLinear#3"
    assert case.red
    assert list_findings(case) == [("interaction", None, nodes)]
    assert "one step of the quantised values apart" in get_diagnosis_text(case)
    assert "Nobody is blamed" in get_diagnosis_text(case)
