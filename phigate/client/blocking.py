"""The client for programs that are not async."""

import atexit
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from phigate.client import calls, control
from phigate.client.base import BaseGate
from phigate.client.client import Client
from phigate.client.loops import OwnLoop

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Client, P], T]:
    @functools.wraps(method)
    def call(gate: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return gate._loop.block_on(method(gate, *args, **kwargs))

    return call


class Gate(BaseGate):
    """The gate for any program. Make one with `local`, `kafka` or `http`. Threads may share it.

    It has AsyncGate's calls, blocking. `guard`, `attempt` and the subscriptions also serve async code, on any loop.
    """

    _loop: OwnLoop

    propose = _blocking(calls.propose)
    plan = _blocking(calls.plan)
    report = _blocking(calls.report)
    claim = _blocking(calls.claim)
    delete = _blocking(calls.delete)
    link = _blocking(calls.link)
    unlink = _blocking(calls.unlink)
    open_session = _blocking(calls.open_session)
    close_session = _blocking(calls.close_session)
    message = _blocking(calls.message)
    branch = _blocking(calls.branch)
    prompt_context = _blocking(calls.prompt_context)

    approve = _blocking(control.approve)
    deny = _blocking(control.deny)
    resolve = _blocking(control.resolve)
    halt = _blocking(control.halt)
    resume = _blocking(control.resume)
    set_policy = _blocking(control.set_policy)

    def close(self) -> None:
        """Sends the outcomes that are on their way, and disconnects. It does nothing on a gate from `scoped`.

        A gate that is still open is closed when the program ends.
        """
        if not self._owner:
            return
        atexit.unregister(self.close)
        try:
            if self._loop.running:
                self._loop.block_on(self._exchange.close(self.timeout))
        finally:
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_loop(self) -> OwnLoop:
        return OwnLoop(at_start=lambda: atexit.register(self.close))
