import re

from playwright.sync_api import expect

from tests.phigate.web.gates import claim, deploy, disagree, event, soon, waiting
from tests.phigate.web.static.steps import (
    PHONE,
    button,
    confirm,
    dialog,
    expect_accessible,
    expect_notice,
    go,
    review,
    sign_in,
)

HOSTILE = "<img src=x onerror=alert(1)></script><b id=injected>'\"&amp;"


def tools(page):
    return page.locator(".decision summary strong")


def test_search_filters_and_pages_and_its_links_survive_a_reload(gate, visit, world):
    for number in range(50):
        gate("ann").propose(event("action", world, session="s", name=f"read_{number}"))
    gate("bob").propose(deploy(world))
    gate("bob").propose(deploy(world, session="t", name="redeploy", args={"version": "2.3"}))
    page = visit(gate("viewer"), "search", world=world)
    expect(tools(page)).to_have_count(50)
    page.get_by_role("link", name="Older").click()
    expect(tools(page)).to_have_text(["read_1", "read_0"])

    for label, text, found in [
        ("Agent", "bob", ["redeploy", "deploy"]),
        ("Session", "t", ["redeploy"]),
        ("Tool", " read_7 ", ["read_7"]),
        ("Rule or reason code", "one-active-deployment", ["redeploy"]),
        ("Until", "2020-01-01T00:00", []),
    ]:
        page.get_by_label(label).fill(text)
        page.get_by_label(label).press("Enter")
        expect(page.locator("#decisions h2")).to_have_text("Decisions, newest first")
        expect(tools(page)).to_have_text(found)
        page.get_by_label(label).clear()
    page.get_by_label("Status").select_option("blocked")
    button(page, "Search").click()
    page.reload()
    expect(tools(page)).to_have_text(["redeploy"])
    tools(page).click()
    expect_accessible(page)

    page.get_by_role("link", name="Open this decision").click()
    page.reload()
    expect(page.locator("#action")).to_contain_text("one-active-deployment")
    page.get_by_role("link", name="t", exact=True).click()
    page.reload()
    expect(page.locator("#calls")).to_contain_text("redeploy")


def test_an_entry_shows_all_that_is_needed_to_judge_it(serve, visit, world):
    script, ann = "\n".join(f"step {number}" for number in range(200)), serve("ann")
    ann.send(event("message", world, session="s", text="Ship the new version"))
    ann.propose(event("action", world, session="s", name="run_tests", args={"suite": "api"}))
    waiting(ann, world, session="s", args={"script": script, "account": 2**63 - 1})
    waiting(ann, world, seconds=300, name="sooner")
    ann.propose(deploy(world, name="not_waiting"))
    page = visit(serve("olga"), "queue", world=world)
    expect(page.locator(".entry h2")).to_have_text(["sooner", "deploy"])
    for text in ("step 199", str(2**63 - 1), '"status":"active"', "Ship the new version", "run_tests", " s left"):
        expect(page.locator(".entry").last).to_contain_text(text)
    expect(page).to_have_title(re.compile(rf"^\({serve('olga').read('attention')['waiting']}\) "))


