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
