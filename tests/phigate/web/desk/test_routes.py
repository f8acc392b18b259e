import pytest

from tests.phigate.web.gates import claim, deploy, event, soon, waiting

ONE_DEPLOYMENT = {
    "id": "one",
    "severity": "critical",
    "kind": "deployment",
    "where": 'self.status == "active"',
    "atMost": 1,
}


def ids(decisions):
    return [decision["action"] for decision in decisions]


@pytest.mark.parametrize("name", ["viewer", "ann", "monitor"])
def test_no_one_but_an_operator_controls(gate, world, name):
    action = waiting(gate("ann"), world)["action"]
    controls = {
        "approve": {"action": action},
        "deny": {"action": action},
        "halt": {},
        "resume": {},
        "policy": {"policy": {}},
        "resolve": {"entity": "service:api", "attribute": "replicas", "source": "monitor"},
    }
    for route in ("/v1/control", "/v1/events"):
        for kind, fields in controls.items():
            assert gate(name).post(route, event(kind, world, **fields)).status == 403
    assert gate(name).read("decision", world=world, action=action)["revision"] == 1


def test_control_says_whether_the_event_was_applied(gate, world):
    olga, action = gate("olga"), waiting(gate("ann"), world)["action"]
    refused = olga.post("/v1/control", event("approve", world, action="unknown"))
    assert (refused.status, "has no action unknown" in refused.body["error"]) == (409, True)
    assert olga.post("/v1/control", claim(world)).status == 400
    decision = olga.control(event("approve", world, action=action, revision=1))["decision"]
    assert (decision["status"], decision["approval"]["by"]) == ("allowed", "olga")


def test_search_takes_each_filter_and_pages_on_any_worker(gate, world):
    first = gate("ann").propose(deploy(world, session="s"))
    second = gate("bob").propose(deploy(world))
    third = gate("ann").propose(event("action", world, session="s", name="100% 'sure'"))
    viewers = [gate("viewer", worker) for worker in range(len(gate.urls))]
    for viewer in viewers:
        assert ids(viewer.current("search", world=world)["decisions"]) == ids([third, second, first])
    for filters, expected in [
        ({"agent": "bob"}, [second]),
        ({"session": "s"}, [third, first]),
        ({"tool": "100% 'sure'"}, [third]),
        ({"tool": "%"}, []),
        ({"status": "blocked"}, [second]),
        ({"status": "allowed", "tool": "deploy"}, [first]),
        ({"reason": "one-active-deployment"}, [second]),
        ({"reason": second["reasons"][0]["code"]}, [second]),
        ({"since": second["at"], "until": third["at"]}, [second]),
        ({"since": soon(60)}, []),
    ]:
        assert ids(viewers[0].read("search", world=world, **filters)["decisions"]) == ids(expected), filters
    page = viewers[0].read("search", world=world, limit=2)
    rest = viewers[-1].read("search", world=world, limit=2, before=page["next"])
    assert (ids(rest["decisions"]), rest["next"]) == (ids([first]), None)
    for bad in ({"before": "é"}, {"before": "e30="}, {"since": "yesterday"}, {"status": "lost"}):
        assert viewers[0].get("/v1/search", **bad).status == 400


def test_a_story_has_the_calls_in_order_with_outcomes_and_charges(gate, world):
    gate("olga").control(event("policy", world, policy={"budgetCounts": "all", "defaultTrust": 0.5}))
    calls = [gate("ann").propose(deploy(world, session="s", name=name)) for name in ("build", "ship", "ship")]
    gate("bob").send(event("outcome", world, action=calls[2]["action"], ok=True))
    gate("ann").send(*(event("outcome", world, action=calls[n]["action"], ok=ok) for n, ok in enumerate([True, None])))
    gate("ann").propose(deploy(world))
    story = gate("olga").current("session", world=world, session="s")
    told = [(call["decision"]["action"], call["decision"]["outcome"]) for call in story["calls"]]
    assert [(action, outcome and outcome["ok"]) for action, outcome in told] == list(
        zip(ids(calls), [True, None, None], strict=True)
    )
    assert [bool(outcome) for _, outcome in told] == [True, True, False]
    assert [(row["tool"], row["calls"]) for row in story["spending"]] == [("ship", 2), ("build", 1)]
    assert sum(row["charged"] for row in story["spending"]) == pytest.approx(5 - story["budgetLeft"], abs=1e-3)
    assert story["budgetLeft"] < 5


