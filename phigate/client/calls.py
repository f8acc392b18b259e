"""The calls of an agent or a monitor. Each is a method of AsyncGate, and without `await` of Gate."""

import textwrap
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal, Unpack

from pydantic.alias_generators import to_camel

from phigate.client.client import Client, Details
from phigate.client.encoding import encode_outcome
from phigate.models import limits
from phigate.models.effects import RelationName
from phigate.models.events import Step
from phigate.models.messages import Decision
from phigate.results import read_result


async def propose(
    gate: Client, name: str, args: Mapping[str, Any] | None = None, *, dry_run: bool = False, **details: Unpack[Details]
) -> Decision:
    """This action's decision, allowed or blocked. Raises NoDecision if none comes within the timeout."""
    return await gate._propose(name, args, details, dry_run=dry_run)


async def plan(
    gate: Client,
    steps: Sequence[Step | Mapping[str, Any]],
    *,
    context: Mapping[str, Any] | None = None,
    traceparent: str | None = None,
) -> Decision:
    """Whether these calls would be allowed in this order, if each succeeded. It changes nothing.

    A step has a `name`, and may have `args`, `effects` and `relies_on`. The decision's `steps` end at the first block.
    """
    written = [{to_camel(key): step[key] for key in step} if isinstance(step, Mapping) else step for step in steps]
    origin = await gate._origin("the plan", context, traceparent)
    return await gate._exchange.decide(gate._event("plan", steps=written, **origin), gate.timeout)


async def report(gate: Client, action: Decision | str, ok: bool | None, result: Any = None) -> None:
    """Says how a proposed action ended: True, False if nothing changed, or None if that is unknown."""
    await gate._send(encode_outcome(**gate._action_of(action), ending=read_result(result)._replace(ok=ok)))


async def claim(
    gate: Client,
    entity: str,
    attributes: Mapping[str, Any],
    *,
    source: str | None = None,
    confidence: float | None = None,
    importance: float | None = None,
    claim_type: str | None = None,
    observed_at: datetime | None = None,
    branch: str | None = None,
) -> None:
    """Says that `source`, by default this agent, saw these values."""
    event = gate._event(
        "claim",
        entity=entity,
        attributes=attributes,
        source=await gate._name() if source is None else source,
        confidence=confidence,
        importance=importance,
        claim_type=claim_type,
        observed_at=observed_at,
        branch=branch,
    )
    await gate._send(event)
    gate._briefing.claimed(gate.world, gate.session, entity, attributes)


async def delete(gate: Client, entity: str) -> None:
    """Says that an entity is gone."""
    await gate._send(gate._event("delete", entity=entity))


async def link(gate: Client, from_: str, relation: RelationName, to: str, *, when: str | None = None) -> None:
    """Adds an edge between two entities that have claims."""
    await gate._send(gate._event("link", **{"from": from_}, relation=relation, to=to, when=when))


async def unlink(gate: Client, from_: str, relation: RelationName, to: str) -> None:
    """Removes an edge."""
    await gate._send(gate._event("unlink", **{"from": from_}, relation=relation, to=to))


async def open_session(gate: Client, *, goal: str | None = None, branch: str | None = None) -> None:
    """Gives this session a goal, against which its actions are scored, or puts it on a branch."""
    await gate._send(gate._event("session", session=gate.session, agent=await gate._name(), goal=goal, branch=branch))


async def close_session(gate: Client) -> None:
    """Ends this session."""
    await gate._send(gate._event("session", session=gate.session, close=True))


async def message(gate: Client, text: str) -> None:
    """Says what the user wrote in this session, so that rules can tell the values that the user named."""
    too_long = isinstance(text, str) and len(text) > limits.TEXT_LENGTH
    for part in textwrap.wrap(text, limits.TEXT_LENGTH, break_on_hyphens=False) if too_long else [text]:
        await gate._send(gate._event("message", session=gate.session, text=part))


async def branch(
    gate: Client, name: str, op: Literal["fork", "merge", "discard"], *, parent: str | None = None
) -> None:
    """Forks, merges or discards a branch of assumptions."""
    await gate._send(gate._event("branch", branch=name, op=op, parent=parent))


async def prompt_context(gate: Client) -> str:
    """Text for the agent's system prompt: the world's Φ, and the claims to re-verify."""
    async with gate._exchange.within(gate.timeout, "no answer from the gate"):
        state = await gate._exchange.persist(partial(gate._exchange.transport.state, gate.world))
    return gate._briefing.text(gate.world, gate.session, state)