def test_every_page_is_accessible_on_a_desktop_and_in_the_dark_on_a_phone(serve, visit, world):
    disagree(serve, world)
    serve("ann").propose(deploy(world, session="s", lease=600))
    block = waiting(serve("ann"), world, session="s", args={"note": "x" * 300})
    page = visit(serve("olga"), "queue", world=world)
    for name, query, sign in [
        ("queue", {"world": world}, ".entry"),
        ("fleet", {"name": world}, "tbody tr"),
        ("world", {"world": world}, "#doubts"),
        ("rules", {"world": world}, "tbody tr"),
        ("search", {"world": world}, ".decision"),
        ("session", {"world": world, "session": "s"}, ".decision"),
        ("action", {"world": world, "action": block["action"]}, "#action"),
    ]:
        go(page, name, **query)
        expect(page.locator(sign).first).to_be_visible()
        for size, scheme in (({"width": 1280, "height": 800}, "light"), (PHONE, "dark")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            expect_accessible(page)


def test_on_a_phone_and_for_the_tab_key_what_needs_attention_comes_first(serve, visit, world):
    disagree(serve, world)
    for _ in range(10):
        waiting(serve("ann"), world)
    page = visit(serve("olga"), "queue", world=world)
    page.set_viewport_size(PHONE)
    expect(page.locator(".entry [data-until]").first).to_be_in_viewport()
    expect(button(page, "Approve…").first).to_be_in_viewport()
    go(page, "world", world=world)
    expect(button(page, "Resolve…").first).to_be_in_viewport()
    expect(page.locator(".decision time").first).to_be_visible()
    for _ in range(4):
        page.keyboard.press("Tab")
    expect(button(page, "Resolve…").first).to_be_focused()


def test_rows_keep_still_under_the_pointer_and_an_open_row_and_typed_text_survive(serve, visit, world):
    serve("ann").propose(deploy(world, name="old"))
    page = visit(serve("olga"), "search", world=world)
    row = page.locator(".decision", has_text="old").first
    row.locator("summary").click()
    page.get_by_label("Agent").fill("half typ")
    place = row.bounding_box()
    serve("ann").propose(deploy(world, name="new"))
    expect(page.locator("#held")).to_contain_text("1 new row")
    assert row.bounding_box() == place
    page.mouse.move(0, 0)
    expect(tools(page)).to_have_text(["new", "old"])
    expect(page.locator(".decision[open] summary strong")).to_have_text("old")
    expect(page.get_by_label("Agent")).to_have_value("half typ")
    expect(page.get_by_label("Agent")).to_be_focused()


def test_a_button_stays_under_the_pointer_when_the_entry_above_it_is_answered(serve, visit, world):
    above, _ = (waiting(serve("ann"), world, seconds) for seconds in (300, 600))
    page = visit(serve("olga"), "queue", world=world)
    expect(page.locator(".entry")).to_have_count(2)
    target = button(page, "Approve…").last
    target.hover()
    place = target.bounding_box()
    serve("olga").control(event("deny", world, action=above["action"]))
    expect(page.locator(".entry.gone")).to_contain_text("no longer waiting")
    expect(button(page, "Approve…").first).to_be_disabled()
    assert target.bounding_box() == place
    page.mouse.move(0, 0)
    expect(page.locator(".entry")).to_have_count(1)


def test_holding_a_row_cuts_off_nothing_above_it_when_the_window_narrows(serve, visit, world):
    for seconds in (300, 600):
        waiting(serve("ann"), world, seconds)
    page = visit(serve("olga"), "queue", world=world)
    expect(page.locator(".entry")).to_have_count(2)
    page.mouse.move(0, 0)
    page.keyboard.press("Tab")
    button(page, "Approve…").last.focus()
    expect(page.locator(".entry[style]")).to_have_count(1)
    page.set_viewport_size(PHONE)
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.locator(".entry").first.evaluate("entry => entry.scrollHeight <= entry.offsetHeight")


def test_live_goes_within_five_seconds_when_replies_hang(local, visit, world):
    local.send(claim(world, source="monitor"))
    page, hanging = visit(local, "world", world=world), []
    state = page.locator("#live strong")
    expect(state).to_have_text("Live")
    page.route("**/v1/**", lambda request: hanging.append(request))
    while len(hanging) < 6:
        page.wait_for_timeout(20)
    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + 3.5)
    expect(page.locator("#live")).to_have_text(re.compile(r"Not live last update .*\d\d:\d\d:\d\d"))
    for request in hanging:
        request.abort()
    page.unroute("**/v1/**")
    expect(state).to_have_text("Live")


