"""The traffic of a busy fleet: 70% claims, 25% actions and 5% other events, under 20 constraints.

Every claim carries a new reading, so that no rule's remembered answers cover the work. A third of the actions break a
constraint.
"""

import random
from collections import deque

import orjson

START = 1_800_000_000.0
KINDS = ("service", "queue", "database", "volume", "job")
ENTITIES_PER_KIND = 40
ATTRIBUTES = 5
TEAM_SIZE = 4
ACTIVE_PER_TEAM = 3
COST_PER_TEAM = 1000

POLICY = {
    "budget": 1e9,
    "sources": {"monitor": 1.0},
    "constraints": [
        {"id": f"{kind}-{name}", "kind": kind, **rule}
        for kind in KINDS
        for name, rule in {
            "active": {"severity": "critical", "where": 'self.state == "active"', "groupBy": "team"}
            | {"atMost": ACTIVE_PER_TEAM},
            "cost": {"severity": "high", "groupBy": "team", "sum": "cost", "atMost": COST_PER_TEAM},
            "load": {"severity": "high", "never": "self.load > 0.95"},
            "locked": {"severity": "high", "never": 'self.locked && self.state == "draining"'},
        }.items()
    ],
}


class Workload:
    """A seeded stream of events as dicts. `setup` gives each world its entities and a hub; `events` is the mix."""

    def __init__(self, worlds=100, per_kind=ENTITIES_PER_KIND, hub_edges=20, seed=1, name="world"):
        self.worlds = [f"{name}-{number}" for number in range(worlds)]
        self.per_kind, self.hub_edges = per_kind, hub_edges
        self.random = random.Random(seed)
        self.count = 0
        self.leased = deque(maxlen=100)

    def event(self, type, world, **fields):
        self.count += 1
        return {"type": type, "world": world, "id": f"{self.random.getrandbits(128):032x}", **fields}

    def setup(self):
        for world in self.worlds:
            yield self.event("claim", world, entity="hub:main", attributes={"version": 0}, source="monitor")
            for kind in KINDS:
                for number in range(self.per_kind):
                    state = "idle" if number % TEAM_SIZE == 0 else "active"
                    values = {"team": f"team-{number // TEAM_SIZE}", "state": state, "cost": 100, "load": 0.5}
                    values["locked"] = number % 2 == 0
                    yield self.event("claim", world, entity=f"{kind}:{number}", attributes=values, source="monitor")
            for number in range(self.hub_edges):
                yield self.link(world, number)

    def link(self, world, number):
        return self.event("link", world, **{"from": "hub:main", "relation": "SUPPORTS", "to": f"service:{number}"})

    def events(self, count):
        for _ in range(count):
            world, roll = self.random.choice(self.worlds), self.random.random()
            yield self.claim(world) if roll < 0.70 else self.action(world) if roll < 0.95 else self.other(world)

    def entity(self, step=1):
        return f"{self.random.choice(KINDS)}:{self.random.randrange(0, self.per_kind, step)}"

    def claim(self, world):
        if self.random.random() < 0.02:
            return self.event("claim", world, entity="hub:main", attributes={"version": self.count}, source="monitor")
        values = {"load": round(self.random.uniform(0, 0.9), 6), "cost": self.random.randrange(50, 200)}
        return self.event("claim", world, entity=self.entity(), attributes=values, source="monitor")

    def action(self, world):
        rng = self.random
        entity, values = self.entity(), {"cost": rng.randrange(50, 200), "load": round(rng.uniform(0, 0.9), 6)}
        if (refused := rng.random() < 1 / 3) and rng.random() < 0.5:
            entity, values = self.entity(TEAM_SIZE), rng.choice([{"state": "active"}, {"state": "draining"}])
        elif refused:
            values |= rng.choice([{"cost": rng.randrange(1001, 2000)}, {"load": round(rng.uniform(0.96, 1), 6)}])
        elif rng.random() < 0.02:
            entity, values = "hub:main", {"version": self.count}
        agent = f"agent-{rng.randrange(10)}"
        action = self.event("action", world, session=f"session-{agent}", agent=agent, name="reconfigure")
        action["args"] = {"target": entity, "ticket": self.count}
        action["effects"] = [{"op": "set", "entity": entity, "attributes": values}]
        action["reliesOn"] = [{"entity": self.entity(), "attribute": "load"}]
        if not refused and rng.random() < 0.2 and len(self.leased) < 20:
            action["lease"] = 60
            self.leased.append(action)
        return action

    def other(self, world):
        if self.leased:
            action = self.leased.popleft()
            return self.event("outcome", action["world"], action=action["id"], ok=self.random.random() < 0.9)
        if self.random.random() < 0.5:
            return self.link(world, self.random.randrange(self.hub_edges))
        return self.event("session", world, session=f"session-{self.count}", agent="agent-0")


def encoded(events):
    """Each event as (world, id if it is an action, bytes)."""
    return [
        (e["world"], e["id"] if e["type"] == "action" else None, bytes(memoryview(orjson.dumps(e)))) for e in events
    ]
