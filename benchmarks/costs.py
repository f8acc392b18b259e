"""python -m benchmarks.costs [CASE...]: what the costliest legal events take from the core.

Each case runs in a process of its own, with a worker's garbage collection. The table gives the CPU time of the slowest
event, with the writing of its records, and how far the process grew. The exit status is 1 if an event took over 250 ms.
"""

import gc
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import count

import click
import orjson

from phigate.collector import tame_collector
from phigate.models import limits
from phigate.models.events import Tick
from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine

MOST_MILLISECONDS = 250
CASES: dict[str, Callable[[], "Meter"]] = {}


class Meter:
    """An engine that times each event."""

    def __init__(self, **policy) -> None:
        self.engine, self.now = Engine(Policy.model_validate(policy)), 1e9
        self.milliseconds: list[float] = []
        self._ids = count()

    def send(self, kind: str, **fields) -> None:
        raw = orjson.dumps({"type": kind, "world": "w", "id": f"e{next(self._ids)}"} | fields)
        started = time.process_time()
        self.engine.step(parse_event(raw), self.now, None, raw)
        self.engine.drain()
        self.milliseconds.append(1000 * (time.process_time() - started))

    def send_due_ticks(self) -> None:
        """Finding the ticks and stepping them count as one event, since a worker does nothing else in between."""
        started = time.process_time()
        for world in self.engine.due(self.now):
            self.engine.step(Tick(world=world, id="tick"), self.now)
        self.engine.drain()
        self.milliseconds.append(1000 * (time.process_time() - started))

    def restart(self) -> None:
        """Opens the stored records again, with no world in memory."""
        self.engine.restored()
        gc.collect()
        self.milliseconds.clear()

    def link(self, dependent: str, upstream: str, **fields) -> None:
        self.send("link", **{"from": dependent, "relation": "REQUIRES", "to": upstream}, **fields)

    def claim(self, entity: str, attributes: dict, source: str = "monitor", **fields) -> None:
        self.send("claim", entity=entity, attributes=attributes, source=source, **fields)

    def act(self, entity: str, attributes: dict, **fields) -> None:
        effects = [{"op": "set", "entity": entity, "attributes": attributes}]
        self.send("action", **{"session": "s", "agent": "a", "name": "work", "effects": effects} | fields)


def case(run: Callable[[], Meter]) -> Callable[[], Meter]:
    CASES[run.__name__] = run
    return run


def caps(number: int, kind: str = "job") -> list[dict]:
    where = 'self.state == "running" && self.size + {} > 0'
    return [
        {"id": f"cap-{n}", "severity": "high", "kind": kind, "where": where.format(n), "atMost": 10**6}
        for n in range(number)
    ]


def on_nested_branches(constraints: int) -> Meter:
    meter, parent = Meter(constraints=caps(constraints)), "trunk"
    for depth in range(limits.BRANCH_DEPTH):
        meter.send("branch", op="fork", branch=f"b{depth}", parent=parent)
        parent = f"b{depth}"
        for n in range(512):
            meter.claim(f"job:{depth}-{n}", {"state": "running", "size": 1}, branch=parent)
    meter.send("session", session="s", branch=parent)
    for n in range(5):
        meter.act(f"job:new-{n}", {"state": "running", "size": 1})
    return meter


@case
def nested_branches() -> Meter:
    """A session on 16 nested branches of 512 claims each, under 20 constraints with a `where`"""
    return on_nested_branches(20)


@case
def nested_branches_within_the_limit() -> Meter:
    """The same under one constraint, which is within the limit on checks"""
    return on_nested_branches(1)


@case
def full_branch() -> Meter:
    """A branch filled past its limit"""
    meter = Meter()
    meter.send("branch", op="fork", branch="b")
    for n in range(limits.ASSUMPTIONS + 100):
        meter.claim(f"job:{n}", {"notes": "x" * 2000}, branch="b")
    return meter


@case
def unread_attributes() -> Meter:
    """Five rules that say `self["state"]`, on an entity with 2 MB that they never read"""
    never = 'self["state"] == "bad-{}"'
    meter = Meter(
        constraints=[{"id": f"r{n}", "severity": "low", "kind": "job", "never": never.format(n)} for n in range(5)]
    )
    for n in range(20):
        meter.claim("job:1", {f"bulk{n}": [{"n": k} for k in range(9000)]})
    for n in range(20):
        meter.claim("job:1", {"state": f"s{n}"})
    return meter


@case
def unused_argument() -> Meter:
    """`forEach` beside an unused 220 KB argument"""
    effect = {"op": "set", "forEach": "args.ids", "entity": "job:${item}", "attributes": {"owner": "${args.owner}"}}
    meter = Meter(tools={"work": {"effects": [effect]}})
    args = {"ids": list(range(limits.EFFECTS)), "owner": "a", "unused": [{"n": n} for n in range(19_000)]}
    for _ in range(3):
        meter.send("action", session="s", agent="a", name="work", args=args)
    return meter


