import pytest

from phigate.models import limits
from phigate.models.policy.cel.expressions import Predicate
from phigate.scoring.world.values import fingerprint, same
from tests.scoring.fleet import Fleet, put

LARGE = "x" * 250_000
FITTING = limits.CLAIMS_BYTES // len(LARGE)


def by_many_sources(fleet, n):
    fleet.claim("job:1", f"source-{n}", notes=LARGE + str(n))


def on_a_branch(fleet, n):
    if n == 0:
        fleet.send("branch", branch="b", op="fork")
    fleet.claim(f"job:{n}", notes=LARGE, options={"branch": "b"})


def under_a_lease(fleet, n):
    if n == 0:
        fleet.act(put("job:1", notes=""), lease=60)
    by_many_sources(fleet, n)


@pytest.mark.parametrize(
    ("claim", "holder"), [(by_many_sources, "an attribute"), (on_a_branch, "a branch"), (under_a_lease, "a lease")]
)
def test_claims_that_are_stored_together_are_refused_past_their_size(fleet, claim, holder):
    for n in range(FITTING):
        claim(fleet, n)
    assert not fleet.rejects
    claim(fleet, FITTING)
    assert [reject.reason for reject in fleet.rejects] == [f"{holder} holds at most 4 MiB of claims"]


def test_a_new_claim_in_a_forked_contradiction_stores_only_its_own_branch():
    fleet = Fleet(claimTypes={"default": {"decay": 0}})
    for n in range(10):
        fleet.claim("job:1", f"source-{n}", config=[n])
    fleet.wait(700)
    fleet.engine.drain()
    fleet.claim("job:1", "late", config=["other"])
    assert sum(b'"branch"' in key for key, _ in fleet.engine.drain()) == 1


def test_a_world_keeps_totals_only_for_the_constraints_that_count_something_in_it(fleet):
    fleet.claim("file:1", locked=False, modified=False)
    fleet.claim("refund:1", amount=3)
    assert [measure.constraint.id for measure in fleet.world.violations.ledgers] == ["refund-cap"]


VALUES = [
    1,
    1.0,
    True,
    "1",
    None,
    [1],
    [1.0],
    [True],
    [1.5],
    {"a": 1, "b": [0]},
    {"b": [0.0], "a": 1},
    [1e30],
    [-0.0],
    [0],
]


def test_fingerprints_are_equal_exactly_for_the_same_values():
    for a in VALUES:
        for b in VALUES:
            assert (fingerprint(a) == fingerprint(b)) == same(a, b), (a, b)


