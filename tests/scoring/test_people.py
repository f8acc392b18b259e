from datetime import UTC, datetime

import orjson
import pytest

from phigate.models.events import Deny, Halt, Resume
from phigate.models.signing import sign
from phigate.models.wire import encode_event
from tests.scoring.fleet import Fleet, codes, deploy
from tests.scoring.rules.ruled import Ruled, restarted

ASK = "tools: [pay], require: args.amount <= 10, else: ask"
TOOLS = {"look": {"readOnly": True}, "pay": {}}
SOON, LATER = "2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z"


def test_a_denial_is_a_final_revision_with_the_persons_reason():
    gate = Ruled(ASK)
    asked = gate.call("pay", amount=50, options={"waitUntil": SOON})
    gate.send("deny", action=asked.action, by="ann", reason="wrong account", revision=1)
    denied = gate.decisions[-1]
    assert (denied.status, denied.revision, denied.digest) == ("blocked", 2, asked.digest)
    assert (denied.ask, denied.wait_until, denied.denial.by) == (False, None, "ann")
    assert [(it.code, it.message, it.final) for it in denied.reasons] == [
        ("denied", "ann denied it: wrong account", True)
    ]
    gate.engine = restarted(gate.engine)
    gate.send("approve", action=asked.action, by="bob")
    assert gate.rejects[-1].reason.endswith("was denied")
    assert gate.call("pay", amount=50, options={"id": asked.action, "waitUntil": LATER}) == denied


def test_a_denied_action_that_runs_all_the_same_raises_an_alert_and_counts():
    gate = Ruled(ASK, "id: once, tools: [pay], atMost: 1, scope: world")
    asked = gate.call("pay", amount=50)
    gate.send("deny", action=asked.action, by="ann")
    gate.end(asked, True)
    assert gate.alerts[-1].kind == "bypass"
    assert not gate.allows("pay", amount=1)


@pytest.mark.parametrize("verdict", ["approve", "deny"])
def test_a_verdict_is_refused_unless_the_action_is_blocked_at_the_revision_that_was_read(verdict):
    gate = Ruled("tools: [pay], require: false, else: forbid")
    blocked, allowed = gate.call("pay"), gate.call("other")
    assert gate.approve(blocked).revision == 2
    gate.send(verdict, action=blocked.action, by="ann", revision=1)
    gate.send(verdict, action=allowed.action, by="ann")
    assert [it.reason for it in gate.rejects] == [
        f"revision: {blocked.action} is at revision 2, not 1",
        f"action: {allowed.action} is not blocked",
    ]
    gate.send(verdict, action=blocked.action, by="ann", revision=2)
    assert gate.decisions[-1].revision == 3


@pytest.mark.parametrize("read", ["up", None, True])
def test_a_resolve_is_refused_if_the_source_has_since_claimed_another_value(fleet, read):
    fleet.claim("host:a", state=1)
    fleet.claim("host:a", source="probe", state="down")
    resolve = {"entity": "host:a", "attribute": "state", "source": "monitor"}
    fleet.send("resolve", **resolve, value=read)
    assert fleet.rejects[-1].reason == "value: monitor no longer claims that for state of host:a"
    assert fleet.world.contradiction_count == 1
    fleet.send("resolve", **resolve, value=1.0)
    assert fleet.world.contradiction_count == 0


def test_a_block_says_until_when_its_agent_waits_and_a_repeat_can_extend_that():
    gate = Ruled(ASK)
    assert gate.call("pay", amount=5, options={"waitUntil": SOON}).wait_until is None
    waits = [
        gate.call("pay", amount=50, options={"id": "a1"} | ({"waitUntil": until} if until else {})).wait_until
        for until in (None, SOON, LATER, SOON, None)
    ]
    assert [until and until.year for until in waits] == [None, 2030, 2031, 2031, 2031]
    assert len(gate.alerts) == 1


def test_every_revision_carries_the_traceparent():
    gate = Ruled(ASK)
    asked = gate.call("pay", amount=50, options={"traceparent": "00-ab-cd-01"})
    assert asked.traceparent == gate.approve(asked).traceparent == "00-ab-cd-01"


