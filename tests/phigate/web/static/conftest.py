import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.phigate.web.static.steps import sign_in

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def browser():
    """Playwright keeps an event loop running in this thread, which no later test must find there."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """visit(gate, page, **query). Afterwards there must have been no script error, alert box or request elsewhere."""
    context, faults = browser.new_context(ignore_https_errors=True), []

    def visit(gate, name, /, **query):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(f"{gate.url}/") or faults.append(request.url))
        page.goto(f"{gate.url}/#{name}?{urlencode(query)}")
        if gate.token:
            sign_in(page, gate.token)
        return page

    yield visit
    context.close()
    assert faults == []