def test_an_event_that_needs_too_many_checks_is_refused_and_changes_nothing():
    rules = [{"id": f"r{n}", "severity": "low", "kind": "job", "never": f"self.size == -{n}"} for n in range(100)]
    fleet = Fleet(constraints=rules)
    jobs = [put(f"job:{n}", size=1) for n in range(limits.CONSTRAINT_CHECKS // len(rules) + 1)]
    assert "checks of an entity" in fleet.act(*jobs).reasons[0].message
    fleet.send("branch", branch="b", op="fork")
    for job in jobs:
        fleet.claim(job["entity"], size=1, options={"branch": "b"})
    fleet.send("branch", branch="b", op="merge")
    assert "checks of an entity" in fleet.rejects[-1].reason
    assert not fleet.world.entities
    assert fleet.act(*jobs[1:]).status == "allowed"


def require_hub(fleet, count):
    fleet.claim("hub:1", size=1000, owner="a")
    for n in range(count):
        fleet.claim(f"job:{n}", state="running")
        fleet.link(f"job:{n}", "REQUIRES", "hub:1", when=f"self.size > {n}")
    fleet.claim("job:new", state="running")


def requirement(dependent, when):
    return {"op": "link", "from": dependent, "relation": "REQUIRES", "to": "hub:1", "when": when}


def test_a_condition_is_tested_only_when_an_attribute_that_it_reads_changes(fleet, monkeypatch):
    require_hub(fleet, 10)
    fleet.link("job:new", "REQUIRES", "hub:1", when="size(self) == 2")
    tested, test = set(), Predicate.test
    monkeypatch.setattr(Predicate, "test", lambda self, values: tested.add(self.source) or test(self, values))
    fleet.claim("hub:1", size=1000, owner="b")
    assert fleet.act(put("hub:1", owner="c"))
    assert tested == {"size(self) == 2"}
    assert not fleet.act(put("hub:1", size=5))
    assert not fleet.act(put("hub:1", third=1))
    fleet.claim("hub:1", size=5, third=1)
    assert fleet.world.graph.broken == 6


def test_an_entity_takes_only_so_many_different_conditions(fleet):
    require_hub(fleet, limits.WHENS_PER_ENTITY + 1)
    (reject,) = fleet.rejects
    assert "the links to hub:1 may have at most 64 different conditions" in reject.reason
    assert "64 different conditions" in fleet.act(requirement("job:new", "self.size > -1")).reasons[0].message
    assert fleet.act(requirement("job:new", "self.size > 0"))
    fleet.send("unlink", **{"from": "job:1", "relation": "REQUIRES", "to": "hub:1"})
    assert not fleet.act(requirement("job:1", "self.size > -1"), requirement("job:64", "self.size > -2"))
    assert fleet.act(requirement("job:1", "self.size > -1"))


@pytest.mark.parametrize(
    "effect",
    [{"op": "delete", "entity": "job:0"}, {"op": "unlink", "from": "job:0", "relation": "REQUIRES", "to": "hub:1"}],
    ids=["suspended", "in doubt"],
)
def test_the_condition_of_an_edge_that_may_come_back_keeps_its_place(effect):
    fleet = Fleet(mode="shadow")
    require_hub(fleet, limits.WHENS_PER_ENTITY)
    fleet.act(effect, lease=60 * (effect["op"] == "unlink"))
    assert len(fleet.world.graph.edges) == limits.WHENS_PER_ENTITY - 1
    fleet.link("job:new", "REQUIRES", "hub:1", when="self.size > -1")
    assert "different conditions" in fleet.rejects[0].reason


def test_stored_conditions_past_the_limit_all_stay_in_force(fleet, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(limits, "WHENS_PER_ENTITY", 100)
        require_hub(fleet, 100)
    fleet.engine.drain()
    fleet.engine.restored()
    assert not fleet.act(put("hub:1", size=99))
    assert fleet.act(put("hub:1", size=100))
    assert fleet.act(requirement("job:new", "self.size > 99"))
    assert not fleet.act(requirement("job:new", "self.size > -1"))
    assert not fleet.rejects


def test_conditions_that_loop_count_towards_the_checks_of_an_action_a_plan_and_a_merge(fleet):
    hubs = [f"hub:{n}" for n in range(limits.CONSTRAINT_CHECKS // limits.CHECKS_PER_LOOPING_WHEN + 1)]
    fleet.claim("job:1", state="running")
    fleet.send("branch", branch="b", op="fork")
    for hub in hubs:
        fleet.claim(hub, sizes=[1])
        fleet.claim(hub, sizes=[2], options={"branch": "b"})
        fleet.link("job:1", "REQUIRES", hub, when="self.sizes.all(size, size > 0)")
    resized = [put(hub, sizes=[3]) for hub in hubs]
    assert "checks of an entity" in fleet.act(*resized).reasons[0].message
    fleet.send("branch", branch="b", op="merge")
    assert "checks of an entity" in fleet.rejects[-1].reason
    fleet.send("plan", session="s", agent="a", steps=[{"name": "work", "effects": [effect]} for effect in resized])
    assert "split the plan" in fleet.rejects[-1].reason
    assert fleet.act(*(put(hub, owner="a") for hub in hubs))
    assert fleet.act(*resized[1:])
