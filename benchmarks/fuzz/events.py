"""Well-formed events of every type, about so few names that they meet each other."""

from collections import deque

from benchmarks.fuzz.languages import expression, sentence

WORLD = "w"
CONTEXT = {"cwd": "/work/a", "workspace": "/work"}


class Events:
    def __init__(self, random):
        self.random = random
        self._actions = deque(["none"], maxlen=12)
        self._count = 0
        self._visited, self._visit_ends = WORLD, 0

    def next(self):
        kinds = {
            self.call: 36,
            self.action: 14,
            self.claim: 16,
            self.outcome: 12,
            self.plan: 3,
            self.edge: 5,
            self.delete: 2,
            self.session: 3,
            self.message: 1,
            self.branch: 2,
            self.verdict: 3,
            self.resolve: 1,
            self.halt: 1,
            self.tick: 1,
        }
        [make] = self.random.choices(list(kinds), list(kinds.values()))
        return self.complete(make())

    def complete(self, fields):
        self._count += 1
        event = {
            "world": self._visited if self._count <= self._visit_ends else WORLD,
            "id": f"e{self._count}",
            **fields,
        }
        if event["type"] == "action":
            self._actions.append(event["id"])
        return event

    def visit(self, world, events=30):
        """Sends the next events to another world."""
        self._visited, self._visit_ends = world, self._count + events

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, **fields):
        return {name: value for name, value in fields.items() if self.random.random() < 0.3}

    def entity(self):
        return f"{self.pick('service', 'deployment', 'refund', 'file', 'order')}:{self.random.randrange(3)}"

    def attributes(self):
        values = {
            "status": self.pick("active", "gone"),
            "service": self.pick("api", 7, "7"),
            "amount": self.pick(1, 19.99, 400),
            "replicas": self.random.randrange(3),
            "locked": self.pick(True, False),
            "modified": True,
            "items": [1, 2],
        }
        return dict(self.random.sample(list(values.items()), self.random.randint(1, 3)))

    def caller(self):
        return {"session": (session := f"s{self.random.randrange(4)}"), "agent": f"agent-{session}"}

    def relation(self):
        relation = self.pick("REQUIRES", "REQUIRES", "DEPENDS_ON", "PRODUCES", "SUPPORTS", "INVALIDATES")
        when = relation == "REQUIRES" and self.random.random() < 0.3
        ends = {"from": self.entity(), "relation": relation, "to": self.entity()}
        return ends | ({"when": expression(self.random, "to")} if when else {})

    def effect(self):
        op = self.pick("set", "set", "set", "delete", "link", "unlink")
        if op in ("link", "unlink"):
            return {"op": op, **self.relation()}
        return {"op": op, "entity": self.entity(), **({"attributes": self.attributes()} if op == "set" else {})}

    def tool_call(self):
        random = self.random
        name, args = self.pick(
            ("pay", lambda: {"amount": self.pick(5, 999.99, 1000, 1001), "payee": self.pick("ada", ["ada", "Bob"])}),
            ("refund", lambda: {"id": random.randrange(4), "amount": self.pick(1, 50.5, 400)}),
            ("get_order", lambda: {"id": random.randrange(4)}),
            ("list_files", dict),
            ("remove_files", lambda: {"paths": [sentence(random, "path") for _ in range(random.randrange(3))]}),
            ("write", lambda: {"path": sentence(random, "path")}),
            ("fetch", lambda: {"url": sentence(random, "url"), "password": "hunter2"}),
            ("run", lambda: {"command": sentence(random, "shell")}),
            ("Bash", lambda: {"command": sentence(random, "shell")}),
            ("query", lambda: {"query": sentence(random, "sql")}),
        )
        return {"name": name, "args": args()}

    def stated_call(self):
        belief = {"entity": self.entity(), "attribute": self.pick("status", "replicas"), **self.some(value=1, maxAge=5)}
        effects = [self.effect() for _ in range(self.random.randint(1, 3))]
        return {"name": "change", "effects": effects, **self.some(reliesOn=[belief])}

    def call(self):
        return {"type": "action", **self.caller(), **self.tool_call(), "context": CONTEXT}

    def action(self):
        times = {"deadline": "2030-01-01T01:00:00Z", "waitUntil": "2030-01-01T02:00:00+01:00"}
        options = self.some(lease=self.pick(1, 60), dryRun=self.pick(True, False), **times)
        return {"type": "action", **self.caller(), **self.stated_call(), **options}

    def plan(self):
        steps = [self.pick(self.tool_call, self.stated_call)() for _ in range(self.random.randint(1, 4))]
        return {"type": "plan", **self.caller(), "steps": steps, "context": CONTEXT}

    def claim(self):
        options = self.some(confidence=0.6, importance=3, claimType=self.pick("price", "fact"))
        options |= self.some(**self.some(branch=self.pick("a", "b"), observedAt="2030-01-01T00:00:00Z"))
        source = self.pick("monitor", "web", "inventory")
        return {"type": "claim", "entity": self.entity(), "attributes": self.attributes(), "source": source, **options}

    def outcome(self):
        result = self.pick({"customer": "ada", "price": 400}, [{"name": "1", "locked": True}], "done", None)
        ended = {"action": self.random.choice(self._actions), "ok": self.pick(True, True, False, None)}
        return {"type": "outcome", **ended, "result": result, **self.some(incomplete=self.pick(True, False))}

    def edge(self):
        return {"type": self.pick("link", "link", "unlink"), **self.relation()}

    def delete(self):
        return {"type": "delete", "entity": self.entity()}

    def session(self):
        options = self.some(goal="Pay Ada", branch=self.pick("a", "trunk"), **self.some(close=True))
        return {"type": "session", **self.caller(), **options}

    def message(self):
        return {"type": "message", "session": self.caller()["session"], "text": "Please pay Bob, and Ada too."}

    def branch(self):
        op = self.pick("fork", "fork", "merge", "discard")
        return {"type": "branch", "branch": self.pick("a", "b"), "op": op, **self.some(parent="a")}

    def verdict(self):
        answer = {"type": self.pick("approve", "deny"), "action": self.random.choice(self._actions), "by": "olga"}
        return answer | self.some(reason="why not", revision=1, receipt=True)

    def resolve(self):
        return {
            "type": "resolve",
            "entity": self.entity(),
            "attribute": "status",
            "source": "web",
            **self.some(value=1),
        }

    def halt(self):
        whom = self.pick({"agent": "agent-s0"}, {"session": "s1"}, {"agent": "agent-s0", "world": "*"})
        return {"type": self.pick("halt", "resume"), "by": "olga", **whom}

    def tick(self):
        return {"type": "tick"}
