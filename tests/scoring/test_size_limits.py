import pytest

from phigate.models import limits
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
