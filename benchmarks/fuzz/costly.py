"""Shapes that are built to cost time or memory. Each yields the events that set it up, and then those that cost.

`size(most)` gives a random size up to the limit on that thing, or a little past it.
"""

from benchmarks.fuzz.events import CONTEXT

EVENT_BYTES = 250_000
CALLER = {"session": "costly", "agent": "costly"}

# The text before, a piece that is repeated, the middle, and a piece that is repeated as often after it.
_SHELL = [
    *(("", "$(", "a", ")"), ("", "(", "a", ")"), ("", "{ ", "a", "; }"), ("echo ", '"$(', "a", ')"')),
    *(
        ("", "a | ", "a", ""),
        ("", "a && ", "a", ""),
        ("", "a;", "", ""),
        ("", "sudo ", "a", ""),
        ("", "eval ", "a", ""),
    ),
    *(("echo ", "{a,b}", "", ""), ("echo ", "{1..999}", "", ""), ("echo ", "${a:-", "a", "}"), ("rm ", "a ", "", "")),
    *(("", "cd a; ", "cat b", "; cat c"), ("X=a; ", "X=$X$X; ", "echo $X", ""), ("", "cat <<A ", "\n", "A\n")),
    *(("", "for x in a b c; do ", "rm $x", "; done"), ("f() { f; f; }; ", "f; ", "", ""), ("", "if a; then ", "", "")),
    *(
        ("", "`", "", ""),
        ("", "[[ ( ", "", ""),
        ("echo $((", "(1+", "1", ")"),
        ("rm -", "r", "", ""),
        ("", "<", "", ""),
    ),
]
_SQL = [
    *(("SELECT ", "(", "1", ")"), ("SELECT ", "1+", "1", ""), ("", "SELECT 1;", "", ""), ("SELECT ", "a,", "a", "")),
    *(("", "SELECT * FROM (", "t", ")"), ("", "SELECT 1 UNION ", "SELECT 1", ""), ("SELECT ", "f(", "1", ")")),
    *(("SELECT 1 FROM t ", "JOIN t ", "", ""), ("SELECT ", "CASE WHEN ", "1", " THEN 1 END"), ("SELECT ", "[", "", "")),
    *(
        ("SELECT ", "ARRAY<", "", ""),
        ("SELECT ", "CAST(", "1", " AS INT)"),
        ("", "/*", "", ""),
        ("SELECT ", "a.", "a", ""),
    ),
    *(("", "WITH t AS (", "SELECT 1", ") SELECT 1"), ("SELECT ", "DATE(", "1", ")"), ("SELECT ", "INTERVAL ", "1", "")),
]
_TEXT = [
    *(("", "a/", "", "../"), ("", "*", "", ""), ("https://", "é.", "example.com", ""), ("https://", "é", "", "")),
    *(
        ("", "-----BEGIN ", "", ""),
        ("", "eyJ", "", "."),
        ("", "a://a:", "", ""),
        ("", "password=", "", ""),
        ("", "a ", "", ""),
    ),
]
_CONDITIONS = [
    "self.items.all(a, self.items.all(b, (self.text + self.text).size() > 0))",
    'self.items.all(a, !self.text.matches("(a{1,900}){1,9}b" + string(a)))',
    "self.items.all(a, !self.text.matches(self.text))",
    "size(self.items.map(a, self.items.map(b, self.text + self.text))) > 0",
    "self.items.all(a, self.items + self.items != self.items && a in self.items)",
    'self.items.all(a, !self.text.contains(self.text + "b"))',
]


def _action(name="change", **fields):
    return {"type": "action", **CALLER, "name": name, "context": CONTEXT, **fields}


def _claim(entity, attributes, source="monitor", **fields):
    return {"type": "claim", "entity": entity, "attributes": attributes, "source": source, **fields}


def _set(entity, **attributes):
    return {"op": "set", "entity": entity, "attributes": attributes}


def _edge(dependent, relation, target, **fields):
    return {"type": "link", "from": dependent, "relation": relation, "to": target, **fields}


def _policy(**policy):
    return {"type": "policy", "policy": {"budget": "off", **policy}}


