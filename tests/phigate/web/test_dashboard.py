import shutil
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from phigate.client import Gate
from tests.phigate.web.gates import claim, deploy, event

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "<img src=x onerror=alert(1)></script><b id=injected>'\"&amp;"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "the dashboard's tests need Chromium on PATH"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a world's page. Afterwards it must have had no script error, no alert box and no request elsewhere."""
    context, faults = browser.new_context(), []

    def visit(gate, world):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(gate.url) or faults.append(request.url))
        page.goto(f"{gate.url}/#{urlencode({'world': world})}")
        if gate.token:
            sign_in(page, gate.token)
        return page

    yield visit
    context.close()
    assert faults == []


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def disagree(pair, world):
    pair("monitor").send(claim(world, attributes={"replicas": 3}))
    pair("inventory").send(claim(world, attributes={"replicas": 5}))


def ask_to_approve(page):
    page.locator(".decision summary", has=page.locator(".pill.blocked")).click()
    page.get_by_role("button", name="Approve…").click()
    expect(page.get_by_label("Why")).to_be_visible()


def test_an_operator_approves_in_the_browser_and_the_waiting_agent_goes_ahead(pair, visit, world):
    pair("ann").propose(deploy(world))
    page = visit(pair("olga", 0), world)
    with Gate.http(pair.urls[1], pair.secrets["bob"], world=world) as gate, ThreadPoolExecutor(1) as agent:
        details = {"effects": deploy(world)["effects"], "wait_for_approval": 90}
        waiting = agent.submit(gate.propose, "deploy", {"version": "2.3"}, **details)
        ask_to_approve(page)
        expect(page.locator("#sheet")).to_contain_text("one-active-deployment")
        expect(page.locator("#sheet")).to_contain_text('{"version":"2.3"}')
        page.get_by_label("Why").fill("a hotfix")
        assert not waiting.done()
        page.get_by_role("button", name="Approve", exact=True).click()
        decision = waiting.result()
    assert (decision.status, decision.revision) == ("allowed", 2)
    assert (decision.approval.by, decision.approval.reason) == ("olga", "a hotfix")
    expect(page.locator("#notice")).to_contain_text("is approved")
    expect(page.locator("#decisions")).to_contain_text("approved by olga")


def test_an_approval_that_the_gate_rejects_is_shown_as_not_done(pair, visit, world):
    pair("ann").propose(deploy(world))
    blocked = pair("bob").propose(deploy(world))
    page = visit(pair("olga"), world)
    ask_to_approve(page)
    pair("bob").send(event("outcome", world, action=blocked["action"], ok=False))
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator("#notice")).to_contain_text("Not done")
    assert pair("bob").read("decision", world=world, action=blocked["action"])["status"] == "blocked"


def test_phi_follows_a_contradiction_and_an_operator_resolves_it(pair, visit, world):
    page = visit(pair("olga"), world)
    expect(page.locator("#empty")).to_contain_text("no event yet")
    disagree(pair, world)
    expect(page.locator("#terms .certainty")).to_contain_text("0.00")
    expect(page.locator("#branches")).to_contain_text("assumes service:api · replicas = 5")
    expect(page.locator("#timeline path")).to_have_count(6)
    page.locator("#contradictions .row", has_text="inventory").get_by_role("button").click()
    page.get_by_role("button", name="Resolve", exact=True).click()
    expect(page.locator("#notice")).to_contain_text("is resolved")
    expect(page.locator("#terms .certainty")).to_contain_text("1.00")
    [kept] = pair("viewer").read("entity", world=world, entity="service:api")["claims"]
    assert (kept["source"], kept["value"]) == ("inventory", 5)


def test_a_viewer_signs_in_filters_decisions_and_has_no_controls(pair, visit, world):
    disagree(pair, world)
    allowed, _ = pair("ann").propose(deploy(world)), pair("ann").propose(deploy(world))
    page = visit(pair(), world)
    sign_in(page, "wrong")
    expect(page.locator("#sign-in")).to_contain_text("not known")
    sign_in(page, pair.secrets["viewer"])
    expect(page.locator(".decision .pill")).to_have_text(["blocked", "allowed"])
    expect(page.locator("#contradictions")).to_contain_text("from inventory")
    expect(page.locator("button", has_text="…")).to_have_count(0)
    page.get_by_label("Blocked only").check()
    expect(page.locator(".decision .pill")).to_have_text(["blocked"])
    page.get_by_label("Find an action").fill(allowed["action"])
    expect(page.locator(".decision .pill")).to_have_text(["allowed"])


def test_hostile_text_stays_text(local, visit, world):
    world, entity = f"{HOSTILE}/../{world}#?", f"file:{HOSTILE}"
    local.send(*(claim(world, entity, {HOSTILE: f"{HOSTILE}{n}"}, source=f"{HOSTILE}{n}") for n in range(2)))
    belief = [{"entity": entity, "attribute": HOSTILE, "value": HOSTILE}]
    texts = dict.fromkeys(("id", "session", "name", "description"), HOSTILE)
    local.propose(deploy(world, **texts, agent=f"a\u202e{HOSTILE}", reliesOn=belief))
    page = visit(local, world)
    for panel in ("world", "decisions", "contradictions", "entities", "branches"):
        expect(page.locator(f"#{panel}")).to_contain_text(HOSTILE)
    expect(page.locator("#decisions")).to_contain_text("a\\u202e<img")
    page.locator("#entities").get_by_role("button").first.click()
    expect(page.locator("#sheet h2")).to_have_text(entity)
    expect(page.locator("#injected, img[src=x]")).to_have_count(0)
    page.get_by_role("button", name="Close").click()
    ask_to_approve(page)
    page.get_by_label("Why").fill(HOSTILE)
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator("#notice")).to_have_text(f"{HOSTILE} is approved.")
    expect(page.locator("#decisions")).to_contain_text(f"dashboard: {HOSTILE}")
    expect(page.locator("#injected, img[src=x]")).to_have_count(0)


def test_the_page_says_when_it_is_not_live(local, visit, world):
    local.send(claim(world, source="monitor"))
    page = visit(local, world)
    expect(page.locator("#status")).to_have_text("Live")
    page.context.set_offline(True)
    expect(page.locator("#status")).to_contain_text("Not live")
    page.context.set_offline(False)
    expect(page.locator("#status")).to_have_text("Live")
