"""The client for asyncio programs."""

from typing import Self

from phigate.client import calls, control
from phigate.client.base import BaseGate


class AsyncGate(BaseGate):
    """The gate for asyncio programs. Make one with `local`, `kafka` or `http`, and close it or use `async with`.

    A call that sends an event returns once the event is in the log, so whatever is sent next comes after it.
    """

    propose = calls.propose
    plan = calls.plan
    report = calls.report
    claim = calls.claim
    delete = calls.delete
    link = calls.link
    unlink = calls.unlink
    open_session = calls.open_session
    close_session = calls.close_session
    message = calls.message
    branch = calls.branch
    prompt_context = calls.prompt_context

    approve = control.approve
    deny = control.deny
    resolve = control.resolve
    halt = control.halt
    resume = control.resume
    set_policy = control.set_policy

    async def close(self) -> None:
        """Sends the outcomes that are on their way, and disconnects. It does nothing on a gate from `scoped`."""
        if self._owner:
            await self._exchange.close(self.timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