@pytest.mark.parametrize(
    ("halt", "stopped"),
    [
        ({"agent": "a"}, ["w a s", "w a t"]),
        ({"session": "s"}, ["w a s", "w b s"]),
        ({}, ["w a s", "w a t", "w b s"]),
        ({"world": "*", "agent": "a"}, ["w a s", "w a t", "new a s"]),
        ({"world": "*"}, ["w a s", "w a t", "w b s", "new a s"]),
    ],
)
def test_a_halt_stops_what_it_names_through_a_restart_and_any_wait_until_it_is_resumed(halt, stopped):
    def blocked():
        places = {it: dict(zip(("world", "agent", "session"), it.split(), strict=True)) for it in everyone}
        assert all(gate.act(name="look", **place).allowed for place in places.values())
        return [name for name, place in places.items() if codes(gate.act(name="pay", **place)) == ["halted"]]

    gate, everyone = Fleet(tools=TOOLS), ["w a s", "w a t", "w b s", "new a s"]
    gate.send("halt", by="ann", reason="incident 7", **halt)
    gate.engine = restarted(gate.engine)
    gate.wait(400 * 86_400)
    assert blocked() == stopped
    assert [(it.world, it.by, it.reason) for it in gate.engine.halts()] == [
        (halt.get("world", "w"), "ann", "incident 7")
    ]
    gate.send("resume", by="ann", **halt)
    assert blocked() == []
    assert ([it.kind for it in gate.alerts], gate.engine.halts(), gate.rejects) == (["halt", "resume"], [], [])


@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_no_approval_and_no_mode_lifts_a_halt(mode):
    gate = Fleet(mode=mode)
    gate.send("halt", by="ann", reason="incident 7", agent="a")
    again = gate.approve(gate.act(deploy(1), waitUntil=SOON))
    assert (again.status, again.revision, again.wait_until) == ("blocked", 2, None)
    assert [(it.message, it.final) for it in again.reasons] == [("ann halted agent a in w: incident 7", True)]
    assert gate.values("deployment:1") == {}


def test_a_resume_lifts_only_the_halt_that_it_names():
    gate = Fleet()
    gate.send("halt", world="*", by="ann")
    gate.send("resume", by="bob")
    assert gate.rejects[-1].reason.startswith("there is no halt of the world w to resume")
    assert not gate.act().allowed


def test_with_an_operator_key_an_agent_can_neither_resume_nor_halt_nor_deny():
    def signed(event):
        gate.send_bytes(encode_event(sign(event, "key", datetime.fromtimestamp(gate.now, UTC))))

    gate = Fleet("key")
    signed(Halt(world="w", id="h", by="ann", agent="a"))
    blocked = gate.act()
    gate.send("resume", by="ann", agent="a")
    gate.send("halt", world="*", by="ann")
    gate.send("deny", action=blocked.action, by="ann")
    assert [it.reason.partition(":")[0] for it in gate.rejects] == ["signature"] * 3
    assert not gate.act().allowed
    signed(Deny(world="w", id="d", by="ann", action=blocked.action))
    assert gate.decisions[-1].denial
    signed(Resume(world="w", id="r", by="ann", agent="a"))
    assert gate.act().allowed


def test_a_token_sends_a_message_only_into_its_own_session():
    gate = Ruled("tools: [pay], value: args.to, from: [user]")
    gate.say("pay bob", sender="a")
    gate.say("pay eve", sender="b")
    assert [it.reason for it in gate.rejects] == ["session: s is another agent's"]
    assert [gate.allows("pay", to=name) for name in ("bob", "eve")] == [True, False]


def test_what_a_policy_redacts_is_in_no_reason_warning_or_alert():
    rule = "tools: [pay], value: args.card, from: [user], else: "
    gate = Ruled(f"id: w, {rule} warn", f"id: a, {rule} ask", redact=["card"])
    asked = gate.call("pay", card="4111111111111111")
    assert asked.warnings and gate.alerts
    assert b"4111" not in orjson.dumps([it.model_dump() for it in (asked, *gate.alerts)])