def _nested(random, size, patterns):
    before, opening, middle, closing = random.choice(patterns)
    times = size(EVENT_BYTES // len((opening + closing).encode()))
    return before + opening * times + middle + closing * times


def command(random, size):
    yield _action("run", args=(args := {"command": _nested(random, size, _SHELL)}))
    yield _action("Bash", args=args)


def query(random, size):
    yield _action("query", args={"query": _nested(random, size, _SQL)})


def text(random, size):
    long = _nested(random, size, _TEXT)
    yield {"type": "message", "session": CALLER["session"], "text": long[:32_000]}
    yield _action("write", args={"path": long})
    yield _action("fetch", args={"url": long})
    yield _action("pay", args={"amount": 1, "payee": [long[:40] + str(n) for n in range(size(4_000))]})


def deep_value(random, size):
    value = 1
    for _ in range(size(400)):
        value = random.choice([[value], {"a": value}])
    yield _claim("service:deep", {"replicas": value})
    yield _action("pay", args={"amount": value, "payee": value})


def condition(random, size):
    yield _claim("service:a", {"replicas": 1})
    yield _claim("service:b", {"items": list(range(size(10_000))), "text": "a" * size(190_000)})
    yield _edge("service:a", "REQUIRES", "service:b", when=random.choice(_CONDITIONS))
    yield _action(effects=[_set("service:b", text="a" * size(190_000))])


def many_conditions(random, size):
    yield _claim("service:b", {"items": list(range(size(60))), "text": "a" * size(1_000)})
    for number in range(size(300)):
        yield _claim(f"service:a{number}", {"replicas": 1})
        yield _edge(f"service:a{number}", "REQUIRES", "service:b", when=f"{random.choice(_CONDITIONS)} || {number} < 0")
    yield _action(effects=[_set("service:b", text="b" * size(1_000))])


def wide_call(random, size):
    yield _action("remove_files", args={"paths": [f"f{n}" for n in range(size(128))], "pad": [0] * size(100_000)})
    attributes = {f"a{n}": n for n in range(size(150))}
    yield _action(effects=[_set(f"service:{n}", **attributes) for n in range(size(128))], lease=60, id="wide")
    yield {"type": "outcome", "action": "wide", "ok": random.choice([False, None])}


def wide_result(random, size):
    yield _action("list_files", id="listing")
    files = [{"name": str(n), "locked": True} for n in range(size(1_024))]
    yield {"type": "outcome", "action": "listing", "ok": True, "result": files}
    yield _action("get_order", args={"id": 1}, id="order")
    yield {"type": "outcome", "action": "order", "ok": True, "result": {"customer": list(range(size(30_000)))}}


def long_plan(random, size):
    steps = size(128)
    wide = {"name": "change", "effects": [_set(f"service:{n}", replicas=n + 1) for n in range(size(3_000 // steps))]}
    shell = {"name": "run", "args": {"command": "cat a | wc; " * size(20_000 // steps)}}
    select = {"name": "query", "args": {"query": "SELECT 1;" * size(25_000 // steps)}}
    for step in (wide, shell, select):
        numbered = [
            {**step, "args": {key: f"{it} {n}" for key, it in step.get("args", {}).items()}} for n in range(steps)
        ]
        yield {"type": "plan", **CALLER, "steps": numbered, "context": CONTEXT}


def nested_branches(random, size):
    where = [f'self.status == "s{n}"' for n in range(20)]
    limit = {"severity": "high", "kind": "job", "groupBy": "team", "atMost": 5}
    yield _policy(constraints=[{"id": f"c{n}", "where": rule, **limit} for n, rule in enumerate(where)])
    parent = "trunk"
    for depth in range(size(16)):
        yield {"type": "branch", "op": "fork", "branch": f"b{depth}", "parent": parent}
        parent = f"b{depth}"
        for n in range(size(256)):
            yield _claim(f"job:{depth}-{n}", {"status": f"s{n % 20}", "team": n}, branch=parent)
    yield {"type": "session", **CALLER, "branch": parent}
    yield _action(effects=[_set("job:new", status="s1", team=1)])
    yield {"type": "branch", "op": random.choice(["merge", "discard"]), "branch": "b0"}


def full_branch(random, size):
    yield {"type": "branch", "op": "fork", "branch": "full"}
    for number in range(3):
        yield _claim(f"service:{number}", {f"a{n}": n for n in range(size(1_024))}, branch="full")
    yield {"type": "branch", "op": "merge", "branch": "full"}


def heavy_entity(random, size):
    rules = [{"id": f"c{n}", "severity": "low", "kind": "job", "never": f'self["state"] == {n}'} for n in range(5)]
    yield _policy(constraints=[*rules, {"id": "whole", "severity": "low", "kind": "job", "never": "size(self) > 99"}])
    for number in range(size(10)):
        yield _claim("job:heavy", {f"blob{number}": [number] * size(80_000)})
    yield _action(effects=[_set("job:heavy", state=9)])


def disagreement(random, size):
    yield _policy(forkAfter=0)
    for number in range(size(256)):
        yield _claim("service:disputed", {"config": [number] * 10_000}, f"source-{number}")
    yield _action(reliesOn=[{"entity": "service:disputed", "attribute": "config"}])


def overlapping_leases(random, size):
    yield _policy(mode="shadow")
    for number in range(size(3_000)):
        yield _action(
            effects=[_set("service:leased", replicas=number)], lease=random.choice([5, 3_600]), id=f"l{number}"
        )
    yield {"type": "outcome", "action": "l0", "ok": False}


def calls_in_doubt(random, size):
    cap = {"id": "cap", "severity": "critical", "kind": "job", "sum": "cost", "atMost": 1e9}
    tool = {"entities": {"jobs": {"forEach": "args.ids", "entity": "job:${item}"}}}
    yield _policy(
        constraints=[cap],
        unknownTools="score",
        tools={"audit": {**tool, "rules": [{"id": "cheap", "require": "jobs.all(j, j.cost < 9)"}]}},
    )
    for number in range(count := size(256)):
        yield _claim(f"job:{number}", {"cost": 1})
        yield _action(effects=[_set(f"job:{number}", cost=2)], lease=3_600)
    yield _action("audit", args={"ids": list(range(count))})


def dependents(random, size):
    chain, relation = random.random() < 0.5, random.choice(["REQUIRES", "DEPENDS_ON", "SUPPORTS"])
    yield _claim("service:0", {"replicas": 1})
    for number in range(1, size(3_000)):
        yield _claim(f"service:{number}", {"replicas": 1})
        yield _edge(f"service:{number}", relation, f"service:{number - 1 if chain else 0}")
    yield _action(effects=[{"op": "delete", "entity": "service:0"}], lease=60)
    yield {"type": "delete", "entity": "service:0"}


def many_constraints(random, size):
    for number in range(size(300)):
        yield _claim(f"job:{number}", {"cost": number})
    limit = {"severity": "low", "kind": "job"}
    yield _policy(
        constraints=[{"id": f"c{n}", "never": f"self.cost % 1000 == {n}", **limit} for n in range(size(1_000))]
    )
    yield _action(effects=[_set(f"job:{n}", cost=n + 1) for n in range(size(128))])


def many_rules(random, size):
    tests = [{"require": "args.amount < {}"}, {"same": "args.amount + {}", "atMost": 9, "scope": "world"}]
    rules = [
        {"id": f"r{n}", "tools": ["*"], **{key: it.format(n + 9) if "{" in str(it) else it for key, it in test.items()}}
        for n, test in enumerate(random.choices(tests, k=size(1_000)))
    ]
    yield _policy(rules=rules)
    yield _action("pay", args={"amount": 1, "pad": [0] * size(100_000)})
    yield {"type": "plan", **CALLER, "steps": [{"name": "pay", "args": {"amount": -n}} for n in range(size(128))]}


def many_patterns(random, size):
    yield _policy(tools={f"{'*a' * size(20)}*{n}*": {} for n in range(size(2_000))})
    yield _action("a" * 250)


SHAPES = {
    shape.__name__: shape
    for shape in (
        *(command, query, text, deep_value, condition, many_conditions, wide_call, wide_result, long_plan),
        *(nested_branches, full_branch, heavy_entity, disagreement, overlapping_leases, calls_in_doubt, dependents),
        *(many_constraints, many_rules, many_patterns),
    )
}
VARIANTS = {command: len(_SHELL), query: len(_SQL), text: len(_TEXT), condition: len(_CONDITIONS)}
"""A shape that has many forms comes up as often."""