@case
def large_contradiction() -> Meter:
    """256 sources that disagree on one value of 40 KB, once the contradiction has forked branches"""
    meter = Meter(claimTypes={"default": {"decay": 0}})
    for n in range(limits.SOURCES_PER_ATTRIBUTE):
        meter.now += 700 * (n == 2)
        meter.claim("job:1", {"config": [{"n": k} for k in range(3500)] + [n]}, f"source-{n}")
    return meter


@case
def large_claims_under_a_lease() -> Meter:
    """200 sources whose claims of 200 KB a lease sets aside"""
    meter = Meter()
    meter.act("job:1", {"config": []}, lease=3600)
    for n in range(200):
        meter.claim("job:1", {"config": [{"n": k} for k in range(17_000)] + [n]}, f"source-{n}")
    return meter


@case
def overlapping_leases() -> Meter:
    """3,000 overlapping leases on one attribute, in shadow mode, and their outcomes"""
    meter = Meter(mode="shadow", constraints=caps(1))
    for n in range(3000):
        meter.act("job:1", {"state": "running", "size": n}, id=f"a{n}", lease=3600)
    for n in range(3000):
        meter.send("outcome", action=f"a{n}", ok=False)
    return meter


@case
def leases_that_run_out_together() -> Meter:
    """The same leases, all running out at once"""
    meter = Meter(mode="shadow", constraints=caps(1))
    for n in range(3000):
        meter.act("job:1", {"state": "running", "size": n}, lease=3600)
    meter.now += 4000
    meter.send("tick")
    return meter


@case
def origins_in_long_messages() -> Meter:
    """A plan whose steps each trace 256 values through 1,024 messages of the user"""
    meter = Meter(rules=[{"id": "named", "tools": ["pay"], "value": "args.to", "from": ["user"], "else": "warn"}])
    for n in range(1024):
        meter.send("message", session="s", text=" ".join(f"{n}x{k}" for k in range(36)))
    steps = [{"name": "pay", "args": {"to": [f"{k}x" for k in range(256)]}}] * limits.PLAN_STEPS
    meter.send("plan", session="s", agent="a", steps=steps)
    return meter


@case
def origins_in_a_large_result() -> Meter:
    """A result of 30,000 fields, which a rule keeps as origins"""
    meter = Meter(rules=[{"id": "named", "tools": ["pay"], "value": "args.to", "from": ["look"]}])
    meter.send("action", id="look", session="s", agent="a", name="look")
    meter.send("outcome", action="look", ok=True, result=list(range(30_000)))
    return meter


@case
def long_plan() -> Meter:
    """A plan of 128 steps with an effect each, in a world of 20,000 entities under a cap"""
    meter = Meter(constraints=caps(1))
    for n in range(20_000):
        meter.claim(f"job:{n}", {"state": "running", "size": 1})
    meter.milliseconds.clear()
    effects = [{"op": "set", "entity": f"job:{n}", "attributes": {"size": 2}} for n in range(limits.PLAN_STEPS)]
    meter.send("plan", session="s", agent="a", steps=[{"name": "work", "effects": [effect]} for effect in effects])
    return meter


@case
def window_after_a_burst() -> Meter:
    """The first calls under a fleet limit, once 20,000 earlier ones have left its window together"""
    meter = Meter(rules=[{"id": "rate", "tools": ["pay"], "atMost": 20_000, "within": 600, "scope": "fleet"}])
    for n in range(20_010):
        meter.now += 700 if n == 20_000 else 0.001
        meter.send("action", session="s", agent="a", name="pay")
    return meter


@case
def many_worlds() -> Meter:
    """3,000 worlds under one policy of 1,000 constraints"""
    meter = Meter(constraints=[cap | {"id": f"{k}-{cap['id']}"} for k in range(100) for cap in caps(10, f"kind{k}")])
    for n in range(3000):
        meter.claim("kind0:1", {"state": "running", "size": 1}, world=f"w{n}")
    return meter


def with_stored_worlds() -> Meter:
    meter = Meter()
    for world in range(200):
        for n in range(50):
            meter.claim(f"job:{n}", {f"a{k}": k for k in range(100)}, world=f"w{world}")
    list(meter.engine.dump())  # the in-memory store sorts its keys at the first read, which a worker's does not
    meter.restart()
    return meter


@case
def ticks_after_a_restart() -> Meter:
    """The first ticks after a restart, with 200 worlds of 5,000 claims"""
    meter = with_stored_worlds()
    for _ in range(10):
        meter.now += 30
        meter.send_due_ticks()
    return meter


@case
def new_default_policy() -> Meter:
    """A new default policy for those worlds, none of them in memory, and the first ticks that spread it"""
    meter = with_stored_worlds()
    meter.send("policy", world="*", policy={"constraints": caps(1)})
    for _ in range(10):
        meter.send_due_ticks()
    return meter


def with_costly_conditions(entities: int, links: int) -> Meter:
    meter = Meter()
    for hub in range(entities):
        meter.claim(f"hub:{hub}", {"items": list(range(60)), "v": 1})
        for n in range(links):
            meter.claim(f"job:{n}", {"state": "running"})
            when = f"self.items.all(a, self.items.all(b, a + b + self.v > -{hub * links + n + 1}))"
            meter.link(f"job:{n}", f"hub:{hub}", when=when)
    return meter


