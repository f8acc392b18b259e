"""Seeded traffic whose decisions depend on state: races for one slot, caps, leases, outcomes of all three kinds,
rules across calls, a fleet limit, halts, retries and bad input.
"""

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
        self.verifications = defaultdict(int)
        self.halted = None

    def records(self):
        """Endless (Kafka key, event). One in a hundred has the wrong key. No halt has: its resume could pass it."""
        kinds = {
            self.claim: 40,
            self.race: 14,
            self.refund: 10,
            self.verify: 4,
            self.payout: 6,
            self.grant: 4,
            self.outcome: 14,
            self.halt_or_resume: 1,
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
            strays = self.random.random() < 0.01 and make != self.halt_or_resume
            yield f"stray-{number}" if strays else event["world"], event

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

    def agent(self):
        return f"agent-{self.random.randrange(3)}"

    def call(self, name, number, **args):
        agent = self.agent()
        return {"type": "action", "session": f"{agent}-{number // 4000}", "agent": agent, "name": name, "args": args}

    def action(self, name, number, entity, attributes):
        return {**self.call(name, number), "effects": [{"op": "set", "entity": entity, "attributes": attributes}]}

    def will_end(self, world, number, *endings):
        self.unreported[world].append({"action": f"e{number}", "ok": self.random.choice(endings)})

    def race(self, world, number):
        """No race is ever released, so a second allow for one service is a double allow."""
        self.racers[world] += 1
        service = f"race-{self.racers[world] // RACERS + self.random.randrange(OPEN_RACES)}"
        if self.random.random() < 0.3:
            self.will_end(world, number, True, None, None)
        deployment = self.action("deploy", number, f"deployment:{number}", {"service": service, "status": "active"})
        return {**deployment, "lease": self.random.choice([0, 0, 2])}

    def refund(self, world, number):
        customer = f"c{number // 10_000}-{self.random.randrange(2)}"
        values = {"customer": customer, "status": "issued", "amount": self.random.randrange(50, 300)}
        self.will_end(world, number, True, False, False, None)
        return {
            **self.action("refund", number, f"refund:{number}", values),
            "lease": self.random.choice([0, 2, 60]),
            "reliesOn": [{"entity": self.service(), "attribute": "replicas"}] if self.random.random() < 0.5 else [],
        }

    def verify(self, world, number):
        self.verifications[world] += 1
        self.will_end(world, number, True, True, False, None)
        return self.call("verify", number, customer=f"c{self.verifications[world]}")

    def payout(self, world, number):
        """For a customer whose verification may be pending, failed or in doubt. No payout is known to fail."""
        if self.random.random() < 0.3:
            self.will_end(world, number, None)
        return self.call("payout", number, customer=f"c{self.verifications[world] - self.random.randrange(2)}")

    def grant(self, world, number):
        """About twelve worlds ask for each account's five grants. No grant is known to fail."""
        if self.random.random() < 0.3:
            self.will_end(world, number, True, None)
        return self.call("grant", number, account=f"a{number // 300}")

    def halt_or_resume(self, world, number):
        if self.halted:
            subject, self.halted = self.halted, None
            return {"type": "resume", "by": "operator", **subject}
        subjects = [{"world": world}, {"world": world, "agent": self.agent()}, {"world": "*", "agent": self.agent()}]
        [self.halted] = self.random.choices([*subjects, {"world": "*"}], [4, 2, 2, 1])
        return {"type": "halt", "by": "operator", **self.halted}

    def outcome(self, world, number):
        if not self.unreported[world]:
            return self.claim(world, number)
        return {"type": "outcome", **self.unreported[world].pop()}

    def link(self, world, number):
        relation = self.random.choice(["DEPENDS_ON", "SUPPORTS", "REQUIRES"])
        return {"type": "link", "from": self.service(), "relation": relation, "to": self.service()}

    def delete(self, world, number):
        return {"type": "delete", "entity": self.service()}

    def retry(self, world, number):
        return self.random.choice(self.recent) if self.recent else self.claim(world, number)

    def malformed(self, world, number):
        return {"type": "action", "session": "s", "agent": "a", "name": "broken", "effects": number}