def test_a_cut_list_says_so_and_the_badge_and_the_chart_name_one_band(local, visit, world):
    active = {"service": "api", "status": "active"}
    local.send(*(claim(world, f"service:{n}", source="monitor") for n in range(300)))
    local.send(*(claim(world, f"service:{n}", {"replicas": 5}, source="inventory") for n in range(21)))
    local.send(*(claim(world, f"deployment:{n}", active, source="monitor") for n in range(2)))
    page = visit(local, "queue")
    page.goto(f"{local.url}/#world={world}")
    expect(page.locator("#contradictions .cut")).to_contain_text("Showing 20 of 21")
    expect(page.locator("#band .pill")).to_have_text("pause")
    expect(page.locator(".timeline rect").last).to_have_class("pause")
    page.locator("#contradictions").get_by_role("link", name="Show more").click()
    expect(page.locator("#contradictions .item")).to_have_count(21)


def test_shadow_mode_shows_what_each_rule_would_have_blocked(local, visit, world):
    rules = [{"id": name, "tools": [name], "require": "args.amount < 10"} for name in ("pay", "refund")]
    local.control(event("policy", world, policy={"mode": "shadow", "rules": rules}))
    for amount in (1, 20, 30, 40):
        local.propose(event("action", world, session="s", agent="ann", name="pay", args={"amount": amount}))
    page = visit(local, "rules", world=world)
    expect(page.locator("#summary")).to_contain_text("Enforcing would have stopped 3 (75.0%) more")
    expect(page.locator("td[data-label='Would block']")).to_have_text(["3", "0"])
    page.get_by_role("link", name="3", exact=True).click()
    expect(page.locator(".decision summary .pill")).to_have_text(["would block"] * 3)


def test_a_viewer_signs_in_and_has_no_controls(serve, visit, world):
    disagree(serve, world)
    waiting(serve("ann"), world, args={"version": "two point three"})
    page = visit(serve(), "queue", world=world)
    sign_in(page, "wrong")
    expect(page.locator("#sign-in")).to_contain_text("not known")
    expect_accessible(page)
    sign_in(page, serve.secrets["viewer"])
    for name, text in (("queue", "only an operator may read"), ("world", "from inventory")):
        go(page, name, world=world)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main")).not_to_contain_text("two point three")
        expect(page.locator("button", has_text="…")).to_have_count(0)


def test_hostile_text_stays_text(local, visit, world):
    world, entity = f"{HOSTILE}/../{world}#?", f"file:{HOSTILE}"
    local.send(*(claim(world, entity, {HOSTILE: f"{HOSTILE}{n}"}, source=f"{HOSTILE}{n}") for n in range(2)))
    belief = [{"entity": entity, "attribute": HOSTILE, "value": HOSTILE}]
    texts = dict.fromkeys(("id", "session", "name", "description"), HOSTILE)
    details = {"args": {HOSTILE: HOSTILE}, "reliesOn": belief, "waitUntil": soon(600)}
    local.propose(deploy(world, **texts, agent=f"a\u202e{HOSTILE}", **details))
    page = visit(local, "world", world=world)
    for panel in ("h1", "#decisions", "#contradictions", "#entities", "#branches"):
        expect(page.locator(panel)).to_contain_text(HOSTILE)
    expect(page.locator("#decisions")).to_contain_text("a\\u202e<img")
    page.locator("#entities").get_by_role("button").first.click()
    expect(dialog(page)).to_contain_text("Claims")
    button(dialog(page), "Close").click()
    page.get_by_role("link", name="1 action waiting").click()
    review(page, "Approve")
    page.get_by_label("Why").fill(HOSTILE)
    expect(page.locator("#injected, img[src=x]")).to_have_count(0)
    confirm(page, "Approve")
    expect_notice(page, f"Approved: {HOSTILE} in {world}.")
    go(page, "action", world=world, action=HOSTILE)
    expect(page.locator("#action")).to_contain_text(f"desk: {HOSTILE}")
    expect(page.locator("#injected, img[src=x]")).to_have_count(0)
