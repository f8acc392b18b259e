"""Seeded logs over a few entities, so that events collide often."""

import random
from datetime import UTC, datetime

import orjson

START = 1_767_607_200
ENTITIES = [f"{kind}:{n}" for kind in ("job", "file") for n in range(3)]
VALUES = {
    "status": ["active", "done"],
    "team": ["a", "b", 1, 1.0, True],
    "cost": [0, 0.1, 0.2, 2, 2.0, 3],
    "locked": [True, False],
    "tags": [[1], [1.0], [True], {"k": None}],
}
RELATIONS = ["REQUIRES", "DEPENDS_ON", "PRODUCES", "SUPPORTS", "INVALIDATES"]
SOURCES = {"monitor": 1.0, "probe": 0.8, "cache": 0.45, "web": 0.3}

CONDITIONS = {
    'self.status == "active"': lambda v: v.get("status") == "active",
    "self.cost < 1": lambda v: v.get("cost", 1) < 1,
}
# Each constraint as the policy says it, and as Python: `share` gives (group, amount), with None for a group of one.
CONSTRAINTS = [
    (
        {"severity": "critical", "kind": "job", "where": 'self.status == "active"', "groupBy": "team", "atMost": 1},
        lambda v: ([v.get("team", "?")], 1) if v.get("status") == "active" else None,
    ),
    (
        {"severity": "medium", "kind": "job", "where": "has(self.cost)", "sum": "cost", "atMost": 3.3},
        lambda v: ([], v["cost"]) if "cost" in v else None,
    ),
    (
        {"severity": "high", "kind": "file", "never": 'self.locked && self.status == "active"'},
        lambda v: (None, 1) if v.get("locked") and v.get("status") == "active" else None,
    ),
    ({"severity": "low", "kind": "file", "atMost": 2}, lambda v: ([], 1)),
]


def random_policy(seed):
    rng = random.Random(seed)
    return {
        "mode": rng.choice(["enforce", "enforce", "shadow"]),
        "epsilon": rng.choice([0.6, 0.95, 1.0]),
        "budget": rng.choice([8.0, 1000.0]),
        "budgetCounts": "all",
        "dormantAfter": 1500,
        "sources": SOURCES,
        "claimTypes": {"fast": {"decay": 0.05}, "fixed": {"decay": 0}},
        "constraints": [{"id": f"c{n}", **spec} for n, (spec, _) in enumerate(CONSTRAINTS)],
    }


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def to_bytes(event):
    """`observed` is `observedAt` in seconds."""
    observed = {"observedAt": stamp(event["observed"])} if "observed" in event else {}
    return orjson.dumps({key: value for key, value in event.items() if key != "observed"} | observed)


class RandomLog:
    def __init__(self, seed, doubt=True):
        self.leases, self.endings = ([0, 0, 10, 200], [True, False, False, None]) if doubt else ([0], [True, False])
        self.rng = random.Random(seed)
        self.now = START
        self.actions = ["none"]

    def events(self, count):
        kinds = {"claim": 30, "action": 30, "outcome": 16, "link": 10, "unlink": 1, "delete": 2}
        kinds |= {"branch": 4, "session": 3, "resolve": 2, "tick": 2}
        for number in range(count):
            self.now += self.rng.choices([0, 1, 7.25, 90, 1200], [20, 50, 20, 9, 1])[0]
            kind = self.rng.choices(list(kinds), list(kinds.values()))[0]
            if kind == "action":
                self.actions.append(f"e{number}")
            yield {"type": kind, "world": "w", "id": f"e{number}", **getattr(self, kind)()}, self.now

    def attributes(self):
        return {name: self.rng.choice(VALUES[name]) for name in self.rng.sample(list(VALUES), self.rng.randint(1, 3))}

    def claim(self):
        rng = self.rng
        return {
            "entity": rng.choice(ENTITIES),
            "attributes": self.attributes(),
            "source": rng.choice(list(SOURCES)),
            "confidence": rng.choice([1, 1, 1, 0.7, 0.3, 0]),
            "importance": rng.choice([1, 1, 0.25, 40, 0]),
            "claimType": rng.choice(["default", "default", "fast", "fixed"]),
            **({"observed": self.now + rng.choice([-3000, -20, -2, 50])} if rng.random() < 0.2 else {}),
            **({"branch": rng.choice("xy")} if rng.random() < 0.15 else {}),
        }

    def link(self):
        ends, relation = self.rng.sample(ENTITIES, 2), self.rng.choice(RELATIONS)
        when = {"when": self.rng.choice([None, *CONDITIONS])} if relation == "REQUIRES" else {}
        return {"from": ends[0], "relation": relation, "to": ends[1], **when}

    unlink = link

    def delete(self):
        return {"entity": self.rng.choice(ENTITIES)}

    def effects(self):
        effects, written = [], set()
        for op in self.rng.choices(["set", "delete", "link", "unlink"], [12, 2, 2, 2], k=self.rng.randint(0, 3)):
            fields = self.link() if "link" in op else self.delete()
            target = (fields["from"], fields["relation"], fields["to"]) if "link" in op else (op, fields["entity"])
            # The engine takes an action's net result, and the reference one effect at a time.
            if target not in written and not (op == "delete" and any(fields["entity"] in it for it in written)):
                written.add(target)
                effects.append({"op": op, **fields, **({"attributes": self.attributes()} if op == "set" else {})})
        return effects

    def reliance(self):
        rng, attribute = self.rng, self.rng.choice(list(VALUES))
        value = {"value": rng.choice(VALUES[attribute])} if rng.random() < 0.3 else {}
        return self.delete() | {"attribute": attribute} | value | ({"maxAge": 60} if rng.random() < 0.2 else {})

    def action(self):
        return {
            "session": self.rng.choice(["s1", "s2", "s3"]),
            "agent": "agent",
            "name": "work",
            "effects": self.effects(),
            "reliesOn": [self.reliance() for _ in range(self.rng.choice([0, 0, 0, 1, 2]))],
            "lease": self.rng.choice(self.leases),
            "dryRun": self.rng.random() < 0.05,
        }

    def outcome(self):
        return {"action": self.rng.choice(self.actions[-6:]), "ok": self.rng.choice(self.endings)}

    def branch(self):
        op = self.rng.choice(["fork", "fork", "fork", "merge", "discard"])
        return {"branch": self.rng.choice("xy"), "op": op, "parent": self.rng.choice(["trunk", "trunk", "x"])}

    def session(self):
        return {"session": self.rng.choice(["s1", "s2"]), "branch": self.rng.choice(["x", "y", "trunk"])}

    def resolve(self):
        return self.delete() | {"attribute": self.rng.choice(list(VALUES)), "source": self.rng.choice(list(SOURCES))}

    def tick(self):
        return {}