def test_shadow_mode_counts_what_each_rule_would_have_blocked(gate, world):
    olga = gate("olga")
    assert (olga.read("policy", world=world)["own"], olga.read("policy", world="*")["mode"]) == (False, "enforce")
    olga.control(event("policy", world, policy={"mode": "shadow", "constraints": [ONE_DEPLOYMENT]}))
    for dry_run in (False, False, False, True):
        gate("ann").propose(deploy(world, dryRun=dry_run))
    counts = olga.current("rules", world=world)
    assert counts["actions"] == {"allowed": 1, "wouldBlock": 2}
    assert [(row["wouldBlock"], row["blocked"]) for row in counts["rules"] if row["rule"] == "one"] == [(2, 0)]
    policy = olga.read("policy", world=world)
    assert (policy["own"], policy["mode"], policy["policy"]["constraints"][0]["id"]) == (True, "shadow", "one")


def test_a_token_for_some_worlds_sees_no_others(gate, world):
    nora, olga, own = gate("nora"), gate("olga"), {"north", "north-east"}
    blocks = {name: waiting(gate("ann"), name) for name in (*own, world)}
    olga.control(event("halt", world, agent="bob"))
    assert world in {row["world"] for row in olga.current("fleet", name=world)["worlds"]}

    attention, queue, fleet = nora.current("attention"), nora.read("queue"), nora.read("fleet")
    assert {entry["decision"]["world"] for entry in queue["waiting"]} == own
    assert (attention["waiting"], attention["halts"]) == (len(queue["waiting"]), [])
    assert ({row["world"] for row in fleet["worlds"]}, fleet["total"], sum(fleet["bands"].values())) == (own, 2, 2)
    assert {decision["world"] for decision in nora.read("search")["decisions"]} == own
    assert nora.read("search", action=blocks[world]["action"])["decisions"] == []
    assert sum(nora.read("rules")["actions"].values()) == len(nora.read("search")["decisions"])

    named = {"action": {"action": blocks[world]["action"]}, "session": {"session": blocks[world]["session"]}}
    for route in ("queue", "search", "rules", "policy", "doubts", "action", "session"):
        for other in (world, "*"):
            assert nora.get(f"/v1/{route}", world=other, **named.get(route, {})).status == 403, route
    for control in (
        event("approve", world, action=blocks[world]["action"]),
        event("resume", world),
        event("halt", "*"),
    ):
        assert nora.post("/v1/control", control).status == 403
    olga.control(event("resume", world, agent="bob"))


def test_a_waiting_action_shows_the_effects_that_its_tools_policy_works_out(gate, world):
    effect = {"op": "set", "entity": "order:${args.order}", "attributes": {"paidWith": "${args.card}"}}
    asking = {"id": "all", "tools": ["pay"], "require": "false", "else": "ask"}
    policy = {"tools": {"pay": {"effects": [effect]}}, "rules": [asking], "redact": ["card"]}
    gate("olga").control(event("policy", world, policy=policy))
    args = {"order": "7", "card": "4111 1111"}
    block = gate("ann").propose(event("action", world, session="s", name="pay", args=args, waitUntil=soon(600)))
    expected = [{"op": "set", "entity": "order:7", "attributes": {"paidWith": "[redacted]"}}]
    for olga in (gate("olga", worker) for worker in range(len(gate.urls))):
        assert olga.current("action", world=world, action=block["action"])["toolEffects"] == expected
        assert olga.read("queue", world=world)["waiting"][0]["toolEffects"] == expected


