"""What the page draws, read back from its pixels and held against the true numbers."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

from building import build
from page_browser import expect
from parity_run.results import Diagnosis, Fault, GraphNode, NodeCheck
from report_samples import case, judged, mismatch, output, run_of

pytest_plugins = ["page_browser"]
pytestmark = pytest.mark.needs("browser")

READ = """(figure) => {
    const all = (selector) => [...figure.querySelectorAll(selector)];
    const centre = ({ x, y, width, height }) => [x + width / 2, y + height / 2];
    const ticks = (selector, at) =>
        all(selector).map((tick) => [Number(tick.textContent), centre(tick.previousSibling.getBBox())[at]]);
    const marks = all("svg :has(> title), .limit").map((mark) => {
        const box = mark.getBBox(), kind = mark.getAttribute("class");
        return { at: centre(box), top: box.y, end: box.x + box.width, kind, tip: mark.textContent };
    });
    return { x: ticks(".x-tick", 0), y: ticks(".y-tick", 1), marks };
}"""


class Plot:
    """A figure as a reader measures it: by the ticks of its axes."""

    def __init__(self, page, caption):
        self.figure = page.locator("figure").filter(has=page.locator("figcaption", has_text=caption))
        self._drawn = self.figure.evaluate(READ)

    def marks(self, *kinds):
        return [mark for mark in self._drawn["marks"] if mark["kind"] in kinds]

    def _read(self, axis, pixels, scale=np.array):
        (low, start), *_, (high, end) = self._drawn[axis]
        return scale(low) + (np.array(pixels) - start) / (end - start) * (scale(high) - scale(low))

    def points(self, *kinds):
        x, y = np.array([mark["at"] for mark in self.marks(*kinds)]).T
        return self._read("x", x), self._read("y", y)

    def heights(self, *kinds):
        return self._read("y", [mark["top"] for mark in self.marks(*kinds)])

    def log_heights(self, *kinds):
        return 10 ** self._read("y", [mark["top"] for mark in self.marks(*kinds)], np.log10)

    def log_lengths(self, *kinds):
        return 10 ** self._read("x", [mark["end"] for mark in self.marks(*kinds)], np.log10)

    def tips(self, *kinds):
        return [mark["tip"] for mark in self.marks(*kinds)]


def opened(show, *cases):
    return show(run_of(list(cases)), f"#case={quote(cases[0].id)}")


def test_errors_in_the_seventh_digit_are_drawn_where_they_are(show):
    reference = np.float32(1000 + np.arange(40) / 100)
    got = reference + np.float32(np.linspace(-3e-3, 3e-3, 40))
    true = np.float64(got) - reference
    outside = np.abs(true) > 1e-3
    page = opened(show, judged("m", got, reference, abs=1e-3, rel=0))
    for kind, chosen in ("cross", outside), ("good", ~outside):
        x, y = Plot(page, "Difference").points(kind)
        np.testing.assert_allclose(x, reference[chosen], rtol=0, atol=1e-4)
        np.testing.assert_allclose(y, true[chosen], rtol=0, atol=2e-6)
        np.testing.assert_allclose(Plot(page, "against").points(kind)[1], got[chosen], rtol=0, atol=1e-4)
    band = Plot(page, "Difference").figure.locator(".band").bounding_box()
    centres = [
        mark.bounding_box() for mark in Plot(page, "Difference").figure.locator("circle, .cross").all()
    ]
    within = [band["y"] <= box["y"] + box["height"] / 2 <= band["y"] + band["height"] for box in centres]
    assert within == [True] * sum(~outside) + [False] * sum(outside)


def test_few_wrong_elements_among_many_are_all_drawn_and_located(show):
    reference = np.random.default_rng(0).uniform(1, 2, (3, 1, 48, 240))
    got = reference.copy()
    got[2, 0, 47, 5] += 0.5
    got[0, 0, 10, 200] -= 0.25
    page = opened(show, judged("m", got, reference))
    np.testing.assert_allclose(Plot(page, "Difference").points("cross")[1], [-0.25, 0.5], atol=1e-4)
    np.testing.assert_allclose(Plot(page, "Elements by error").heights("good"), [got.size - 2], atol=0.1)
    assert Plot(page, "Elements by error").tips("plain") == ["2 from 1e-1 to 1e0"]
    heat = Plot(page, "Where the errors lie")
    assert heat.tips(None) == ["[10–11, 200–209]: 0.25", "[46–47, 0–9]: 0.5"]  # noqa: RUF001
    np.testing.assert_allclose(heat.points(None), [[204.5, 4.5], [10.5, 46.5]], atol=0.01)
    expect(heat.figure.locator(".x-title, .y-title")).to_have_text(["index on axis 3", "index on axis 2"])
    expect(heat.figure.locator(".scale")).to_have_text("absolute error: 0 ████ 0.5")


def test_nan_and_infinity_are_drawn_as_failures(show):
    reference = np.float32([1, 2, 3, 4, np.inf, np.inf])
    got = np.float32([1 + 2e-7, np.nan, -np.inf, 4, 5, np.inf])
    page = opened(show, judged("m", got, reference))
    expect(page.locator(".cell")).to_have_text("tract ✗ failed NaN/inf")
    strays = ["ort 2, tract nan", "ort 3, tract -inf", "ort inf, tract 5"]
    assert Plot(page, "against").tips("cross") == Plot(page, "Difference").tips("cross") == strays
    np.testing.assert_allclose(
        Plot(page, "Elements by error").heights("good", "plain", "bad"), [2, 1, 3], atol=0.01
    )
    np.testing.assert_allclose(Plot(page, "along the output").points("cross")[0], [1, 2, 4], atol=0.01)


@pytest.mark.parametrize("base", [7, 100_000, 2**62])
def test_an_integer_that_is_off_by_one_is_drawn_so(show, base):
    reference = base + np.arange(4)
    page = opened(show, judged("m", reference + np.array([0, 1, 0, -1]), reference))
    expect(page.locator(".cell")).to_have_text("tract ✗ failed 2 unequal")
    np.testing.assert_allclose(Plot(page, "Difference").points("cross")[1], [1, -1], atol=1e-3)
    np.testing.assert_allclose(Plot(page, "Difference").points("good")[1], [0, 0], atol=1e-3)


@pytest.mark.parametrize("tolerance", [{"argmax": 1}, {"argmax": 1, "abs": 1}, {"ulp": 1}])
def test_no_point_has_the_passing_colour_where_another_criterion_fails(show, tolerance):
    page = opened(show, judged("m", np.float32([1.001, 1]), np.float32([1, 1.001]), **tolerance))
    assert (len(Plot(page, "Difference").tips("plain")), Plot(page, "Difference").tips("good")) == (2, [])
    expect(page.get_by_text("It is judged by")).to_contain_text(next(iter(tolerance)))


@pytest.mark.parametrize(
    ("got", "reference"),
    [
        (1.0, 0.0),
        ([np.nan] * 2, [np.nan] * 2),
        ([1.7e308, -1.7e308], [-1.7e308, 1.7e308]),
        ([5e-324, 0], [0, 5e-324]),
        ([1 + 2e-16, 1], [1, 1 + 2e-16]),
        ([1j, 2], [1 + 0j, 2]),
        ([[True, False]] * 2, [[True, True]] * 2),
    ],
)
def test_extreme_values_are_drawn_inside_their_figures(show, got, reference):
    page = opened(show, judged("m", np.array(got), np.array(reference), preset="exact"))
    marks = Plot(page, "Difference").marks("cross")
    assert marks
    assert all(0 <= mark["at"][0] <= 280 and 0 <= mark["at"][1] <= 190 for mark in marks)


def test_a_real_run_in_steps_names_its_step_and_draws_the_true_errors(show, cli, tmp_path):
    graph = "(float[4] state) => (float[4] next) { next = Add(state, gain) }"
    build(tmp_path / "a.onnx", graph, gain=1.0)
    build(tmp_path / "b.onnx", graph, gain=1.0625)
    (tmp_path / "s.yaml").write_text(
        """models:
        - {path: a.onnx, steps: 6, carry: {next: state}, inputs: {state: {fill: 0}},
           tolerance: {abs: 0.2, rel: 0}, engines: {tract: {path: b.onnx}}}"""
    )
    assert cli("s.yaml", "--no-diagnose", "--html", "report.html").returncode == 1
    page = show(address="#case=s.a.parity[tract]")
    steps = Plot(page, "at each step")
    np.testing.assert_allclose(steps.log_heights("good"), [0.0625, 0.125, 0.1875], rtol=1e-3)
    np.testing.assert_allclose(steps.log_heights("bad", "plain"), [0.25, 0.3125, 0.375], rtol=1e-3)
    assert steps.tips("cross") == ["step 3: 0.25, first to fail: step 3"]
    shares = Plot(page, "Share of the tolerance")
    np.testing.assert_allclose(shares.log_heights("good"), [0.3125, 0.625, 0.9375], rtol=1e-3)
    np.testing.assert_allclose(shares.log_heights("bad", "limit"), [1.25, 1.5625, 1.875, 1], rtol=1e-3)
    expect(page.locator("h2").last).to_have_text("Output next disagrees at step 3, the first to fail")
    assert Plot(page, "Difference").tips("cross") == ["ort 4, tract 4.25, off by 0.25"] * 4


@pytest.mark.parametrize(
    ("details", "good", "crossed"),
    [
        ({}, 3, []),
        ({"expected": True}, 0, []),
        ({"outcome": "error", "failed_step": 3}, 3, ["step 3: no figure, first to fail: step 3"]),
    ],
)
def test_outputs_of_a_run_that_never_differed_are_from_its_worst_step(show, details, good, crossed):
    page = opened(show, case("m", outputs=[output()], step_errors=[0.0, 1.2e-6, 1e-7], **details))
    expect(page.locator("h2").last).to_have_text("Output y agrees at step 1, the worst")
    steps = Plot(page, "at each step")
    assert (len(steps.tips("good")), steps.tips("cross")) == (good, crossed)


@pytest.mark.parametrize(
    ("verdict", "blame", "fault", "role"),
    [
        ("node", "tract", None, "at fault"),
        ("node", None, None, "differs here"),
        ("interaction", None, Fault("tract", "refused", "run"), "fails here"),
        ("rounding", None, None, "amplifies"),
        ("nondeterministic", None, None, "varies"),
    ],
)
def test_a_node_is_at_fault_only_where_an_engine_is_blamed(show, verdict, blame, fault, role):
    diagnosis = Diagnosis(verdict, blame, ["n"], graph=[GraphNode("m", "Relu"), GraphNode("n", "Exp", ["m"])])
    page = opened(show, case("m", outcome="failed", fault=fault, diagnosis=diagnosis))
    expect(page.locator(".node text:first-of-type")).to_have_text(["Relu", f"Exp: {role}"])
    expect(page.locator("dd").first).to_have_text(blame or "No engine is blamed.")


def test_nodes_are_ranked_by_their_error_with_the_wrong_ones_first(show):
    checks = [NodeCheck(f"n{n}", "Conv", "right", 10.0**-n) for n in (5, 3, 4)]
    checks.append(NodeCheck("nan", "Log", "wrong", 1e-7, "it gives NaN"))
    page = opened(show, case("m", outcome="failed", diagnosis=Diagnosis("node", node_checks=checks)))
    ranking = Plot(page, "The worst nodes")
    expect(ranking.figure.locator(".y-tick")).to_have_text(
        ["nan (Log)", "n3 (Conv)", "n4 (Conv)", "n5 (Conv)"]
    )
    np.testing.assert_allclose(ranking.log_lengths("good", "bad"), [1e-7, 1e-3, 1e-4, 1e-5], rtol=1e-3)
    np.testing.assert_allclose(Plot(page, "at each node").log_heights("good"), [1e-5, 1e-3, 1e-4], rtol=1e-3)
    expect(page.get_by_text("nan (Log): it gives NaN")).to_be_visible()


def test_the_spread_of_many_samples_is_drawn_against_the_tolerance(show):
    cases = [
        replace(judged("m", np.array([error]), np.zeros(1), abs=0.1), id=f"audio.m.{n}", name=f"sample {n}")
        for n, error in enumerate([0.05, 0.4, np.nan, 0.002, 0.09, 0.11])
    ]
    spread = Plot(opened(show, *cases), "tract: 3 of 6 cases disagree")
    np.testing.assert_allclose(spread.log_heights("good"), [0.02, 0.5, 0.9], rtol=1e-3)
    np.testing.assert_allclose(spread.log_heights("bad", "limit"), [1.1, 4, 1], rtol=1e-3)
    assert spread.tips("cross")[-1] == "sample 2: no figure, disagrees"


@pytest.mark.parametrize(("share", "text"), [(0.9996, "99%"), (1.0004, "101%"), (0.29, "29%"), (1e-4, "<1%")])
def test_a_share_is_never_rounded_across_the_tolerance(show, share, text):
    page = opened(show, case("m", outputs=[output(tolerance_used=share)]))
    expect(page.locator(".cell")).to_have_text(f"tract ✓ passed 1.2e-06 {text}")


def test_every_axis_has_a_title(show):
    page = opened(show, mismatch()[-1])
    assert page.locator("svg[role=img]").count() == page.locator(".x-title:not(:empty)").count() == 7
    assert page.locator(".y-title:not(:empty)").count() == 6  # the ranking has names there


def test_results_of_the_first_release_draw_only_what_they_hold_truly(show, cli):
    cli("report", Path(__file__).parent / "page_results_0.1.0.json", "--html", "report.html")
    page = show(address="#case=old.fine_errors.parity[tract]")
    expect(page.locator("figcaption")).to_have_text(["Elements by error", "Largest error along the output"])
    expect(page.get_by_text("four digits only")).to_be_visible()
    page = show(address="#case=old.nan.parity[tract]")
    expect(page.locator(".model[open] .cell").last).to_contain_text("failed NaN/inf")
    expect(page.locator("figcaption")).to_have_text(["Elements by error"])
    assert Plot(page, "Elements by error").tips("good", "bad") == ["2 equal", "2 NaN or infinite"]
