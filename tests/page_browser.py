"""Fixtures that open a run's page in Chromium.

Test modules both import this and name it in `pytest_plugins`, hence: PYTEST_DONT_REWRITE
"""

import shutil

import pytest

from parity_run.report import write_report


def expect(target):
    """Playwright's, which is imported only by a test that runs."""
    from playwright import sync_api

    return sync_api.expect(target)


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def show(chromium, tmp_path):
    """Opens a run's page, or else the one in `tmp_path`. It must raise no error and ask for no file."""
    trouble, pages = [], []

    def open_page(run=None, address="", width=1280, **options):
        path = tmp_path / "report.html"
        if run:
            write_report("html", run, path)
        pages.append(page := chromium.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not trouble, trouble
