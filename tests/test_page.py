"""The page as a reader uses it: on a phone and a laptop, by mouse and by keyboard."""

from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import yaml

from page_browser import expect
from parity_run.report import html
from parity_run.results import UNFINISHED, EngineStatus, Fault
from report_samples import (
    AWKWARD_NAMES,
    case,
    healthy,
    large_run,
    many_engines,
    mismatch,
    mixed_run,
    run_named,
    run_of,
)

pytest_plugins = ["page_browser"]
pytestmark = pytest.mark.needs("browser")

WIDTHS = [390, 1280]


def click(target):
    target.click()


def press(target):
    """Reaches `target` with Tab alone."""
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return target.page.keyboard.press("Enter")
        target.page.keyboard.press("Tab")
    raise AssertionError("Tab does not reach it")


every_reader = pytest.mark.parametrize(("width", "use"), [(w, use) for w in WIDTHS for use in (click, press)])


def listed(page):
    return page.locator(".model:not([hidden]) .name")


def row(page, name):
    return page.locator(".model > summary").filter(has=page.get_by_text(name, exact=True))


def kind(page, title):
    return page.locator("#kinds button", has_text=title)


def faulty(model, fault_kind, stage, outcome):
    fault = Fault("tract", fault_kind, stage, "no")
    return case(model, "load", outcome=outcome, message=str(fault), fault=fault)


def troubled_run():
    refusal = Fault("tract", "refused", "type", "no")
    return run_of(
        [
            *mismatch("wrong"),
            replace(mismatch("wrong")[-1], id="audio.wrong.again", name="again"),
            *mismatch("twice"),
            faulty("twice", "timeout", "run", "error"),
            faulty("unloadable", "refused", "type", "failed"),
            case("unloadable", outcome="error", message="not run", fault=refusal),
            faulty("unrunnable", "refused", "run", "failed"),
            faulty("aborts", "crash", "optimise", "error"),
            case("mended", "load", outcome="failed", stale=True),
            case("corrupt", "load", outcome="error", message="bad checksum"),
            case("late", outcome="error", message=UNFINISHED),
            case("known", "load", expected=True, fault=refusal),
            *healthy("good"),
        ]
    )


@every_reader
def test_each_count_is_of_models_and_filters_them(show, width, use):
    page = show(troubled_run(), width=width)
    expect(page.locator("h1")).to_have_text("✗ 6 of 10 models are broken")
    models = {
        "broken": ["twice", "unloadable", "aborts", "corrupt", "wrong", "unrunnable"],
        "wrong values": ["twice", "wrong"],
        "does not load": ["unloadable"],
        "fails to run": ["unrunnable"],
        "crashed or hung": ["twice", "aborts"],
        "could not be checked": ["corrupt"],
        "stale": ["mended"],
        "not finished": ["late"],
        "fails as expected": ["known"],
        "all green": ["good"],
    }
    expect(page.locator("#kinds button")).to_have_text(
        ["10 in all", *(f"{len(names)} {title}" for title, names in models.items())]
    )
    for title, names in models.items():
        use(kind(page, title))
        expect(listed(page)).to_have_text([f"audio.{name}" for name in names])
        expect(kind(page, title)).to_have_attribute("aria-pressed", "true")
    use(kind(page, "all green"))
    expect(listed(page)).to_have_count(10)


@pytest.mark.parametrize(
    ("cases", "headline"),
    [
        (healthy("m"), "No check failed on 1 model"),
        ([case("m", "load", outcome="failed", stale=True)], "1 of 1 model: stale"),
        ([case("m", outcome="error", message=UNFINISHED)], "1 of 1 model: not finished"),
        (
            [case("m", "status", None, statuses=[EngineStatus("tract", Fault("tract", "refused", "type"))])],
            "1 of 1 model: no load in status",
        ),
    ],
)
def test_the_headline_where_nothing_is_broken(show, cases, headline):
    expect(show(run_of(cases)).locator("h1")).to_contain_text(headline)


@every_reader
def test_blame_and_cure_come_first_and_can_be_copied(show, width, use):
    failed = mismatch()[-1]
    page = show(mixed_run(), width=width, permissions=["clipboard-read"])
    use(row(page, "audio.wrong"))
    expect(page.locator("dt:visible").first).to_have_text("Blame")
    assert page.locator("dt:visible").all_text_contents()[:4] == ["Blame", "Cause", "Nodes", "Cure"]
    expect(page.locator("dd:visible").first).to_have_text("tract")
    use(page.get_by_role("button", name="Copy the settings"))
    assert yaml.safe_load(page.evaluate("navigator.clipboard.readText()")) == failed.diagnosis.fix
    use(command := page.get_by_role("button", name="Copy the command"))
    assert page.evaluate("navigator.clipboard.readText()") == failed.rerun
    expect(command).to_have_text("Copied")


@every_reader
def test_a_case_has_an_address_that_opens_it(show, width, use):
    page = show(mixed_run(), width=width)
    use(row(page, "audio.loose"))
    use(page.locator(".case > summary", has_text="parity[tract]"))
    link = page.get_by_role("link", name="audio.loose.parity[tract]")
    expect(link).to_be_visible()
    address = link.get_attribute("href")
    assert page.url.endswith(address)
    other = show(address=address, width=width)
    expect(other.locator(".case[open] > summary")).to_be_focused()
    expect(other.locator(".case[open] > summary")).to_be_in_viewport()
    expect(other.locator(".case[open] a")).to_have_text("audio.loose.parity[tract]")


