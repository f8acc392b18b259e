"""What is approved is what was read. `gate` is two workers on Kafka, and then `phigate serve`."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from phigate.client import Gate
from tests.phigate.web.gates import claim, deploy, disagree, event, waiting
from tests.phigate.web.static.steps import (
    button,
    confirm,
    dialog,
    expect_accessible,
    expect_notice,
    go,
    hold,
    review,
)

ASKING = {"rules": [{"id": "big-refund", "tools": ["refund"], "require": "args.amount <= 500", "else": "ask"}]}


def latest(gate, decision):
    found = gate("viewer").read("decision", world=decision["world"], action=decision["action"])
    return found["status"], found["revision"]


def entry(page, tool):
    return page.locator(".entry").filter(has=page.get_by_role("heading", name=tool))


def test_a_waiting_agent_hears_an_approval_and_a_denial(gate, visit, world):
    gate("olga").control(event("policy", world, policy=ASKING))
    page = visit(gate("olga"), "queue", world=world)
    with Gate.http(gate.urls[-1], gate.secrets["bob"], world=world) as agent, ThreadPoolExecutor(1) as thread:

        def answer(amount, verb, reason):
            call = thread.submit(agent.propose, "refund", {"amount": amount}, wait_for_approval=90)
            review(page, verb, page.locator(".entry", has_text=str(amount)))
            expect(dialog(page)).to_contain_text("big-refund")
            page.get_by_label("Why").fill(reason)
            assert not call.done()
            confirm(page, verb)
            return call.result()

        approved = answer(987_001, "Approve", "the parcel was lost")
        expect_notice(page, f"Approved: refund in {world}")
        denied = answer(987_002, "Deny", "offer a voucher")
        expect_notice(page, f"Denied: refund in {world}")
    assert (approved.status, approved.approval.by, approved.approval.reason) == (
        "allowed",
        "olga",
        "the parcel was lost",
    )
    assert (denied.status, denied.denial.by, denied.denial.reason) == ("blocked", "olga", "offer a voucher")
    page.mouse.move(0, 0)
    expect(page.locator("main")).to_contain_text("No one is waiting")


def test_an_approval_is_refused_if_the_action_was_decided_again(gate, visit, world):
    gate("monitor").send(claim(world))
    block = waiting(gate("ann"), world, reliesOn=[{"entity": "service:api", "attribute": "replicas"}])
    page = visit(gate("olga"), "queue", world=world)
    review(page, "Approve")
    page.get_by_label("Why").fill("a hotfix")
    disagree(gate, world)
    gate("olga").control(event("approve", world, action=block["action"]))
    expect(dialog(page)).not_to_contain_text("sources disagree")
    confirm(page, "Approve")
    expect(dialog(page).locator(".problem")).to_contain_text("Refused")
    expect(dialog(page)).to_contain_text("sources disagree")
    expect(page.get_by_label("Why")).to_have_value("a hotfix")
    assert latest(gate, block) == ("blocked", 2)
    expect_accessible(page)
    confirm(page, "Approve")
    expect_notice(page, "Approved")
    assert latest(gate, block) == ("allowed", 3)


def test_a_resolution_is_refused_if_the_source_has_changed_its_value(gate, visit, world):
    def claims():
        [contradiction] = gate("viewer").read("contradictions", world=world)
        return [each["value"] for each in contradiction["claims"]]

    disagree(gate, world)
    page = visit(gate("olga"), "world", world=world)
    review(page, "Resolve", page.locator("#contradictions .line", has_text="inventory"))
    expect(dialog(page)).to_contain_text("replicas becomes 5")
    gate("inventory").send(claim(world, attributes={"replicas": 0}))
    confirm(page, "Resolve")
    expect(dialog(page).locator(".problem")).to_contain_text("Refused")
    expect(dialog(page)).to_contain_text("replicas becomes 0")
    assert claims() == [3, 0]
    confirm(page, "Resolve")
    expect_notice(page, "Resolved")
    expect(page.locator("#terms .certainty")).to_contain_text("1.00")
    [kept] = gate("viewer").read("entity", world=world, entity="service:api")["claims"]
    assert (kept["source"], kept["value"]) == ("inventory", 0)


def test_a_late_reply_does_not_take_over_another_actions_dialog(gate, visit, world):
    first, second = (waiting(gate("ann"), world, name=name) for name in ("first", "second"))
    page = visit(gate("olga"), "queue", world=world)
    slow = hold(page, "action")
    button(entry(page, "first"), "Approve…").click()
    request = slow()
    button(dialog(page), "Close").click()
    review(page, "Approve", entry(page, "second"))
    with page.expect_request_finished(lambda finished: first["action"] in finished.url):
        request.continue_()
    confirm(page, "Approve")
    expect_notice(page, "Approved: second")
    assert (latest(gate, first), latest(gate, second)) == (("blocked", 1), ("allowed", 2))


def test_a_dialog_names_its_world_and_closes_with_its_page(gate, visit, world):
    block = waiting(gate("ann"), world)
    page = visit(gate("olga"), "queue", world=f"{world}-other")
    go(page, "queue", world=world)
    review(page, "Approve")
    expect(dialog(page).get_by_role("heading")).to_have_text(f"Approve deploy in {world}?")
    page.go_back()
    expect(page.locator("h1")).to_contain_text(f"{world}-other")
    expect(dialog(page)).to_have_count(0)
    assert latest(gate, block) == ("blocked", 1)


def test_pressing_enter_again_gives_a_dialog_to_read(gate, visit, world):
    block = waiting(gate("ann"), world)
    page, sent = visit(gate("olga"), "queue", world=world), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request))
    button(page, "Approve…").press("Enter")
    page.keyboard.press("Enter")
    expect(button(dialog(page), "Approve")).to_be_enabled()
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(button(page, "Approve…")).to_be_focused()
    assert (sent, latest(gate, block)) == ([], ("blocked", 1))


def test_a_slow_or_lost_reply_is_not_known_yet_and_then_approved(gate, visit, world):
    block = waiting(gate("ann"), world)
    page = visit(gate("olga"), "queue", world=world)
    review(page, "Approve")
    slow = hold(page, "control")
    confirm(page, "Approve")
    assert slow().fetch().ok
    assert latest(gate, block) == ("allowed", 2)
    expect(dialog(page)).to_contain_text("Not known yet")
    slow().abort()
    expect(page.locator("#notices p")).to_have_text(f"Approved: deploy in {world}.")


def test_approving_for_an_agent_that_has_stopped_waiting_warns_that_nothing_will_run(gate, visit, world):
    block = waiting(gate("ann"), world, seconds=3)
    page = visit(gate("olga"), "action", world=world, action=block["action"])
    review(page, "Approve")
    expect(dialog(page).locator(".warning")).to_contain_text("Nothing will run")
    confirm(page, "Approve")
    expect(page.get_by_label("I understand")).to_be_focused()
    assert latest(gate, block) == ("blocked", 1)

    gate("ann").send(event("outcome", world, action=block["action"], ok=False))
    page.get_by_label("I understand").check()
    confirm(page, "Approve")
    expect(dialog(page).locator(".problem")).to_contain_text("Refused")
    expect(button(dialog(page), "Approve")).to_have_count(0)
    assert latest(gate, block) == ("blocked", 1)


def test_each_kind_of_halt_blocks_shows_on_every_page_and_is_resumed(gate, visit, world):
    def codes(agent, where, session):
        decision = gate(agent).propose(event("action", where, session=session, name="write"))
        return [reason["code"] for reason in decision["reasons"]]

    callers = [("ann", world, "s"), ("ann", world, "t"), ("bob", world, "u"), ("bob", f"{world}-other", "u")]
    assert [codes(*caller) for caller in callers] == [[]] * 4
    page = visit(gate("olga"), "session", world=world, session="s")
    for reach, (opener, scope, told) in enumerate(
        [
            ("Halt the session…", "session", f"session s in {world}"),
            ("Halt the agent…", "agent", f"agent ann in {world}"),
            ("Halt…", "world", f"world {world}"),
            ("Halt…", "fleet", "the whole fleet"),
        ],
        start=1,
    ):
        button(page, opener).click()
        page.get_by_label("What to halt").select_option(scope)
        page.get_by_label("Why").fill("a drill")
        confirm(page, f"Halt the {scope}")
        expect(page.locator("#halts")).to_contain_text(f"Halted: {told}, by olga")
        assert ["halted" in codes(*caller) for caller in callers] == [n < reach for n in range(4)]
        if scope == "fleet":
            for name in ("queue", "search", "fleet"):
                go(page, name)
                expect(page.locator("#halts")).to_contain_text(told)
            expect(page.locator("#halted")).to_contain_text("a drill")
            expect_accessible(page)
        review(page, "Resume", page.locator("#halts"))
        confirm(page, "Resume")
        expect(page.locator("#halts")).to_have_text("Nothing is halted")
    assert [codes(*caller) for caller in callers] == [[]] * 4


def test_a_halt_of_a_misspelt_name_is_questioned(serve, visit, world):
    serve("ann").propose(deploy(world))
    page = visit(serve("olga"), "world", world=world)
    button(page, "Halt…").click()
    page.get_by_label("What to halt").select_option("agent")
    page.get_by_role("textbox", name="Agent", exact=True).fill("Ann")
    # The gate's answer is fetched beforehand, since the desk gives up on a slow one.
    page.route("**/v1/search?*agent=Ann*", lambda request: request.fulfill(response=answer))
    answer = page.request.get(
        f"{serve.urls[0]}/v1/search?world={world}&agent=Ann",
        headers={"Authorization": f"Bearer {serve.secrets['olga']}"},
    )
    confirm(page, "Halt the agent")
    expect(dialog(page).locator(".problem")).to_contain_text(f"has not seen agent Ann in {world}")
    assert serve("olga").read("attention")["halts"] == []


def test_a_block_links_to_the_action_in_doubt_and_an_operator_ends_the_doubt(serve, visit, world):
    doubtful = serve("ann").propose(deploy(world, name="roll_out", lease=600))
    serve("ann").send(event("outcome", world, action=doubtful["action"], ok=None))
    belief = {"entity": serve("viewer").read("doubts", world=world)[0]["entities"][0], "attribute": "status"}
    check = event("action", world, session="s", name="announce", reliesOn=[belief])
    block = serve("bob").propose(check)
    page = visit(serve("olga"), "action", world=world, action=block["action"])
    page.get_by_role("link", name=doubtful["action"]).first.click()
    expect(page.locator("#action")).to_contain_text("outcome unknown")
    expect(page.locator("#doubts")).to_contain_text("unknown")
    go(page, "world", world=world)
    review(page, "Report", page.locator("#doubts"))
    page.get_by_label("It happened").check()
    confirm(page, "Report")
    expect_notice(page, f"Reported: roll_out in {world} succeeded")
    assert serve("bob").propose(check | {"id": "again"})["status"] == "allowed"
