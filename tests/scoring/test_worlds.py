import pytest

from phigate.scoring.views import entity_view, recent_decisions, world_view
from tests.scoring.fleet import Fleet, belief, deploy, put


def test_an_open_contradiction_forks_a_branch_for_each_losing_value_until_it_closes(fleet):
    for source, replicas in (("p", 1), ("q", 2), ("r", 2.0), ("s", 3)):
        fleet.claim("service:api", source, replicas=replicas)
    fleet.wait(599)
    assert world_view(fleet.world).branches == []
    fleet.wait(1)
    forks = {branch.branch: branch.assumptions[0].value for branch in world_view(fleet.world).branches}
    assert forks == {"service:api/replicas@p": 1, "service:api/replicas@r": 2}
    fleet.send("session", session="s", branch="service:api/replicas@p")
    on_fork = fleet.act(reliesOn=[belief("service:api", "replicas", value=1)])
    assert (on_fork.risk.constraint, on_fork.risk.contradiction, on_fork.coherence.branch) == (0, 1, 0)
    fleet.send("resolve", entity="service:api", attribute="replicas", source="q")
    assert world_view(fleet.world).branches == []
    assert fleet.act().world_state.branch_depth == 0


def test_an_action_on_a_branch_must_pass_on_the_branch_too(fleet):
    fleet.send("branch", branch="b", op="fork")
    fleet.claim("deployment:1", options={"branch": "b"}, service="api", status="active")
    fleet.send("session", session="planner", branch="b")
    assert not fleet.act(deploy(2), session="planner")
    fleet.send("branch", branch="b", op="merge")
    assert not fleet.act(deploy(2))


def test_bands_follow_phi_and_violations_and_each_change_alerts(fleet):
    fleet.claim("file:1", locked=True, modified=True)
    fleet.claim("file:1", modified=False)
    fleet.wait(3600)
    for number in (1, 2):
        fleet.claim(f"deployment:{number}", service="api", status="active")
    bands = [(alert.previous_band, alert.band) for alert in fleet.alerts if alert.kind == "band"]
    assert bands == [
        ("healthy", "monitor"),
        ("monitor", "healthy"),
        ("healthy", "monitor"),
        ("monitor", "healthy"),
        ("healthy", "pause"),
    ]
    assert len({alert.id for alert in fleet.alerts}) == len(fleet.alerts)


def test_phi_is_published_when_it_moves_and_an_idle_world_asks_for_ticks(fleet):
    for _ in range(5):
        fleet.claim("note:1", text="a")
    assert (len(fleet.coherence), fleet.engine.due(fleet.now + 15)) == (1, [])
    assert fleet.engine.due(fleet.now + 60) == ["w"]
    fleet.wait(60)
    assert fleet.coherence[-1].coherence.freshness == pytest.approx(0.941765, abs=1e-6)


def test_a_world_of_only_dormant_claims_has_no_freshness(fleet):
    fleet.claim("note:1", text="a")
    fleet.wait(86_401)
    decision = fleet.act()
    assert (decision.coherence.freshness, decision.world_state.stale_claims) == (0, 0)


def test_views_show_what_lowers_phi(fleet):
    fleet.claim("note:old", text="a")
    fleet.wait(1000)
    fleet.claim("file:1", locked=True, modified=True)
    fleet.claim("file:1", "web", locked=False)
    fleet.claim("note:new", text="a")
    fleet.link("note:new", "REQUIRES", "file:1", when="!self.locked")
    first, second = fleet.act(), fleet.act()
    view = world_view(fleet.world)
    assert [score.entity for score in view.least_coherent] == ["file:1", "note:old", "note:new"]
    assert [claim.entity for claim in view.stale_claims] == ["note:old"]
    assert [(violation.rule, violation.entities) for violation in view.violations] == [("locked", ["file:1"])]
    assert [claim.source for claim in view.contradictions[0].claims] == ["monitor", "web"]
    assert entity_view(fleet.world, "note:new").edges[0].broken
    assert entity_view(fleet.world, "note:none") is None
    assert [second.action.encode() in body for body in recent_decisions(fleet.world)] == [True, False]
    assert first.action != second.action


def test_an_idle_world_is_forgotten_but_keeps_its_own_policy(fleet):
    fleet.act(deploy(1), world="plain")
    fleet.send("policy", policy={"budget": 1})
    fleet.act(deploy(1))
    fleet.now += 31 * 86_400
    for name in fleet.engine.due(fleet.now):
        fleet.send("tick", world=name)
    assert [key for key, _ in fleet.engine.dump()] == [b'["*","worlds","w"]', b'["w","policy"]', b'["w","world"]']
    assert fleet.act().budget_left == 1


def test_steady_traffic_leaves_the_number_of_records_flat():
    fleet, sizes = Fleet(), []
    for hour in range(0, 24 * 50, 3):
        fleet.now += 3 * 3600
        world = {"world": f"w{hour // 24}" if hour % 2 else "w"}
        allowed = fleet.act(put(f"job:{hour}", state="running"), session=f"s{hour}", lease=60, **world)
        fleet.send("outcome", action=allowed.action, ok=hour % 4 == 0, **world)
        fleet.send("delete", entity=f"job:{hour}", **world)
        for name in fleet.engine.due(fleet.now):
            fleet.send("tick", world=name)
        sizes.append(len(list(fleet.engine.dump())))
    assert max(sizes[-40:]) == max(sizes[-80:-40])


def test_a_full_world_refuses_growth_and_still_takes_updates():
    fleet = Fleet(limits={"attributes": 2, "edges": 1, "sessions": 1})
    for name in "abc":
        fleet.claim(f"note:{name}", text="a")
    fleet.link("note:a", "SUPPORTS", "note:b")
    fleet.link("note:a", "PRODUCES", "note:b")
    assert not fleet.act(put("note:d", text="a"))
    assert fleet.act(put("note:a", text="b"))
    assert not fleet.act(session="second")
    assert [reject.reason.split()[-1] for reject in fleet.rejects] == ["attributes", "edges", "sessions"]


def test_an_idle_world_keeps_the_claims_that_never_age_and_the_edges_between_them():
    fleet = Fleet(claimTypes={"fact": {"decay": 0}})
    for entity in ("file:1", "disk:1"):
        fleet.claim(entity, locked=True, options={"claimType": "fact"})
    fleet.claim("note:1", text="ages")
    fleet.link("file:1", "REQUIRES", "disk:1")
    fleet.link("note:1", "REQUIRES", "disk:1")
    fleet.wait(400 * 86_400)
    assert sorted(fleet.world.entities) == ["disk:1", "file:1"]
    assert list(fleet.world.graph.edges) == [("file:1", "REQUIRES", "disk:1")]
    assert not fleet.act(put("file:1", modified=True))


def test_finding_the_ticks_that_are_due_loads_no_other_world():
    fleet = Fleet(claimTypes={"fact": {"decay": 0}})
    for number in range(50):
        fleet.send("claim", world=f"w{number}", entity="a:1", attributes={"b": 1}, source="monitor", claimType="fact")
    fleet.act(deploy(1), lease=1500)
    fleet.engine.drain()
    fleet.now += 1000
    fleet.send("tick")
    fleet.engine.due(fleet.now)
    fleet.wait(700)
    fleet.engine.drain()
    assert set(fleet.engine.due(fleet.now + 100)) <= set(fleet.engine.worlds.resident) == {"w"}
