"""One run of a tool under the gate: propose, run only if allowed, report how it ended."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from phigate.client.encoding import Encoded, encode
from phigate.client.errors import AlreadyRan, Blocked
from phigate.client.exchange import log, not_run
from phigate.models.errors import EventError, InputError
from phigate.models.events import new_id
from phigate.models.messages import Decision

if TYPE_CHECKING:
    from phigate.client.gate import AsyncGate
    from phigate.client.scope import Details

LEASE_SECONDS = 300.0
_ERROR_LENGTH = 1000
_INTERRUPTED_SECONDS = 1.0


class Attempt:
    """Enter it with `with` or `async with`: the block runs only if the action is allowed, else NotAllowed is raised.

    Leaving reports the outcome: failure if the block raised, was cancelled or cleared `ok`.
    """

    decision: Decision

    def __init__(self, gate: "AsyncGate", name: str, args: Mapping[str, Any] | None, details: "Details") -> None:
        if "dry_run" in details:
            raise InputError("a dry run never runs a tool; use propose(dry_run=True)")
        self.ok = True
        self.result: Any = None
        """What the tool returned. The policy may turn it into claims."""
        self._gate = gate
        self._proposed = (name, args)
        self._details = details
        self._lease = details.get("lease") or LEASE_SECONDS
        self._held = False
        self._reporting: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        try:
            self._gate._loop.block_on(self._begin())
        except BaseException:
            self._abandon()
            raise
        return self

    async def __aenter__(self) -> Self:
        try:
            await self._gate._loop.wait_on(self._begin())
        except BaseException:
            self._abandon()
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._gate._loop.call(partial(self._report, self._outcome(error)))
        try:
            self._gate._loop.block_on(self._reported(error))
        except InputError as closed:
            log.warning("the outcome of %s was not reported: %s", self.decision.action, closed)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._gate._loop.call(partial(self._report, self._outcome(error)))
        try:
            await self._gate._loop.wait_on(self._reported(error))
        except InputError as closed:
            log.warning("the outcome of %s was not reported: %s", self.decision.action, closed)

    async def _begin(self) -> None:
        details = self._details.copy()
        details["lease"] = self._lease
        self.decision = decision = await self._gate._propose(*self._proposed, details, withdraw=True)
        if not decision.allowed or decision.dry_run:
            raise Blocked(decision)
        if decision.outcome is not None or (details.get("action_id") is not None and not self._first_use(decision)):
            raise AlreadyRan(decision)
        self._held = True

    def _first_use(self, decision: Decision) -> bool:
        """A repeated allow has no outcome while its first run goes on, or after that run crashed."""
        used, key = self._gate._exchange.used, (decision.world, decision.action)
        if used.get(key) or time.time() > decision.at.timestamp() + self._lease:
            return False
        used[key] = True
        return True

    def _abandon(self) -> None:
        """The caller can be interrupted just as its allow arrives."""

        def give_back() -> None:
            if self._held:
                self._report(not_run(self.decision.world, self.decision.action))

        self._gate._loop.call(give_back)

    def _outcome(self, error: BaseException | None) -> Encoded:
        ok = self.ok and error is None
        outcome = partial(encode, "outcome", world=self.decision.world, id=new_id(), action=self.decision.action, ok=ok)
        result = self.result if error is None else {"error": f"{type(error).__name__}: {error}"[:_ERROR_LENGTH]}
        try:
            return outcome(result=result)
        except EventError as problem:
            log.warning("the outcome of %s is reported without its result: %s", self.decision.action, problem)
            return outcome()

    def _report(self, outcome: Encoded) -> None:
        self._held = False
        self._reporting = self._gate._exchange.report(outcome)

    async def _reported(self, error: BaseException | None) -> None:
        """Never raises for a slow gate: the tool has run, and an error here would invite a second run."""
        assert self._reporting is not None
        interrupted = error is not None and not isinstance(error, Exception)
        await asyncio.wait([self._reporting], timeout=_INTERRUPTED_SECONDS if interrupted else self._gate.timeout)