def test_the_fleet_has_the_worst_world_first(gate, world):
    names = {trouble: f"{world}-{trouble}" for trouble in ("none", "waits", "violation")}
    gate("monitor").send(claim(names["none"]))
    waiting(gate("ann"), names["waits"])
    active = {"service": "api", "status": "active"}
    gate("monitor").send(*(claim(names["violation"], f"deployment:{n}", active) for n in range(2)))
    gate("viewer").read("world", world=names["violation"])
    rows = gate("viewer").current("fleet", name=world)["worlds"]
    assert [(row["world"], row["band"], row["waiting"]) for row in rows] == [
        (names["violation"], "pause", 0),
        (names["waits"], "healthy", 1),
        (names["none"], "healthy", 0),
    ]


def test_under_redaction_only_a_repeat_of_the_action_gets_its_result_whole(gate, world):
    ann, viewer, result = gate("ann"), gate("viewer"), {"echo": "paid by 4111 1111"}
    action = event("action", world, session="s", name="pay", args={"card": "4111 1111"})
    ann.propose(action)
    ann.send(event("outcome", world, action=action["id"], ok=True, result=result))
    assert viewer.read("decision", world=world, action=action["id"])["outcome"] == {"ok": True, "result": result}
    gate("olga").control(event("policy", world, policy={"redact": ["card"]}))
    with viewer.stream(world=world, topic="decisions") as stream:
        assert ann.propose(action)["outcome"] == {"ok": True, "result": result}
        shown = [next(stream)[1], viewer.read("decision", world=world, action=action["id"])]
    assert [decision["outcome"] for decision in shown + viewer.read("decisions", world=world)] == [{"ok": True}] * 3
    at_the_desk = gate("olga").current("action", world=world, action=action["id"])
    assert at_the_desk["decision"]["outcome"]["result"] == {"echo": "paid by [redacted]"}


def test_only_an_operator_reads_arguments_and_no_one_reads_what_the_policy_redacts(gate, world):
    olga, ann, secret = gate("olga"), gate("ann"), "4111 1111 1111 1111"
    greeting = ann.propose(event("action", world, session="s", name="greet"))
    ann.propose(event("action", world, session="s", name="log_in", args={"card": secret}))
    olga.current("session", world=world, session="s")
    constraints = [ONE_DEPLOYMENT, {"id": "no-card", "severity": "low", "kind": "service", "never": "has(self.card)"}]
    olga.control(event("policy", world, policy={"redact": ["card"], "forkAfter": 0, "constraints": constraints}))
    ann.send(event("message", world, session="s", text=f"my card is {secret}"))
    read = ann.propose(event("action", world, session="s", name="look_up", args={"card": secret}))
    ann.send(event("outcome", world, action=read["action"], ok=True, result={"echo": f"paid by {secret}"}))
    block = waiting(ann, world, session="s", args={"card": secret, "note": f"use {secret}", "amount": 77_077})
    for source, card in (("monitor", secret), ("inventory", f"{secret}0")):
        gate(source).send(claim(world, attributes={"card": card}))

    about = {"world": world, "action": block["action"]}
    replies = [
        olga.current("queue", world=world),
        olga.read("action", **about),
        olga.read("action", world=world, action=read["action"]),
        olga.read("action", world=world, action=greeting["action"]),
        olga.read("proposal", **about),
        olga.read("session", world=world, session="s"),
        olga.read("world", world=world),
        olga.read("entity", world=world, entity="service:api"),
        olga.read("contradictions", world=world),
    ]
    assert [("[redacted]" in str(reply), "4111 " in str(reply)) for reply in replies] == [(True, False)] * len(replies)
    assert replies[1]["proposal"]["args"] == {"card": "[redacted]", "note": "use [redacted]", "amount": 77_077}
    viewed = gate("viewer").read("action", **about)
    assert (viewed["proposal"], viewed["message"], viewed["lastCalls"][0]["args"]) == (None, None, None)
