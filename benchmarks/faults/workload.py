"""Seeded traffic whose decisions depend on state: races for one slot, caps, leases, undo, retries and bad input."""

import itertools
import random
from collections import defaultdict, deque

# How many of a world's races are open at once, and how many actions enter each.
OPEN_RACES = 6
RACERS = 5


class Workload:
    def __init__(self, seed, worlds):
        self.random = random.Random(seed)
        self.worlds = [f"world-{number}" for number in range(worlds)]
        self.racers = defaultdict(int)
        self.unreported = defaultdict(lambda: deque(maxlen=8))
        self.recent = deque(maxlen=500)

    def records(self):
        """(Kafka key, event), without end. One in a hundred has the wrong key."""
        kinds = {
            self.claim: 60,
            self.race: 14,
            self.refund: 10,
            self.outcome: 6,
            self.link: 4,
            self.retry: 3,
            self.delete: 2,
            self.malformed: 1,
        }
        for number in itertools.count():
            [make] = self.random.choices(list(kinds), list(kinds.values()))
            world = self.random.choice(self.worlds)
            event = {"world": world, "id": f"e{number}", **make(world, number)}
            if event["type"] == "action":
                self.recent.append(event)
            key = f"stray-{number}" if self.random.random() < 0.01 else event["world"]
            yield key, event

    def service(self):
        return f"service:{self.random.randrange(30)}"

    def claim(self, world, number):
        return {
            "type": "claim",
            "entity": self.service(),
            "attributes": {"replicas": self.random.randrange(1, 12), "load": self.random.randrange(3)},
            "source": self.random.choice(["monitor", "monitor", "monitor", "inventory", "web-search"]),
            "claimType": self.random.choice(["default", "default", "price"]),
        }

    def action(self, name, number, entity, attributes):
        effect = {"op": "set", "entity": entity, "attributes": attributes}
        session = f"s{number // 4000}-{self.random.randrange(3)}"
        return {"type": "action", "session": session, "agent": session, "name": name, "effects": [effect]}

    def race(self, world, number):
        """No race is ever released, so a second allow for one service is a double allow."""
        self.racers[world] += 1
        service = f"race-{self.racers[world] // RACERS + self.random.randrange(OPEN_RACES)}"
        return self.action("deploy", number, f"deployment:{number}", {"service": service, "status": "active"})

    def refund(self, world, number):
        customer = f"c{number // 10_000}-{self.random.randrange(2)}"
        values = {"customer": customer, "status": "issued", "amount": self.random.randrange(50, 300)}
        self.unreported[world].append(f"e{number}")
        return {
            **self.action("refund", number, f"refund:{number}", values),
            "lease": self.random.choice([0, 2, 60]),
            "reliesOn": [{"entity": self.service(), "attribute": "replicas"}] if self.random.random() < 0.5 else [],
        }

    def outcome(self, world, number):
        if not self.unreported[world]:
            return self.claim(world, number)
        return {"type": "outcome", "action": self.unreported[world].pop(), "ok": self.random.random() < 0.5}

    def link(self, world, number):
        relation = self.random.choice(["DEPENDS_ON", "SUPPORTS", "REQUIRES"])
        return {"type": "link", "from": self.service(), "relation": relation, "to": self.service()}

    def delete(self, world, number):
        return {"type": "delete", "entity": self.service()}

    def retry(self, world, number):
        return self.random.choice(self.recent) if self.recent else self.claim(world, number)

    def malformed(self, world, number):
        return {"type": "action", "session": "s", "agent": "a", "name": "broken", "effects": number}
