import lxml.html
import pytest
from hypothesis import given, settings

from page_browser import expect
from parity_run.report import html
from parity_run.results import Sketch
from report_samples import any_run, case, large_run, mixed_run, output, run_of

pytest_plugins = ["page_browser"]


@pytest.mark.needs("browser")
def test_failures_come_first_and_are_drawn_only_when_opened(show):
    page = show(mixed_run())
    assert page.locator(".name").all_text_contents()[:3] == ["audio.aborts", "audio.wrong", "audio.mended"]
    assert page.locator("svg").count() == 0
    page.get_by_text("audio.wrong", exact=True).click()
    expect(page.locator("figcaption:visible")).to_have_text(
        [
            "The reduced graph, from the top down",
            "The worst nodes",
            "Largest error at each node",
            "Largest error at each step",
            "tract against ort",
            "Difference",
            "Elements by error",
            "Where the errors lie",
        ]
    )
    assert page.locator(".marked title").all_text_contents() == ["Expand_6", "MatMul_7"]


@pytest.mark.needs("browser")
def test_flat_and_empty_outputs_are_drawn_without_error(show):
    sketches = [
        Sketch([(0.0, 0.0)], None, [], 1, [[0.0]], (1, 1), [0.0]),
        Sketch([], None, [], 0, [], (0, 0), []),
        Sketch([(3e38, 3e38)], (0.0, 0.0), [(-45, 1)], 0, [[1e-45]], (1, 2), [0.0]),
    ]
    outputs = [output(sketch=sketch) for sketch in sketches]
    page = show(run_of([case("m", outcome="failed", outputs=outputs, step_errors=[0.0, None])]))
    expect(page.locator("figure")).to_have_count(7)


@pytest.mark.needs("browser")
def test_the_page_follows_the_dark_scheme(show):
    paper = "getComputedStyle(document.body).backgroundColor"
    assert show(mixed_run(), color_scheme="light").evaluate(paper) == "rgb(255, 255, 255)"
    assert show(mixed_run(), color_scheme="dark").evaluate(paper) == "rgb(18, 21, 26)"


@pytest.mark.needs("browser")
def test_a_model_with_many_failures_opens_only_the_first(show):
    page = show(run_of([case("m", name=f"parity[tract,seed={n}]", outcome="failed") for n in range(9)]))
    expect(page.locator(".case:visible")).to_have_count(9)
    expect(page.locator(".case[open]")).to_have_count(1)


def test_plots_keep_to_their_room_and_failures_get_it_first():
    run = large_run(750, failing=100)
    run.cases.reverse()
    page = lxml.html.fromstring(html.render(run).encode())
    plots = page.xpath("//@data-plots")
    assert 0.99 * html.PLOT_BYTES < sum(len(one) for one in plots if one != "null") <= html.PLOT_BYTES
    assert "null" in plots
    assert [one == "null" for one in page.xpath("//details[@open]/div/@data-plots")] == [False] * 100


@settings(max_examples=30)
@given(any_run())
def test_no_text_becomes_mark_up(run):
    page = lxml.html.fromstring(html.render(run).encode())
    assert [len(page.findall(f".//{tag}")) for tag in ("script", "img")] == [1, 0]
    assert len(page.find_class("case")) == len(run.cases)
