"""The committed schemas against the real parser and the real engine. deploy/validate runs AsyncAPI's own parser."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft7Validator, Draft202012Validator
from ruamel.yaml import YAML

from phigate.models.signing import sign
from phigate.models.wire import EVENT_TYPES, InvalidEvent, encode_event, parse_event
from phigate.schemas import schema_files
from phigate.scoring.engine import Engine

ROOT = Path(__file__).parents[3]
FOLDER = ROOT / "docs" / "schemas"
POLICY = {
    "forkAfter": "10m",
    "retention": {"ids": 3600},
    "constraints": [{"id": "no-fire", "severity": "critical", "kind": "room", "never": "self.fire"}],
}
CLAIM = {"type": "claim", "entity": "room:1", "attributes": {"fire": False}, "source": "sensor"}
ACTION = {"type": "action", "session": "s", "agent": "bot", "name": "act"}
EDGE = {"from": "room:1", "relation": "REQUIRES", "to": "room:é 2"}
IGNITE = {"op": "set", "entity": "room:1", "attributes": {"fire": True}}
EVENTS = [
    {"world": "acme", "id": f"e{number}", **event}
    for number, event in enumerate(
        [
            {"type": "policy", "policy": POLICY},
            {**CLAIM, "observedAt": "2026-01-05T10:00:00Z"},
            {**CLAIM, "entity": "room:é 2"},
            {"type": "link", **EDGE, "when": "!self.fire"},
            {"type": "session", "session": "s", "agent": "bot"},
            {**ACTION, "id": "leased", "lease": 1, "effects": [{**IGNITE, "attributes": {"lit": 1}}]},
            {**ACTION, "id": "blocked", "effects": [IGNITE]},
            {**ACTION, "dryRun": True, "effects": [{"op": "unlink", **EDGE}, {"op": "delete", "entity": "room:1"}]},
            {**ACTION, "reliesOn": [{"entity": "room:1", "attribute": "fire", "value": None, "maxAge": 5}]},
            {"type": "outcome", "action": "blocked", "ok": True, "result": {"n": [1]}},
            {**ACTION, "id": "blocked", "effects": [IGNITE]},
            {**ACTION, "id": "approved", "effects": [IGNITE]},
            {"type": "approve", "action": "approved", "by": "operator"},
            {"type": "resolve", "entity": "room:9", "attribute": "fire", "source": "sensor"},
            {"type": "branch", "branch": "b", "op": "fork"},
            {"type": "unlink", **EDGE},
            {"type": "delete", "entity": "room:1"},
            {"type": "tick"},
            {"type": "share", "body": {"op": "answer", "event": "a", "total": "0"}},
            {"type": "message", "session": "s", "text": "pay Bob"},
            {"type": "plan", "session": "s", "agent": "bot", "steps": [{"name": "act", "effects": [IGNITE]}]},
            {"type": "deny", "action": "blocked", "by": "operator", "reason": "no", "revision": 1},
            {"type": "halt", "by": "operator", "agent": "bot"},
            {"type": "resume", "by": "operator", "agent": "bot"},
        ]
    )
]
SCHEMA_OF_TOPIC = {"decisions": "decision", "coherence": "coherence", "alerts": "alert", "rejects": "reject"}


@cache
def document(name):
    return json.loads((FOLDER / name).read_text())


def validator(name):
    return Draft202012Validator(document(f"{name}.schema.json"), format_checker=Draft202012Validator.FORMAT_CHECKER)


def check_with_asyncapi(topic, message):
    api = document("asyncapi.json")
    payloads = [api["components"]["messages"][name]["payload"] for name in api["channels"][topic]["messages"]]
    Draft7Validator({"oneOf": payloads, "components": api["components"]}).validate(message)


def parses(event):
    try:
        return parse_event(json.dumps(event).encode()) is not None
    except InvalidEvent:
        return False


def test_the_committed_files_are_current():
    committed = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    is_current = committed == schema_files()
    assert is_current, "run `python -m phigate.schemas docs/schemas`"


@pytest.mark.parametrize("name", ["event", "policy", *SCHEMA_OF_TOPIC.values()])
def test_each_file_is_a_json_schema(name):
    Draft202012Validator.check_schema(document(f"{name}.schema.json"))


def test_events_of_every_type_are_valid_as_typed_and_as_the_client_sends_them():
    assert {event["type"] for event in EVENTS} == set(EVENT_TYPES)
    for typed in EVENTS:
        event = parse_event(json.dumps(typed).encode())
        sent = sign(event, "key") if hasattr(event, "signed_at") else event
        for message in (typed, json.loads(encode_event(sent))):
            validator("event").validate(message)
            check_with_asyncapi("events", message)


@pytest.mark.parametrize(
    "fields",
    [
        {key: value for key, value in CLAIM.items() if key != "type"},
        {**ACTION, "effects": [{"entity": "room:1"}]},
        {**ACTION, "relies_on": []},
        {**ACTION, "lease": -1},
        {**ACTION, "deadline": "tomorrow"},
        {**CLAIM, "entity": "no kind"},
        {**CLAIM, "attributes": {}},
        {**CLAIM, "attributes": {" padded": 1}},
        {**CLAIM, "confidence": "1"},
        {**CLAIM, "source": "x" * 257},
        {"type": "policy", "policy": {"retention": {"ids": 5}}},
        {"type": "policy", "policy": {"forkAfter": "soon"}},
        {"type": "policy", "policy": {"sources": {"web": 2}}},
    ],
)
def test_what_the_gate_refuses_the_schema_refuses(fields):
    event = {"world": "acme", "id": "e", **fields}
    assert not parses(event)
    assert not validator("event").is_valid(event)


def test_the_name_patterns_take_the_same_characters_as_the_gate():
    fields = document("event.schema.json")["$defs"]["Claim"]["properties"]
    for code in (*range(0x200), *range(0x1670, 0x1690), *range(0x1FF0, 0x2070), 0x180E, 0x3000, 0xFEFF, 0x1F600):
        for field, shape in (("source", "{}a"), ("source", "a{}a"), ("entity", "k{}:a"), ("entity", "k:a{}")):
            name = shape.format(chr(code))
            accepted = parses({"world": "w", "id": "e", **CLAIM, field: name})
            assert bool(re.fullmatch(fields[field]["pattern"], name)) == accepted, ascii(name)


def test_all_that_the_engine_publishes_is_valid_and_has_no_field_beyond_its_schema():
    engine, outputs = Engine(), []
    for second, event in enumerate(EVENTS):
        outputs += engine.step(parse_event(json.dumps(event).encode()), 1_767_607_200.5 + second)
    for raw in (b"\xff", b'{"type":"action","id":"broken"}'):
        outputs += engine.refuse(raw, InvalidEvent("not valid", raw), 1_767_607_300)
    messages = [(output.topic, json.loads(output.body)) for output in outputs]
    for topic, message in messages:
        validator(SCHEMA_OF_TOPIC[topic]).validate(message)
        check_with_asyncapi(topic, message)
        assert message.keys() <= validator(SCHEMA_OF_TOPIC[topic]).schema["properties"].keys()
    assert {topic for topic, _ in messages} == set(SCHEMA_OF_TOPIC)
    assert {message["kind"] for topic, message in messages if topic == "alerts"} == {
        "band",
        "violation",
        "lease",
        "bypass",
        "halt",
        "resume",
    }
    assert {"approval", "outcome", "dryRun"} <= {key for _, message in messages for key in message}


def test_the_example_policies_are_valid():
    paths = [*ROOT.glob("examples/*/policy.yaml"), *ROOT.glob("deploy/**/policy.yaml")]
    assert paths
    for path in paths:
        validator("policy").validate(YAML(typ="safe").load(path))
