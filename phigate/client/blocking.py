"""The client for programs that are not async."""

import atexit
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from phigate.client.gate import AsyncGate
from phigate.client.loops import OwnLoop
from phigate.client.scope import Scope

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncGate, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Gate", P], T]:
    @functools.wraps(method)
    def call(self: "Gate", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._loop.block_on(method(self._as_async(), *args, **kwargs))

    return call


class Gate(Scope):
    """The gate for any program. Make one with `local`, `kafka` or `http`. Threads may share it.

    It has AsyncGate's calls, blocking. `guard`, `attempt` and the subscriptions also serve async code, on any loop.
    """

    _loop: OwnLoop

    propose = _blocking(AsyncGate.propose)
    report = _blocking(AsyncGate.report)
    claim = _blocking(AsyncGate.claim)
    delete = _blocking(AsyncGate.delete)
    link = _blocking(AsyncGate.link)
    unlink = _blocking(AsyncGate.unlink)
    open_session = _blocking(AsyncGate.open_session)
    close_session = _blocking(AsyncGate.close_session)
    branch = _blocking(AsyncGate.branch)
    prompt_context = _blocking(AsyncGate.prompt_context)
    approve = _blocking(AsyncGate.approve)
    resolve = _blocking(AsyncGate.resolve)
    set_policy = _blocking(AsyncGate.set_policy)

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

    def _as_async(self) -> AsyncGate:
        twin = object.__new__(AsyncGate)
        vars(twin).update(vars(self))
        return twin
