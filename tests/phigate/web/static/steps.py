"""What an operator does on a page, and what is checked on each."""

from urllib.parse import urlencode

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 844}


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def go(page, name, /, **query):
    page.goto(f"{page.url.partition('#')[0]}#{name}?{urlencode(query)}")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def dialog(page):
    return page.locator("dialog.sheet")


def review(page, verb, within=None):
    """Opens a dialog, and returns once it can be confirmed."""
    button(within or page.locator("main"), f"{verb}…").click()
    expect(button(dialog(page), verb)).to_be_enabled()


def confirm(page, label):
    button(dialog(page), label).click()


def expect_notice(page, text):
    expect(page.locator("#notices")).to_contain_text(text)


def hold(page, route):
    """Keeps the page's next request to a route from leaving. The function that it returns waits for that request."""
    held = []
    page.route(f"**/v1/{route}?*", lambda request: held.append(request), times=1)

    def request():
        while not held:
            page.wait_for_timeout(20)
        return held[0]

    return request


def expect_accessible(page):
    results = Axe().run(page)
    assert results.violations_count == 0, results.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
