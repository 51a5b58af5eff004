"""The report in Chromium."""

import shutil

import pytest
from conftest import HOSTILE
from playwright.sync_api import sync_playwright

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
QUIET += " --disable-component-update --disable-sync"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET.split()
        )


@pytest.mark.parametrize("width", [1280, 375])
@pytest.mark.parametrize(
    ("run", "count"), [("empty_folder", 0), ("folder", 1), ("crowded_folder", 15)]
)
def test_the_page_loads_alone_and_fits_the_screen(browser, request, run, count, width):
    address = (request.getfixturevalue(run) / "report.html").as_uri()
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", events.append)
    page.on("dialog", events.append)
    page.on("request", lambda asked: asked.url.startswith("data:") or events.append(asked.url))
    page.goto(address)
    assert events == [address]
    assert page.locator("section").count() == page.locator("#sources a").count() == count
    assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") >= 2 + count
    assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("h1").inner_text().endswith(HOSTILE) and page.title().endswith(HOSTILE)
    assert page.locator("script, h1 *").count() == 0
    page.close()
