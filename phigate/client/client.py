"""What every call needs: the connection, its event loop, and whom the client speaks for."""

import math
import os
import sys
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict

from phigate.client.encoding import Encoded, encode
from phigate.client.errors import GateUnavailable
from phigate.client.exchange import Exchange, log, no_decision
from phigate.client.loops import CallersLoop, Loop
from phigate.client.prompt import Briefing
from phigate.client.transport import Transport
from phigate.models import limits
from phigate.models.effects import AnyEffect, Reliance
from phigate.models.errors import InputError
from phigate.models.events import new_id
from phigate.models.messages import Decision
from phigate.models.policy.model import Policy
from phigate.terminal import printable

PolicySource = Policy | str | os.PathLike[str]


class Details(TypedDict, total=False):
    """What an agent may say about an action, beyond its name and arguments."""

    description: str | None
    effects: Sequence[AnyEffect | Mapping[str, Any]]
    relies_on: Sequence[Reliance | Mapping[str, Any]]
    reasoning: str | None
    alternatives: Sequence[str]
    context: Mapping[str, Any] | None
    traceparent: str | None
    lease: float
    action_id: str | None
    wait_for_approval: float


class Client:
    """A connection to the gate, and the world, agent and session that its calls are about."""

    def __init__(
        self,
        transport: Transport,
        *,
        world: str = "default",
        agent: str | None = None,
        session: str | None = None,
        context: Mapping[str, Any] | None = None,
        timeout: float = 10.0,
        operator_key: str | bytes | None = None,
    ) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InputError(f"timeout is a number of seconds above 0, not {timeout!r}")
        self.world = world
        self.agent = agent
        self.session = new_id() if session is None else session
        self.context = merged({}, context)
        self.timeout = timeout
        self._operator_key = operator_key
        self._exchange = Exchange(transport)
        self._briefing = Briefing()
        self._owner = True
        self._loop = self._new_loop()

    def _new_loop(self) -> Loop:
        return CallersLoop()

    async def _name(self) -> str:
        return await self._exchange.name(self.timeout) if self.agent is None else self.agent

    def _action_of(self, action: Decision | str) -> dict[str, str]:
        """The fields by which an event names an action."""
        if isinstance(action, Decision):
            return {"world": action.world, "action": action.action}
        return {"world": self.world, "action": action}

    def _event(self, kind: str, **fields: Any) -> Encoded:
        return encode(kind, **{"world": self.world, "id": new_id(), **fields})

    async def _send(self, encoded: Encoded) -> None:
        async with self._exchange.within(self.timeout, f"the gate did not confirm the {encoded.event.type}"):
            await self._exchange.send(encoded)

    async def _propose(
        self,
        name: str,
        args: Mapping[str, Any] | None,
        details: Details,
        dry_run: bool = False,
        withdraw: bool = False,
        patience: float = 0,
    ) -> Decision:
        """`patience` puts off the deadline, for a caller that may choose to wait for a person after a block."""
        fields: dict[str, Any] = dict(details)
        action_id = fields.pop("action_id", None)
        approval = _approval_seconds(fields.pop("wait_for_approval", 0))
        if dry_run and approval:
            raise InputError("a dry run cannot be approved, so it takes no wait_for_approval")
        started = time.monotonic()
        fields |= await self._origin(name, details.get("context"), details.get("traceparent"))
        seconds = self.timeout - (time.monotonic() - started)
        fields.update(name=name, args=args, dry_run=dry_run or None, deadline=_time_in(seconds + approval + patience))
        if approval:
            fields["wait_until"] = _time_in(approval)
        if named := action_id is not None:
            fields["id"] = action_id
        action = self._event("action", **fields)
        decision = await self._exchange.decide(action, seconds, approval, withdraw or approval > 0, named)
        self._briefing.decided(self.session, decision)
        if decision.would_block and not dry_run:
            reasons = "; ".join(reason.message for reason in decision.reasons)
            log.warning("shadow mode allows a call that the gate would block: %s", printable(f"{name}: {reasons}"))
        return decision

    async def _origin(self, what: str, context: Mapping[str, Any] | None, traceparent: str | None) -> dict[str, Any]:
        """The fields that say where an action or a plan comes from."""
        try:
            agent = await self._name()
        except GateUnavailable as error:
            raise no_decision(what, error) from None
        return {
            "agent": agent,
            "session": self.session,
            "context": merged(self.context, context) or None,
            "traceparent": traceparent or _current_traceparent(),
        }


def as_policy(policy: PolicySource | None) -> Policy:
    from phigate.models.policy.file import load_policy

    return policy if isinstance(policy, Policy) else load_policy(policy)


def merged(context: Mapping[str, Any], more: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(more, Mapping | None):
        raise InputError(f'context is a mapping such as {{"user": "ann"}}, not a {type(more).__name__}')
    return {**context, **(more or {})}


def _approval_seconds(seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 <= seconds <= limits.LEASE_SECONDS:
        raise InputError(f"wait_for_approval is a number of seconds from 0 to {limits.LEASE_SECONDS}, not {seconds!r}")
    return seconds


def _time_in(seconds: float) -> str:
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def _current_traceparent() -> str | None:
    """The span that the program is in, if it uses OpenTelemetry."""
    if (trace := sys.modules.get("opentelemetry.trace")) is None:
        return None
    span = trace.get_current_span().get_span_context()
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}" if span.is_valid else None