@case
def many_conditions() -> Meter:
    """2,000 links to one entity, each with a costly `when` of its own, then claims and actions that they read"""
    meter = with_costly_conditions(1, 2000)
    for n in range(3):
        meter.claim("hub:0", {"v": 10 + n})
        meter.act("hub:0", {"v": 20 + n})
    return meter


@case
def conditions_on_many_entities() -> Meter:
    """Actions that set from 1 to 128 entities, each with 50 such conditions on it"""
    meter = with_costly_conditions(limits.EFFECTS, 50)
    for size in (1, 2, 3, limits.EFFECTS):
        effects = [{"op": "set", "entity": f"hub:{n}", "attributes": {"v": 1 + size}} for n in range(size)]
        meter.send("action", session="s", agent="a", name="work", effects=effects)
    return meter


@case
def conditions_on_a_large_entity() -> Meter:
    """A claim on an entity of 2 MB, with 64 conditions on it that each read all of it"""
    meter = Meter()
    for n in range(20):
        meter.claim("hub:0", {f"bulk{n}": [{"n": k} for k in range(9000)]})
    for n in range(limits.WHENS_PER_ENTITY):
        meter.claim(f"job:{n}", {"state": "running"})
        meter.link(f"job:{n}", "hub:0", when=f"self.exists(name, name == 'a{n}')")
    meter.claim("hub:0", {"v": 1})
    return meter


@case
def returning_conditions() -> Meter:
    """The claim that brings back a deleted entity, which required 1,000 others with a costly `when` each"""
    meter = with_costly_conditions(1000, 1)
    meter.send("delete", entity="job:0")
    for n in range(1000):
        meter.claim(f"hub:{n}", {"v": 2})
    meter.claim("job:0", {"state": "running"})
    return meter


def with_large_world() -> Meter:
    meter = Meter()
    for n in range(20_000):
        meter.claim(f"job:{n}", {f"a{k}": k for k in range(5)})
    meter.milliseconds.clear()
    return meter


@case
def new_policy_in_a_large_world() -> Meter:
    """A new policy of one constraint, in a world of 100,000 claims"""
    meter = with_large_world()
    meter.send(
        "policy", policy={"constraints": [{"id": "c", "severity": "low", "kind": "job", "never": "self.a1 < 0"}]}
    )
    return meter


@case
def idle_world() -> Meter:
    """The tick that forgets an idle world of 100,000 claims"""
    meter = with_large_world()
    meter.now += 31 * 86_400
    meter.send("tick")
    return meter


@case
def deleted_hub() -> Meter:
    """Deleting an entity that requires 30,000 others"""
    meter = Meter()
    meter.claim("hub:0", {"state": "running"})
    for n in range(30_000):
        meter.claim(f"job:{n}", {"state": "running"})
        meter.link("hub:0", f"job:{n}")
    meter.milliseconds.clear()
    meter.send("delete", entity="hub:0")
    return meter


def with_open_leases(leases: int) -> Meter:
    meter = Meter(budget="off", constraints=caps(1))
    for n in range(leases):
        meter.act(f"job:open-{n}", {"state": "running", "size": 1}, lease=3600)
    meter.milliseconds.clear()
    for n in range(2000):
        meter.act("job:new", {"state": "running", "size": 1}, id=f"a{n}", lease=3600)
        meter.send("outcome", action=f"a{n}", ok=False)
    return meter


@case
def one_open_lease() -> Meter:
    """A leased action and its outcome, beside 1 open lease under the same cap"""
    return with_open_leases(1)


@case
def many_open_leases() -> Meter:
    """The same beside 1,000 open leases"""
    return with_open_leases(1000)


@case
def blocked_by_many_leases() -> Meter:
    """An action that is blocked because 1,000 open leases fill a cap"""
    meter = Meter(budget="off", constraints=[caps(1)[0] | {"atMost": 1000}])
    for n in range(3000):
        meter.act(f"job:{n}", {"state": "running", "size": 1}, lease=3600)
    del meter.milliseconds[:1000]
    return meter


def measure(name: str) -> tuple[float, float, float]:
    tame_collector()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    milliseconds = CASES[name]().milliseconds
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return statistics.median(milliseconds), max(milliseconds), grown / 1024


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
def main(cases: tuple[str, ...]) -> None:
    print("| Input | Median event, ms | Slowest, ms | Growth over the case, MB |\n|---|---|---|---|")
    worst = 0.0
    for name in cases or CASES:
        with ProcessPoolExecutor(1) as process:
            median, slowest, grown = process.submit(measure, name).result()
        print(f"| {CASES[name].__doc__} | {median:.2g} | {slowest:.0f} | {grown:.0f} |", flush=True)
        worst = max(worst, slowest)
    sys.exit(worst > MOST_MILLISECONDS)


if __name__ == "__main__":
    main()
