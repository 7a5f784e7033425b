"""No tolerance in docs/guides/migrate.md passes what the other tool would fail."""

import re

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import ROOT
from parity_run.compare import compare_tensors
from parity_run.spec import Tolerance
from parity_run.suite.validation import adapter_for

PAGE = (ROOT / "docs/guides/migrate.md").read_text("utf-8")
ROWS = re.findall(r"^\| (Polygraphy|tract) \| (.+) \| `(.+)` \|$", PAGE, re.M)
POLYGRAPHY, TRACT = ({row[1]: row[2] for row in ROWS if row[0] == tool} for tool in ("Polygraphy", "tract"))
# From `Approximation` in tract's data/src/tensor.rs.
APPROXIMATIONS = {
    "exact": (0, 0, 0),
    "close": (1e-7, 1e-7, 0),
    "approximate": (1e-4, 5e-4, 0),
    "very": (5e-2, 1e-2, 0),
    "super": (0.1, 0.05, 1e-4),
    "ultra": (0.2, 0.1, 5e-4),
}
LIMITS = st.sampled_from([0, 1e-5, 1e-3, 0.1, 0.5])


def translated(written, **numbers):
    def worked_out(term):
        return f"{eval(term[0], dict(numbers)) * 0.999:.6e}"

    text = re.sub(r"[AR] / \(\d \+ R\)|\b[AS]\b", worked_out, written)
    return adapter_for(Tolerance).validate_python(yaml.safe_load(text))


def we_pass(got, reference, tolerance):
    return compare_tensors("y", got, reference, tolerance, advise=False).problem is None


def furthest_we_pass(reference, direction, tolerance):
    """By bisection, since a looser rule shows only at its edge."""
    passing, failing = 0.0, 1e4
    for _ in range(45):
        middle = (passing + failing) / 2
        if we_pass(np.float32(reference + middle * direction), reference, tolerance):
            passing = middle
        else:
            failing = middle
    return np.float32(reference + passing * direction)


def polygraphy_passes(first, second, flags, atol, rtol):
    from polygraphy.comparator import (
        IndicesCompareFunc,
        IterationResult,
        SimpleCompareFunc,
        TopKPostprocessFunc,
    )
    from polygraphy.logger import G_LOGGER

    results = [IterationResult({"y": values}) for values in (first, second)]
    with G_LOGGER.verbosity(G_LOGGER.CRITICAL):
        if top := re.search(r"top-(\d)", flags):
            return bool(IndicesCompareFunc()(*map(TopKPostprocessFunc(int(top[1])), results))["y"])
        limits = {"atol": atol, "rtol": rtol} if "--atol" in flags else {}
        statistic = "max" if "stat max" in flags else None
        return bool(SimpleCompareFunc(check_error_stat=statistic, **limits)(*results)["y"])


def tract_passes(got, expected, atol, rtol):
    """Its `expected.close_enough(got)`, on too few elements for an outlier."""
    return (np.abs(expected - got) <= np.float32(atol) + np.float32(rtol) * np.abs(got)).all()


@st.composite
def references_and_directions(draw):
    chance = np.random.default_rng(draw(st.integers(0, 1000)))
    scale = draw(st.sampled_from([1, 1e-3, 100]))
    return np.float32(chance.normal(size=(2, 8)) * scale), chance.normal(size=(2, 8))


@pytest.mark.needs("polygraphy")
@pytest.mark.parametrize("flags", POLYGRAPHY)
@settings(max_examples=25)
@given(references_and_directions(), LIMITS, LIMITS)
def test_never_looser_than_polygraphy_whichever_runner_comes_first(flags, drawn, atol, rtol):
    reference, direction = drawn
    got = furthest_we_pass(reference, direction, translated(POLYGRAPHY[flags], A=atol, R=rtol))
    if "top-" in flags:  # short of the edge, where values tie
        got = np.float32(reference + 0.99 * (got - reference))
    assert polygraphy_passes(got, reference, flags, atol, rtol)
    assert polygraphy_passes(reference, got, flags, atol, rtol)


@pytest.mark.parametrize("flags", TRACT)
@settings(max_examples=25)
@given(references_and_directions(), LIMITS, LIMITS)
def test_never_looser_than_tract(flags, drawn, atol, rtol):
    reference, direction = drawn
    named = re.search(r"--approx (\w+)", flags)
    atol, rtol, outliers = APPROXIMATIONS[named[1]] if named else (atol, rtol, 0.01)
    tolerance = translated(TRACT[flags], A=atol, R=rtol, S=outliers)
    assert (tolerance.outliers or 0) <= outliers
    assert tract_passes(furthest_we_pass(reference, direction, tolerance), reference, atol, rtol)


@pytest.mark.needs("polygraphy")
def test_the_same_numbers_untranslated_would_be_looser():
    assert (len(POLYGRAPHY), len(TRACT)) == (5, 7)
    one = np.ones(2, np.float32)
    got = furthest_we_pass(one, -one, Tolerance(abs=0.1, rel=0.1))
    assert not polygraphy_passes(got, one, "--atol", 0.1, 0.1)
    assert not tract_passes(got, one, 0.1, 0.1)
