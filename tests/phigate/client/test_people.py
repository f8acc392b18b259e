"""The calls for rules across calls and for people, in process, over Kafka and over HTTP."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from opentelemetry import trace

from phigate.client import Blocked
from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.policy.file import parse_policy

RULES = parse_policy("""
rules:
  - {id: named, tools: [pay], value: args.payee, from: [user], else: ask}
  - {id: tested, tools: [push], after: [test]}
  - {id: own, tools: [read], require: args.owner == context.user && context.team == "blue"}
""")


def test_what_the_user_wrote_is_an_origin_in_that_session_however_long_it_is(gate):
    gate.set_policy(RULES)
    gate.message(f"{'word ' * (limits.TEXT_LENGTH // 4)} Pay Ann-Marie.")
    assert gate.propose("pay", {"payee": "Ann-Marie"})
    assert gate.propose("pay", {"payee": "Bob"}).ask
    assert gate.scoped(session="another").propose("pay", {"payee": "Ann-Marie"}).ask


def test_a_plan_is_tried_in_order_and_changes_nothing(gate):
    gate.set_policy(RULES)
    assert gate.plan([{"name": "test"}, {"name": "push"}])
    assert not gate.propose("push")
    unknown = [{"entity": "branch:main", "attribute": "head"}]
    plan = gate.plan([{"name": "test"}, {"name": "push", "relies_on": unknown}, {"name": "push"}])
    assert [step.status for step in plan.steps] == ["allowed", "blocked"]


def test_a_calls_context_is_added_to_its_gates(local_gate):
    local_gate.set_policy(RULES)
    blue = local_gate.scoped(context={"team": "blue", "user": "ann"})
    assert blue.propose("read", {"owner": "ann"})
    assert blue.propose("read", {"owner": "bob"}, context={"user": "bob"})
    assert not local_gate.propose("read", {"owner": "bob"}, context={"user": "bob"})


async def test_an_agent_that_waits_says_until_when_and_hears_a_denial_at_once(async_gate):
    await async_gate.set_policy(RULES)

    @async_gate.guard(wait_for_approval=3600)
    async def pay(payee):
        pytest.fail("it ran")

    async with async_gate.decisions() as decisions:
        paying = asyncio.create_task(pay("Bob"))
        block = await anext(decisions)
    assert timedelta(minutes=55) < block.wait_until - datetime.now(UTC) <= timedelta(hours=1)
    with pytest.raises(EventError, match="revision"):
        await async_gate.deny(block, revision=2)
    assert (await async_gate.deny(block, by="on-call", reason="not a supplier", revision=1)).denial.by == "on-call"
    with pytest.raises(Blocked, match="not a supplier"):
        await paying


def test_a_halt_holds_when_its_call_returns_and_until_it_is_resumed(gate):
    # An agent of this test's own, since the fleet is shared with other tests.
    worlds = [gate.scoped(world=f"{gate.world}{number}", agent=gate.session) for number in range(4)]
    gate.halt(agent=gate.session, all_worlds=True, reason="it loops")
    assert [world.propose("note").reasons[0].code for world in worlds] == ["halted"] * 4
    assert gate.propose("note")
    gate.resume(agent=gate.session, all_worlds=True)
    assert all(world.propose("note") for world in worlds)


def test_a_resolve_that_the_gate_refuses_is_raised(gate):
    for source, status in (("shop", "open"), ("bank", "paid")):
        gate.claim("order:1", {"status": status}, source=source)
    with pytest.raises(EventError, match="value"):
        gate.resolve("order:1", "status", "shop", value=None)
    gate.resolve("order:1", "status", "shop", value="open")


def test_an_action_carries_the_span_that_it_was_proposed_in(local_gate):
    span = trace.NonRecordingSpan(trace.SpanContext(0xA1, 0xB2, is_remote=False, trace_flags=trace.TraceFlags(1)))
    with trace.use_span(span), local_gate.attempt("note") as attempt:
        assert attempt.decision.traceparent == f"00-{0xA1:032x}-{0xB2:016x}-01"
    assert local_gate.propose("note").traceparent is None
