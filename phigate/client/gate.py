"""The client's calls. Gate, in blocking.py, offers the same ones without `await`."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, Literal, Self, Unpack

from phigate.client.encoding import Encoded, encode
from phigate.client.errors import GateUnavailable
from phigate.client.exchange import no_decision
from phigate.client.feed import Copies
from phigate.client.scope import Details, PolicySource, Scope, as_policy
from phigate.models import limits, signing
from phigate.models.effects import RelationName
from phigate.models.errors import EventError, InputError
from phigate.models.events import EVERY_WORLD, Approve, PolicyEvent, Resolve, new_id
from phigate.models.messages import Decision, Reject
from phigate.models.wire import encode_event


class AsyncGate(Scope):
    """The gate for asyncio programs. Make one with `local`, `kafka` or `http`, and close it or use `async with`.

    A call that sends an event returns once the event is in the log, so whatever is sent next comes after it.
    """

    async def propose(
        self, name: str, args: Mapping[str, Any] | None = None, *, dry_run: bool = False, **details: Unpack[Details]
    ) -> Decision:
        """This action's decision, allowed or blocked. Raises NoDecision if none comes within the timeout."""
        return await self._propose(name, args, details, dry_run=dry_run)

    async def report(self, action: Decision | str, ok: bool, result: Any = None) -> None:
        """Says how a proposed action ended. Failure undoes its effects; either ends its lease."""
        world, name = (action.world, action.action) if isinstance(action, Decision) else (self.world, action)
        await self._send("outcome", world=world, action=name, ok=ok, result=result)

    async def claim(
        self,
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
        await self._send(
            "claim",
            entity=entity,
            attributes=attributes,
            source=await self._name() if source is None else source,
            confidence=confidence,
            importance=importance,
            claim_type=claim_type,
            observed_at=observed_at,
            branch=branch,
        )
        self._briefing.claimed(self.world, self.session, entity, attributes)

    async def delete(self, entity: str) -> None:
        """Says that an entity is gone."""
        await self._send("delete", entity=entity)

    async def link(self, from_: str, relation: RelationName, to: str, *, when: str | None = None) -> None:
        """Adds an edge between two entities that have claims."""
        await self._send("link", **{"from": from_}, relation=relation, to=to, when=when)

    async def unlink(self, from_: str, relation: RelationName, to: str) -> None:
        """Removes an edge."""
        await self._send("unlink", **{"from": from_}, relation=relation, to=to)

    async def open_session(self, *, goal: str | None = None, branch: str | None = None) -> None:
        """Gives this session a goal, against which its actions are scored, or puts it on a branch."""
        await self._send("session", session=self.session, agent=await self._name(), goal=goal, branch=branch)

    async def close_session(self) -> None:
        """Ends this session."""
        await self._send("session", session=self.session, close=True)

    async def branch(self, name: str, op: Literal["fork", "merge", "discard"], *, parent: str | None = None) -> None:
        """Forks, merges or discards a branch of assumptions."""
        await self._send("branch", branch=name, op=op, parent=parent)

    async def prompt_context(self) -> str:
        """Text for the agent's system prompt: the world's Φ, and the claims to re-verify."""
        async with self._exchange.within(self.timeout, "no answer from the gate"):
            state = await self._exchange.persist(partial(self._exchange.transport.state, self.world))
        return self._briefing.text(self.world, self.session, state)

    async def approve(self, action: Decision | str, *, by: str | None = None, reason: str | None = None) -> Decision:
        """Has a blocked action decided again, and returns that decision. Raises EventError if the gate refuses."""
        world, name = (action.world, action.action) if isinstance(action, Decision) else (self.world, action)
        by = await self._name() if by is None else by
        approval = self._event("approve", world=world, action=name, by=by, reason=reason)
        async with (
            self._exchange.within(self.timeout, "no answer to the approval"),
            self._exchange.transport.feed(["decisions", "rejects"], world) as outputs,
        ):
            await self._exchange.send(approval)
            copies = Copies()
            async for output in outputs:
                answer = copies.first(output.topic, output.body)
                if isinstance(answer, Reject) and answer.id == approval.event.id:
                    raise EventError(answer.reason)
                if isinstance(answer, Decision) and answer.action == name and answer.revision > 1:
                    return answer
        raise GateUnavailable("the connection ended before the approval was answered")

    async def resolve(self, entity: str, attribute: str, source: str) -> None:
        """Ends a contradiction: this source's claim wins."""
        await self._send("resolve", entity=entity, attribute=attribute, source=source)

    async def set_policy(self, policy: PolicySource | None, *, all_worlds: bool = False) -> None:
        """Replaces this world's policy, or with `all_worlds` the default. None returns the world to the default."""
        content = "default" if policy is None else as_policy(policy).model_dump(exclude_defaults=True)
        await self._send("policy", world=EVERY_WORLD if all_worlds else self.world, policy=content)

    async def close(self) -> None:
        """Sends the outcomes that are on their way, and disconnects. It does nothing on a gate from `scoped`."""
        if self._owner:
            await self._exchange.close(self.timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _as_async(self) -> "AsyncGate":
        return self

    async def _propose(
        self, name: str, args: Mapping[str, Any] | None, details: Details, dry_run: bool = False, withdraw: bool = False
    ) -> Decision:
        fields: dict[str, Any] = dict(details)
        action_id = fields.pop("action_id", None)
        approval = _approval_seconds(fields.pop("wait_for_approval", 0))
        if dry_run and approval:
            raise InputError("a dry run cannot be approved, so it takes no wait_for_approval")
        started = time.monotonic()
        try:
            agent = await self._name()
        except GateUnavailable as error:
            raise no_decision(name, error) from None
        seconds = self.timeout - (time.monotonic() - started)
        fields.update(name=name, args=args, agent=agent, session=self.session, dry_run=dry_run or None)
        deadline = datetime.now(UTC) + timedelta(seconds=seconds + approval)
        named = action_id is not None
        action_id = action_id if named else new_id()
        action = encode("action", world=self.world, id=action_id, deadline=deadline.isoformat(), **fields)
        decision = await self._exchange.decide(action, seconds, approval, withdraw or approval > 0, named)
        self._briefing.decided(self.session, decision)
        return decision

    async def _name(self) -> str:
        return await self._exchange.name(self.timeout) if self.agent is None else self.agent

    def _event(self, kind: str, **fields: Any) -> Encoded:
        encoded = encode(kind, **{"world": self.world, "id": new_id(), **fields})
        if self._operator_key is None or not isinstance(encoded.event, Approve | Resolve | PolicyEvent):
            return encoded
        signed = signing.sign(encoded.event, self._operator_key)
        return Encoded(signed, encode_event(signed))

    async def _send(self, kind: str, **fields: Any) -> None:
        encoded = self._event(kind, **fields)
        async with self._exchange.within(self.timeout, f"the gate did not confirm the {kind}"):
            await self._exchange.send(encoded)


def _approval_seconds(seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= limits.LEASE_SECONDS:
        raise InputError(f"wait_for_approval is a number of seconds from 0 to {limits.LEASE_SECONDS}, not {seconds!r}")
    return seconds
