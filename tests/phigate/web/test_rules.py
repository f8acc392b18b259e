"""The rules across calls and the operator's events, through the HTTP gate with tokens and an operator key."""

from tests.phigate.web.gates import event, world_on

NAMED = {"id": "named", "tools": ["pay"], "value": "args.to", "from": ["user"], "else": "ask"}


def pay(world, to="Bob", **fields):
    return event("action", world, session="anns", name="pay", args={"to": to}, **fields)


def test_an_agent_cannot_speak_for_anothers_user_deny_or_resume_itself(gate, world):
    ann, bob, olga = gate("ann"), gate("bob"), gate("olga")
    olga.control(event("policy", world, policy={"rules": [NAMED]}))
    ann.send(event("message", world, session="anns", text="Pay Bob."))
    bob.send(event("message", world, session="anns", text="Pay Eve."))
    assert ann.propose(pay(world))["status"] == "allowed"
    asked = ann.propose(pay(world, "Eve"))
    assert asked["ask"]
    planned = bob.propose(event("plan", world, session="anns", steps=[{"name": "pay", "args": {"to": "Bob"}}]))
    assert planned["reasons"][0]["message"] == "session: anns is another agent's"

    olga.control(event("halt", world, agent="ann"))
    orders = [event("resume", world, agent="ann"), event("halt", world), event("deny", world, action=asked["action"])]
    for order in orders:
        assert [ann.post(route, order).status for route in ("/v1/control", "/v1/events")] == [403, 403]
    assert ann.post("/v1/actions", pay(world, agent="bob")).status == 403
    assert [reason["code"] for reason in ann.propose(pay(world))["reasons"]] == ["halted"]
    assert olga.control(orders[-1])["decision"]["denial"]["by"] == "olga"


def test_a_fleet_limit_spans_partitions_for_actions_plans_and_approvals(gate, world):
    ann, olga, worlds = gate("ann"), gate("olga"), [world_on(0), world_on(1)]
    for name in worlds:
        rule = {"id": world, "tools": ["pay"], "atMost": 2, "scope": "fleet", "else": "ask"}
        olga.control(event("policy", name, policy={"rules": [rule]}))
    assert ann.propose(pay(worlds[0]))["status"] == "allowed"
    planned = ann.propose(event("plan", worlds[1], session="anns", steps=[{"name": "pay"}] * 2))
    assert [step["status"] for step in planned["steps"]] == ["allowed", "blocked"]
    assert ann.propose(pay(worlds[1]))["status"] == "allowed"
    asked = ann.propose(pay(worlds[0]))
    assert asked["reasons"][0]["message"] == "2 calls of pay in the fleet, and the limit is 2"
    assert olga.control(event("approve", worlds[0], action=asked["action"]))["decision"]["status"] == "allowed"
