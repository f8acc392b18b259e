import base64
import random

import orjson
import pytest

from phigate.models import limits
from tests.scoring.fleet import Fleet, belief, deploy, put

BASE = {"world": "w", "id": "bad"}
VALID = [
    {"type": "claim", "entity": "note:1", "attributes": {"a": 1}, "source": "monitor", "confidence": 0.5}
    | {"importance": 2, "observedAt": "2026-01-05T10:00:00Z", "claimType": "t"},
    {"type": "action", "session": "s", "agent": "a", "name": "n", "args": {"a": 1}, "effects": [deploy(7, "web")]}
    | {"reliesOn": [belief("note:1", "a", maxAge=5)], "dryRun": False, "lease": 5, "deadline": "2026-02-01T00:00:00Z"},
    {"type": "link", "from": "note:1", "relation": "REQUIRES", "to": "deployment:1"},
    {"type": "delete", "entity": "note:1", "at": "2026-01-05T10:00:00Z"},
    {"type": "session", "session": "s", "close": True},
    {"type": "outcome", "action": "held", "ok": False},
    {"type": "branch", "branch": "b", "op": "fork"},
    {"type": "resolve", "entity": "note:1", "attribute": "a", "source": "monitor"},
    {"type": "approve", "action": "held", "by": "operator"},
    {"type": "policy", "policy": {"epsilon": 0.9}},
]
NEVER_VALID = [b"NaN", b"-Infinity", b"1e999", b"1" + b"0" * 40, b"-1e300", b'"\\ud800"', b'"\xff\xfe"', b"'a'"]
NEVER_VALID += [b"[" * depth + b"]" * depth for depth in (40, 300, 5000)] + [b'{"a":' * 50 + b"1" + b"}" * 50]
WRONG_FOR = {
    str: [b"7", b"true", b"[]", b"{}", b'""', b'" "', b'"a\\u0000"', b'"' + b"x" * 300 + b'"'],
    bool: [b'"false"', b"0", b"[]"],
    int: [b'"1"', b"true", b"-1", b"[]"],
    float: [b'"1"', b"true", b"-1", b"{}"],
    list: [b"null", b"{}", b'"a"', b"[null]", b"[{}]"],
    dict: [b"null", b"[]", b'"a"', b"3"],
}
FAR_TIMES = [b'"9999-12-31T23:59:59Z"', b'"0001-01-01T00:00:00+23:00"', b'"2026-13-01T00:00:00Z"', b'"soon"']
HOLE = "<hole>"


def places(data, free=False):
    """Each container and key, and whether any JSON may stand there."""
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key, free
        if isinstance(value, dict | list):
            yield from places(value, free or key in ("attributes", "args", "policy"))


def malformed(rng):
    event = orjson.loads(orjson.dumps(BASE | rng.choice(VALID)))
    container, key, free = rng.choice(list(places(event)))
    fault = rng.random()
    if fault < 0.08:
        raw = orjson.dumps(event)
        return raw[: rng.randrange(len(raw))]
    if fault < 0.16 and not free and isinstance(key, str):
        container[key + "x"] = container.pop(key)
        return orjson.dumps(event)
    wrong = [] if free else WRONG_FOR[type(container[key])]
    wrong = wrong + FAR_TIMES if key in ("at", "observedAt", "deadline") else wrong
    container[key] = HOLE
    never = NEVER_VALID + ([b""] if isinstance(container, dict) else [])
    return orjson.dumps(event).replace(f'"{HOLE}"'.encode(), rng.choice(wrong if wrong and fault < 0.6 else never))


def test_10000_malformed_events_are_rejected_and_change_nothing(fleet):
    fleet.claim("note:1", a=1)
    fleet.act(deploy(1), id="held", lease=60)
    before, rng = dict(fleet.engine.dump()), random.Random(1)
    for _ in range(10_000):
        raw = malformed(rng)
        topics = [output.topic for output in fleet.send_bytes(raw)]
        assert topics in (["rejects"], ["rejects", "decisions"]), raw
        assert base64.b64decode(fleet.rejects.pop().bytes) == raw
        if raw.startswith(b'{"world":"w","id":"bad","type":"action",'):
            assert "decisions" in topics, raw
    assert not any(fleet.decisions[1:])
    assert dict(fleet.engine.dump()) == before
    assert fleet.act(deploy(2, "web"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"efects": []}, "efects: unknown key; did you mean effects?"),
        ({"args": {"a": "x" * limits.EVENT_BYTES}}, "at most 262144 bytes"),
        ({"args": {"a": "x" * 20 * limits.EVENT_BYTES}}, "at most 262144 bytes"),
        ({"reasoning": "x" * (limits.TEXT_LENGTH + 1)}, "reasoning: "),
        ({"effects": [put("a:1", x=1)] * (limits.EFFECTS + 1)}, "effects: "),
        ({"effects": [put("nokind", x=1)]}, "effects[0].entity: should be an entity"),
        ({"deadline": "2026-01-05 10:00"}, "deadline: 2026-01-05T10:00:00 has no time zone"),
        ({"world": "*"}, "world: "),
    ],
)
def test_an_invalid_action_is_blocked_even_in_shadow_mode_and_the_reason_names_the_field(fields, cause):
    fleet = Fleet(mode="shadow")
    decision = fleet.act(id="x", **fields)
    assert (decision.action, decision.allowed) == ("x", False)
    assert cause in decision.reasons[0].message == fleet.rejects[0].reason
    assert len(fleet.rejects[0].model_dump_json()) < 900_000


def test_a_refused_first_event_begins_no_world(fleet):
    fleet.send("outcome", action="unknown", ok=True)
    fleet.link("a:1", "REQUIRES", "b:1")
    fleet.send("tick")
    assert (len(fleet.rejects), fleet.engine.drain()) == (2, [])
