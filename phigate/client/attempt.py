"""One run of a tool under the gate: propose, run only if allowed, report how it ended.

The outcome is reported when the last holder lets go. The `with` block is one holder. Work that can outlive the block,
such as a thread or a generator, is another, so the action stays under its lease for as long as the work goes on.
"""

import asyncio
import functools
import inspect
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TypeVar, cast

from phigate.client.client import Client, Details
from phigate.client.encoding import encode_outcome
from phigate.client.errors import AlreadyRan, Blocked, NotAllowed
from phigate.client.exchange import NOT_RUN, log
from phigate.client.failures import failure
from phigate.models.errors import InputError
from phigate.models.messages import Decision
from phigate.results import ToolResult, read_result

F = TypeVar("F", bound=Callable[..., Any])

LEASE_SECONDS = 300.0
_INTERRUPTED_SECONDS = 1.0


class Attempt:
    """Enter it with `with` or `async with`: the block runs only if the action is allowed, else NotAllowed is raised.

    Leaving reports the outcome. It is unknown after a cancellation, a timeout or a broken connection, and a failure
    after any other exception. Otherwise `ok` and `result` say what it is.
    """

    decision: Decision

    def __init__(self, gate: Client, name: str, args: Mapping[str, Any] | None, details: Details) -> None:
        if "dry_run" in details:
            raise InputError("a dry run never runs a tool; use propose(dry_run=True)")
        self.ok: bool | None = True
        """Set it to False if nothing changed, or to None if that is unknown."""
        self.result: Any = None
        """What the tool returned. The policy may turn it into claims."""
        self._gate = gate
        self._proposed = (name, args)
        self._details = details
        self._lease = details.get("lease") or LEASE_SECONDS
        self._lock = threading.RLock()
        self._holders = 0
        self._earlier_error: BaseException | None = None
        self._of_block: ToolResult | None = None
        self._of_work: ToolResult | None = None
        self._reporting: asyncio.Task[None] | None = None

    def __enter__(self) -> Self:
        with self._entering():
            self._gate._loop.block_on(self._begin())
        return self

    async def __aenter__(self) -> Self:
        with self._entering():
            await self._gate._loop.wait_on(self._begin())
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._leave(error)
        # A generator may be closed by the garbage collector, in any thread, and that one must not wait.
        if not isinstance(error, GeneratorExit):
            self._wait(error)

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._leave(error)
        await self._wait_async(error)

    def watch(self, function: F, read: Callable[[Any], Any] = lambda output: output) -> F:
        """`function`, with its end taken for the action's, whatever becomes of the block.

        Use it for work that goes on after its caller is cancelled: `await asyncio.to_thread(attempt.watch(pay))`.
        `read` picks the result out of what the function returns.
        """

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with self._working() as returned:
                returned(read(output := function(*args, **kwargs)))
            return output

        @functools.wraps(function)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            with self._working() as returned:
                returned(read(output := await function(*args, **kwargs)))
            return output

        return cast(F, run_async if inspect.iscoroutinefunction(function) else run)

    @contextmanager
    def _entering(self) -> Iterator[None]:
        self._earlier_error = sys.exception()
        try:
            yield
        except BaseException:
            # The caller can be interrupted just as its allow arrives.
            self._gate._loop.call(self._give_back)
            raise

    async def _begin(self) -> None:
        details = self._details.copy()
        details["lease"] = self._lease
        self.decision = decision = await self._gate._propose(*self._proposed, details, withdraw=True)
        if not decision.allowed or decision.dry_run:
            raise Blocked(decision)
        if decision.outcome is not None or (details.get("action_id") is not None and not self._first_use(decision)):
            raise AlreadyRan(decision)
        self._holders, self._of_work = 1, None

    def _first_use(self, decision: Decision) -> bool:
        """A repeated allow has no outcome while its first run goes on, or after that run crashed."""
        used, key = self._gate._exchange.used, (decision.world, decision.action)
        if used.get(key) or time.time() > decision.at.timestamp() + self._lease:
            return False
        used[key] = True
        return True

    def _give_back(self) -> None:
        if self._holders:
            self._of_block = NOT_RUN
            self._let_go()

    def _leave(self, error: BaseException | None) -> None:
        if error is not None:
            self._of_block = failure(error, self._earlier_error)
        else:
            read = read_result(self.result)
            self._of_block = read if self.ok else read._replace(ok=None if self.ok is None else False)
        self._let_go()

    @contextmanager
    def _working(self) -> Iterator[Callable[[Any], None]]:
        """Holds the action while work runs. The work passes its output to the function that this gives."""
        self._hold()
        try:
            yield self._returned
        except BaseException as error:
            self._raised(error)
            raise
        finally:
            self._let_go()

    def _returned(self, output: Any) -> None:
        self._worked(read_result(output))

    def _raised(self, error: BaseException) -> None:
        self._worked(failure(error, self._earlier_error))

    def _worked(self, ending: ToolResult) -> None:
        """Work may be tried several times. A try that failed does not take back what another may have done."""
        with self._lock:
            if self._of_work is None or ending.ok or self._of_work.ok is False:
                self._of_work = ending

    def _hold(self) -> None:
        with self._lock:
            if not self._holders:
                raise NotAllowed(f"{self._proposed[0]} did not run, because its attempt is not under way")
            self._holders += 1

    def _let_go(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders:
                return
        ending, decision = self._of_work or self._of_block, self.decision
        assert ending is not None
        if ending.incomplete:
            log.warning("the outcome of %s lacks what was not JSON, or did not fit in an event", decision.action)
        outcome = encode_outcome(decision.world, decision.action, ending)

        def report() -> None:
            self._reporting = self._gate._exchange.report(outcome)

        self._gate._loop.call(report)

    def _wait(self, error: BaseException | None) -> None:
        try:
            self._gate._loop.block_on(self._reported(error))
        except InputError as closed:
            log.warning("the outcome of %s was not reported: %s", self.decision.action, closed)

    async def _wait_async(self, error: BaseException | None) -> None:
        try:
            await self._gate._loop.wait_on(self._reported(error))
        except InputError as closed:
            log.warning("the outcome of %s was not reported: %s", self.decision.action, closed)

    async def _reported(self, error: BaseException | None) -> None:
        """Never raises for a slow gate: the tool has run, and an error here would invite a second run."""
        if self._reporting is not None:
            interrupted = error is not None and not isinstance(error, Exception)
            await asyncio.wait([self._reporting], timeout=_INTERRUPTED_SECONDS if interrupted else self._gate.timeout)
