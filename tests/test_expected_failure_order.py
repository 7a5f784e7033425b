"""An expected failure at one size, seed or sample hides no failure at another, in any order."""

import json

import numpy as np
import pytest

from building import build

CANDIDATE = """
import numpy as np

def run(x):
    if x.shape[1] == 1:
        raise ValueError("too short")
    return %s

def load():
    return run
"""
SIZES = [[1, 8], [8, 1], {"min": 1, "max": 8}]
BUDGETS = [(1e-9, "failed"), (100, "passed")]


@pytest.fixture
def run_check(tmp_path, run):
    """Return a function that runs one check on an engine with an expected `run_error` at T=1."""
    build(tmp_path / "m.onnx", "(float[1,T] x) => (float[1,T] y) { y = Neg(x) }")

    def run_suite(check, expression="-x", **keys):
        (tmp_path / "f.py").write_text(CANDIDATE % expression)
        engines = {"function": {"call": "f.py:load", "expect": {"run_error": "too short"}}}
        entry = {"path": "m.onnx", "checks": [check], "engines": engines, **keys}
        cases = run(json.dumps({"models": [entry]}), strict=True).values()
        return [case for case in cases if case.engine == "function"]

    return run_suite


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize(("max_seconds", "outcome"), BUDGETS)
def test_speed_times_the_sizes_that_run(run_check, sizes, max_seconds, outcome):
    (case,) = run_check("speed", dims={"T": sizes}, speed={"max_seconds": max_seconds})
    assert (case.outcome, case.fault) == (outcome, None)
    assert case.dims["T"] > 1
    assert case.timings
    if outcome == "passed":
        assert case.notes == ["not timed at T=1, where function fails as expected"]


def test_speed_passes_as_expected_if_no_size_runs(run_check):
    (case,) = run_check("speed", dims={"T": 1}, speed={"max_seconds": 1e-9})
    assert (case.outcome, case.expected, case.timings) == ("passed", True, [])


@pytest.mark.parametrize("pass_keys", [{}, {"pass": 1}], ids=["cases", "dataset"])
@pytest.mark.parametrize(("max_seconds", "outcome"), BUDGETS)
def test_speed_times_the_largest_sample_that_runs(tmp_path, run_check, pass_keys, max_seconds, outcome):
    for name, length in (("large", 100), ("medium", 8), ("small", 2)):
        np.save(tmp_path / f"{name}.npy", np.ones((1, length), np.float32))
    (case,) = run_check(
        "speed",
        "run(x[:, :1]) if x.size == 100 else -x",
        samples={"files": "*.npy", **pass_keys},
        inputs={"x": {"file": "{sample}"}},
        speed={"max_seconds": max_seconds},
    )
    assert (case.outcome, case.sample) == (outcome, "medium")


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize(
    ("check", "wrong_expression"),
    [
        ("parity", "x"),
        ("smoke", "x * np.nan"),
        ("repeat", "np.random.rand(*x.shape).astype('f')"),
        ("probe", "-x.clip(-20, 20)"),
    ],
)
@pytest.mark.parametrize("is_wrong", [True, False])
def test_other_checks_examine_the_sizes_that_run(run_check, sizes, check, wrong_expression, is_wrong):
    cases = run_check(check, wrong_expression if is_wrong else "-x", dims={"T": sizes})
    failures = [case for case in cases if case.red and not case.stale]
    assert [case.outcome for case in failures] == (["failed"] if is_wrong else [])
    if sizes == [1, 8]:
        assert not any(case.stale for case in cases)
