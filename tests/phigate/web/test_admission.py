import time

import pytest

from phigate.models.signing import verify
from phigate.models.wire import EVENT_TYPES, event_data, parse_event
from phigate.web.admission import admit
from phigate.web.refusal import Refusal
from phigate.web.tokens import LOCAL_USER, Caller
from tests.phigate.web.gates import event

EDGE = {"from": "a:1", "relation": "REQUIRES", "to": "a:2"}
FIELDS = {
    "claim": {"entity": "a:1", "attributes": {"x": 1}},
    "delete": {"entity": "a:1"},
    "link": EDGE,
    "unlink": EDGE,
    "session": {"session": "s"},
    "action": {"session": "s", "name": "n"},
    "outcome": {"action": "a", "ok": True},
    "branch": {"branch": "me/b", "op": "fork"},
    "tick": {},
    "share": {"body": {"op": "answer", "event": "a", "total": "0"}},
    "policy": {"policy": {}},
    "resolve": {"entity": "a:1", "attribute": "x", "source": "s"},
    "approve": {"action": "a"},
    "deny": {"action": "a"},
    "halt": {},
    "resume": {},
    "message": {"session": "s", "text": "hello"},
    "plan": {"session": "s", "steps": [{"name": "n"}]},
}


def sent(role, kind, key=None, worlds=("w",), world="w", **fields):
    caller = Caller(name="me", role=role, worlds=list(worlds))
    return parse_event(admit(event(kind, world, **{**FIELDS[kind.lower()], **fields}), caller, key).encoded)


def is_admitted(*args, **fields):
    try:
        sent(*args, **fields)
    except Refusal as refusal:
        assert refusal.status == 403
        return False
    return True


@pytest.mark.parametrize("spelling", [str.lower, str.upper])
@pytest.mark.parametrize(
    ("role", "kinds"),
    [
        ("viewer", set()),
        ("agent", {"claim", "session", "message", "action", "plan", "outcome", "branch"}),
        ("monitor", {"claim", "delete", "link", "unlink"}),
        ("operator", set(EVENT_TYPES) - {"share"}),
    ],
)
def test_a_role_sends_only_its_types(role, kinds, spelling):
    assert {kind for kind in EVENT_TYPES if is_admitted(role, spelling(kind))} == kinds


@pytest.mark.parametrize(
    ("role", "kind", "field"),
    [
        ("agent", "claim", "source"),
        ("agent", "action", "agent"),
        ("agent", "session", "agent"),
        ("agent", "outcome", "sender"),
        ("agent", "action", "sender"),
        ("monitor", "claim", "source"),
        ("operator", "claim", "source"),
        ("agent", "plan", "agent"),
        ("agent", "plan", "sender"),
        ("agent", "message", "sender"),
        *(("operator", kind, "by") for kind in ("approve", "deny", "halt", "resume", "resolve", "policy", "outcome")),
        ("agent", "outcome", "by"),
    ],
)
def test_a_token_speaks_only_under_its_name(role, kind, field):
    assert getattr(sent(role, kind), field) == getattr(sent(role, kind, **{field: None}), field) == "me"
    assert is_admitted(role, kind, **{field: "me"})
    assert not is_admitted(role, kind, **{field: "another"})


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("branch", {"branch": "another/b", "op": "merge"}),
        ("branch", {"branch": "meddler/b", "op": "discard"}),
        ("branch", {"branch": "me/status@inventory", "op": "merge"}),
        ("branch", {"parent": "another/b"}),
        ("claim", {"branch": "another/b"}),
    ],
)
def test_an_agent_changes_only_its_own_branches(kind, fields):
    assert not is_admitted("agent", kind, **fields)
    assert is_admitted("operator", kind, **fields)


@pytest.mark.parametrize("kind", ["policy", "halt", "resume"])
def test_an_event_for_the_fleet_needs_a_token_for_every_world(kind):
    assert not is_admitted("operator", kind, world="*")
    assert is_admitted("operator", kind, world="*", worlds=["*"])


@pytest.mark.parametrize("kind", ["approve", "deny", "halt", "resume", "resolve", "policy"])
def test_an_operators_control_event_is_signed(kind):
    signed = sent("operator", kind, "key")
    assert signed.signature is not None
    verify(signed, "key", time.time())


def test_the_gate_does_not_sign_for_a_caller_with_no_token():
    with pytest.raises(Refusal, match="needs a signature or an operator's token"):
        admit(event("approve", "w", action="a", by="me"), LOCAL_USER, "key")
    signed = sent("operator", "approve", "key")
    assert admit(event_data(signed), LOCAL_USER, "key").event == signed