@every_reader
def test_the_filters_survive_reload_and_back(show, width, use):
    page = show(troubled_run(), width=width)
    use(kind(page, "wrong values"))
    use(page.locator("#search"))
    page.keyboard.type("timed out")
    expect(listed(page)).to_have_text(["audio.twice"])
    page.reload()
    expect(listed(page)).to_have_text(["audio.twice"])
    expect(page.locator("#search")).to_have_value("timed out")
    page.go_back()
    expect(listed(page)).to_have_text(["audio.twice", "audio.wrong"])
    expect(page.locator("#search")).to_have_value("")
    page.go_back()
    expect(listed(page)).to_have_count(10)
    page.go_forward()
    expect(kind(page, "wrong values")).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize(
    "words",
    [
        "audio.wrong.parity[tract]",
        "FAILED audio.wrong.parity[tract]",
        "'audio.wrong.parity[tract]'",
        "worst at [0, 7]",
        "matmul_7",
        "onnx-reference",
        "fold",
    ],
)
def test_search_finds_and_opens_the_case(show, words):
    page = show(mixed_run())
    page.fill("#search", words)
    expect(listed(page)).to_have_text(["audio.wrong"])
    expect(page.locator(".case:visible a:visible")).to_have_text(["audio.wrong.parity[tract]"])
    expect(page.get_by_text("The search hides 3 of its 4 cases.")).to_be_visible()


def test_search_finds_no_mark_up_and_an_unknown_case_is_said_to_be(show):
    page = show(mixed_run(), "#case=audio.good.gone")
    expect(page.locator("#shown")).to_have_text("This run has no case audio.good.gone")
    page.fill("#search", "samp")
    expect(page.locator("#shown")).to_have_text("Found 0 of 8 models")


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "</noscript>'\"", "a+b=c#d%20 é"])
def test_any_name_shows_as_itself_is_found_and_has_an_address(show, name):
    page = show(run_named(name))
    page.fill("#search", f"audio.{name}.parity")
    expect(listed(page)).to_have_text([f"audio.{name}"])
    assert f"Output {name} disagrees at step 3, the first to fail" in page.locator("h2").all_text_contents()
    assert name in page.locator(".marked text").all_text_contents()
    other = show(address=page.locator("a:visible").get_attribute("href"))
    expect(other.locator("a:visible")).to_have_text(f"audio.{name}.parity[tract]")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", WIDTHS)
def test_ten_engines_and_long_words_fit_the_screen(show, width):
    run = many_engines()
    run.cases += mismatch("x" * 200, node="n" * 300, name="y" * 200)
    page = show(run, width=width)
    page.evaluate("document.querySelectorAll('.model').forEach((model) => (model.open = true))")
    expect(page.locator("figure:visible")).to_have_count(16)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    cells = row(page, "audio.speech_recogniser_0").locator(".cell")
    boxes = [cell.bounding_box() for cell in cells.all()]
    assert len(boxes) == 10
    assert all(box["x"] + box["width"] <= width for box in boxes)
    expect(row(page, "audio.speech_recogniser_1").locator(".cell")).to_have_count(2)


def test_the_key_explains_what_occurs_and_stays_beside_the_rows(show):
    page = show(large_run(80, failing=1))
    expect(page.locator("#key p").first.locator("b")).to_have_text(["✗ failed", "✓ passed", "✓ loads"])
    row(page, "audio.m79").scroll_into_view_if_needed()
    expect(page.locator("#key")).to_be_in_viewport()


def test_a_large_run_counts_every_model_and_unpacks_only_what_is_opened(show):
    page = show(large_run(700, failing=400))
    expect(page.locator("h1")).to_have_text("✗ 400 of 700 models are broken")
    assert (listed(page).count(), page.locator(".case").count()) == (300, 0)
    kind(page, "broken").click()
    expect(page.locator("#shown")).to_have_text("Found 400 of 700 models; the first 300 are listed")
    page.get_by_role("button", name="List the other 100").click()
    expect(listed(page)).to_have_count(400)
    expect(row(page, "audio.m300")).to_be_focused()
    last = show(address="#case=audio.m699.parity[tract]")
    expect(last.get_by_text("left out to keep the page small")).to_be_visible()
    assert last.locator(".case").count() == 4


@pytest.mark.parametrize("width", WIDTHS)
def test_without_scripts_a_failure_can_be_opened_and_read(show, width):
    page = show(mixed_run(), width=width, java_script_enabled=False)
    row(page, "audio.wrong").click()
    text = page.inner_text("body")
    assert all(part in text for part in ["Blame", "prepare: [pin, fold]", mismatch()[-1].rerun])


def test_every_model_can_be_read_where_a_server_forbids_scripts_and_styles(chromium):
    body = html.render(large_run(301, failing=1)).encode()

    class Strict(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'self'")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Strict) as server, chromium.new_page() as page:
        Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()
        row(page, "audio.m0").click()
        text = page.inner_text("body")
    assert all(part in text for part in ["Blame", "prepare: [pin, fold]", "audio.m300"])
