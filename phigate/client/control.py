"""The calls of an operator. Each returns once the gate has applied its event, and raises EventError if it refused.

Being in the log is not enough, since the gate checks the signature and the world's state only when it gets there.
So each event asks for a receipt, and its sender listens for that or for the reject.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic import MISSING

from phigate.client.client import Client, PolicySource, as_policy
from phigate.client.encoding import NULL, Encoded
from phigate.client.errors import GateUnavailable
from phigate.client.feed import read_message
from phigate.models import signing
from phigate.models.errors import EventError
from phigate.models.events import EVERY_WORLD, Control, Verdict
from phigate.models.messages import CoherenceUpdate, Decision, Message, Output, Reject, Topic
from phigate.models.wire import encode_event


async def approve(
    gate: Client,
    action: Decision | str,
    *,
    by: str | None = None,
    reason: str | None = None,
    revision: int | None = None,
) -> Decision:
    """Has a blocked action decided again, and returns that decision. It is refused if `revision` is not the latest."""
    return await _judge(gate, "approve", action, by=await _by(gate, by), reason=reason, revision=revision)


async def deny(
    gate: Client,
    action: Decision | str,
    *,
    by: str | None = None,
    reason: str | None = None,
    revision: int | None = None,
) -> Decision:
    """Blocks a blocked action for good, and returns that decision. An agent that waits for it is told the `reason`."""
    return await _judge(gate, "deny", action, by=await _by(gate, by), reason=reason, revision=revision)


async def resolve(
    gate: Client, entity: str, attribute: str, source: str, *, value: Any = MISSING, by: str | None = None
) -> None:
    """Ends a contradiction: this source's claim wins. With `value`, only if that is still what the source claims."""
    expected = {} if value is MISSING else {"value": NULL if value is None else value}
    await _apply(gate, "resolve", entity=entity, attribute=attribute, source=source, by=by, **expected)


async def halt(
    gate: Client,
    *,
    agent: str | None = None,
    session: str | None = None,
    all_worlds: bool = False,
    by: str | None = None,
    reason: str | None = None,
) -> None:
    """Blocks every action but reads until `resume`: an agent's, a session's, this world's or every world's."""
    world = _world(gate, all_worlds)
    await _apply(gate, "halt", world=world, agent=agent, session=session, by=await _by(gate, by), reason=reason)


async def resume(
    gate: Client,
    *,
    agent: str | None = None,
    session: str | None = None,
    all_worlds: bool = False,
    by: str | None = None,
    reason: str | None = None,
) -> None:
    """Lifts the halt that was given the same `agent`, `session` and `all_worlds`."""
    world = _world(gate, all_worlds)
    await _apply(gate, "resume", world=world, agent=agent, session=session, by=await _by(gate, by), reason=reason)


async def set_policy(
    gate: Client, policy: PolicySource | None, *, all_worlds: bool = False, by: str | None = None
) -> None:
    """Replaces this world's policy, or with `all_worlds` the default. None returns the world to the default."""
    await _apply(gate, "policy", world=_world(gate, all_worlds), policy=_content(policy), by=by)


async def send_policy(gate: Client, policy: PolicySource | None, *, by: str | None = None) -> None:
    """As `set_policy` for the gate's world, but over Kafka it returns once the event is in the log."""
    await gate._send(_signed(gate, "policy", {"policy": _content(policy), "by": by}))


def _content(policy: PolicySource | None) -> Any:
    return "default" if policy is None else as_policy(policy).model_dump(exclude_defaults=True)


def _world(gate: Client, all_worlds: bool) -> str:
    return EVERY_WORLD if all_worlds else gate.world


async def _by(gate: Client, by: str | None) -> str:
    return await gate._name() if by is None else by


async def _apply(gate: Client, kind: str, **fields: Any) -> None:
    encoded = _signed(gate, kind, fields)
    async with _sent(gate, encoded) as answers:
        for _ in range(gate._exchange.transport.receipts(encoded.event.world)):
            await anext(answers)


async def _judge(gate: Client, kind: str, action: Decision | str, **fields: Any) -> Decision:
    """Waits for the receipt too, since the new decision alone could be the work of another operator."""
    encoded = _signed(gate, kind, gate._action_of(action) | fields)
    verdict = encoded.event
    assert isinstance(verdict, Verdict)
    applied, decision = False, None
    async with _sent(gate, encoded, "decisions") as answers:
        while not applied or decision is None:
            answer = await anext(answers)
            if not isinstance(answer, Decision):
                applied = True
            elif answer.action == verdict.action and answer.revision > (verdict.revision or 1):
                decision = answer
    return decision


def _signed(gate: Client, kind: str, fields: dict[str, Any]) -> Encoded:
    encoded = gate._event(kind, receipt=True, **fields)
    if gate._operator_key is None:
        return encoded
    assert isinstance(encoded.event, Control)
    signed = signing.sign(encoded.event, gate._operator_key)
    return Encoded(signed, encode_event(signed))


@asynccontextmanager
async def _sent(gate: Client, encoded: Encoded, *topics: Topic) -> AsyncIterator[AsyncIterator[Message]]:
    """Sends the event, and gives its receipt and the messages of `topics` as they come."""
    event, exchange = encoded.event, gate._exchange
    async with (
        exchange.within(gate.timeout, f"the {event.type} may still be applied, but the gate did not confirm it"),
        exchange.listening(["coherence", "rejects", *topics], event.world) as outputs,
    ):
        await exchange.send(encoded)
        yield _answers(outputs, event.id)


async def _answers(outputs: AsyncIterator[Output], event_id: str) -> AsyncIterator[Message]:
    """Copies are not dropped, since two partitions may give the same receipt."""
    async for output in outputs:
        match read_message(output.topic, output.body):
            case Reject(id=refused, reason=reason) if refused == event_id:
                raise EventError(reason)
            case CoherenceUpdate(receipt=applied) as receipt if applied == event_id:
                yield receipt
            case Decision() as decision:
                yield decision
    raise GateUnavailable("the connection ended before the gate answered")
