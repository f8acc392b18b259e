"""The client's side of the protocol: retries, deadlines, and which decision belongs to whom.

Every retry sends the same bytes, so the gate sees one event. An action is never left half open: whoever stops waiting
for it, at a deadline or by cancellation, reports that it failed, which undoes an allow that nobody received.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import orjson
from cachetools import LRUCache
from tenacity import AsyncRetrying, retry_if_exception_type, wait_random_exponential

from phigate.client.encoding import Encoded, encode_outcome
from phigate.client.errors import GateUnavailable, NoDecision
from phigate.client.loops import CLOSED
from phigate.client.transport import Transport
from phigate.models.errors import InputError
from phigate.models.events import Action, Plan
from phigate.models.messages import Decision, Output, ReportedOutcome, Topic
from phigate.models.wire import digest
from phigate.results import ToolResult

T = TypeVar("T")
log = logging.getLogger("phigate.client")

# How long an outcome is offered to a gate that cannot be reached.
REPORT_SECONDS = 600
# The size of each of the client's caches, so that one which runs for months does not grow.
REMEMBERED = 10_000
NOT_RUN = ToolResult(ok=False, result={"error": "not run"})
_BACKOFF = AsyncRetrying(
    retry=retry_if_exception_type(GateUnavailable), wait=wait_random_exponential(multiplier=0.05, min=0.025, max=2)
)


class Pending:
    """An action or a plan that waits for its decision. It is `named` if its caller chose the id, which may recur."""

    def __init__(self, action: Action | Plan, named: bool) -> None:
        self.action = action
        self.named = named
        self.key = (action.world, action.id)
        self.digest = digest(action)
        self.latest: Decision | None = None
        self.decided = asyncio.Event()
        self.settled = asyncio.Event()
        """Set when no approval can change the decision."""
        self.id_taken = False

    def offer(self, decision: Decision) -> None:
        if decision.digest != self.digest:
            self.id_taken = True
        elif self.latest is None or decision.revision >= self.latest.revision:
            self.latest = decision
            self.decided.set()
            # The gate keeps no invalid action, so anything that it holds under this id is another's.
            taken = any(reason.code == "invalid" for reason in decision.reasons)
            self.id_taken |= taken
            if taken or not self.open or any(reason.final for reason in decision.reasons):
                self.settled.set()

    @property
    def open(self) -> bool:
        """Whether it stands blocked, with no end in the gate."""
        latest = self.latest
        return latest is not None and not (latest.allowed or latest.outcome or latest.denial)


class Exchange:
    """One connection to the gate, shared by every scope of a client. Used from one event loop."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        transport.on_decision = self._on_decision
        self.used: LRUCache[tuple[str, str], bool] = LRUCache(REMEMBERED)
        """The named actions whose allow a caller has had, and whether a guard ran a tool on it."""
        self.told: LRUCache[tuple[str, str, int], bool] = LRUCache(REMEMBERED)
        """The world, session and hash of each user's message that a hook has passed on."""
        self._withdrawn: LRUCache[tuple[str, str], bool] = LRUCache(REMEMBERED)
        """The named actions that this client has reported as not run."""
        self._waiting: dict[str, dict[str, list[Pending]]] = {}
        self._limits: set[asyncio.Timeout] = set()
        self._reports: set[asyncio.Task[None]] = set()
        self._readers: set[asyncio.Task[None]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self._disconnected = False
        self._trouble = ""
        self._name: str | None = None

    @asynccontextmanager
    async def within(self, seconds: float, what: str) -> AsyncIterator[None]:
        """Raises GateUnavailable if the block takes longer, or the gate is closed meanwhile."""
        self._check_usable()
        try:
            async with asyncio.timeout(seconds) as limit:
                self._limits.add(limit)
                yield
        except TimeoutError:
            cause = CLOSED if self._closed else self._trouble or self.transport.likely_delay
            raise GateUnavailable(f"{what} within {round(seconds, 2):g} s: {cause}") from None
        finally:
            self._limits.discard(limit)

    async def persist(self, call: Callable[[], Awaitable[T]]) -> T:
        """Calls until the gate can be reached."""
        # The first try stands apart, since it is on every call's path and nearly always the only one.
        with suppress(GateUnavailable):
            return await self._noting_trouble(call)
        return await _BACKOFF.copy()(self._noting_trouble, call)

    async def _noting_trouble(self, call: Callable[[], Awaitable[T]]) -> T:
        try:
            result = await call()
        except GateUnavailable as error:
            self._trouble = str(error)
            raise
        self._trouble = ""
        return result

    @asynccontextmanager
    async def listening(self, topics: Sequence[Topic], world: str) -> AsyncIterator[AsyncIterator[Output]]:
        """The transport's feed, opened as soon as the gate can be reached."""
        async with AsyncExitStack() as stack:
            yield await self.persist(lambda: stack.enter_async_context(self.transport.feed(topics, world)))

    async def name(self, seconds: float) -> str:
        """The agent's name where the caller gave none."""
        if self._name is None:
            async with self.within(seconds, "no answer"):
                self._name = await self.persist(self.transport.name) or "agent"
        return self._name

    async def send(self, encoded: Encoded) -> None:
        await self.persist(partial(self.transport.send, encoded))

    async def decide(
        self, encoded: Encoded, seconds: float, approval_seconds: float = 0, withdraw: bool = False, named: bool = False
    ) -> Decision:
        """The action's own decision. After a block, it waits `approval_seconds` more for an allow.

        With `withdraw`, a block that stands is reported as not run, so that no later approval applies its effects.
        """
        assert isinstance(encoded.event, Action | Plan)
        self._check_usable()
        with self._awaiting(Pending(encoded.event, named)) as pending:
            try:
                async with self.within(seconds, "no decision"):
                    await self._ask(encoded, pending, patience=min(2, seconds / 4))
                if approval_seconds and not pending.settled.is_set():
                    await self._await_approval(encoded, pending, approval_seconds)
            except InputError:
                raise
            except BaseException as error:
                self._give_up(pending)
                if isinstance(error, GateUnavailable):
                    raise no_decision(getattr(pending.action, "name", "the plan"), error) from None
                raise
        assert pending.latest is not None
        if withdraw and pending.open and (report := self._give_up(pending)):
            await asyncio.wait([report], timeout=min(1, seconds))
        return self._hand_over(pending, pending.latest)

    def report(self, outcome: Encoded, refusal_level: int = logging.WARNING) -> asyncio.Task[None]:
        """Sends an outcome in the background, where its caller's cancellation cannot reach it."""
        return _tracked(self._report(outcome, refusal_level), self._reports)

    def read(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs a subscription until it ends or the gate is closed."""
        return _tracked(work, self._readers)

    async def close(self, seconds: float) -> None:
        """Ends every wait, and gives the outcomes that are on their way this long to arrive."""
        if self._closed:
            return
        self._closed = True
        for limit in self._limits:
            if not limit.expired():
                limit.reschedule(0)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._waiting or self._reports:  # noqa: ASYNC110 - each of these can start another
                    await asyncio.sleep(0.005)
        for task in (tasks := [*self._reports, *self._readers]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._disconnected = True
        await self.transport.close()

    def _check_usable(self) -> None:
        if self._closed:
            raise InputError(CLOSED)
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise InputError("an AsyncGate belongs to the event loop that first used it; a Gate serves any loop")

    @contextmanager
    def _awaiting(self, pending: Pending) -> Iterator[Pending]:
        world, action = pending.action.world, pending.action.id
        actions = self._waiting.setdefault(world, {})
        actions.setdefault(action, []).append(pending)
        try:
            yield pending
        finally:
            actions[action].remove(pending)
            if not actions[action]:
                del actions[action]
            if not actions:
                del self._waiting[world]

    def _on_decision(self, world: str, body: bytes) -> None:
        if not (actions := self._waiting.get(world)):
            return
        try:
            data = orjson.loads(body)
            if data["world"] == world:
                for pending in actions.get(data["action"], ()):
                    pending.offer(Decision.model_validate(data))
        except (ValueError, TypeError, KeyError):
            log.warning("ignored a message that is not a decision: %r", body[:200])

    async def _ask(self, encoded: Encoded, pending: Pending, patience: float) -> None:
        while not pending.decided.is_set():
            await self.send(encoded)
            if not pending.decided.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        await pending.decided.wait()
            # Doubling, because silence more often means a backlog than a loss.
            patience *= 2

    async def _await_approval(self, encoded: Encoded, pending: Pending, seconds: float) -> None:
        assert pending.latest is not None
        watch = partial(self.transport.watch, encoded, pending.latest.revision)
        watcher = self.read(_logging_failure(partial(self.persist, watch), "stopped waiting for an approval"))
        try:
            with suppress(GateUnavailable, InputError):
                async with self.within(seconds, "no approval"):
                    await pending.settled.wait()
        finally:
            watcher.cancel()

    def _hand_over(self, pending: Pending, decision: Decision) -> Decision:
        if not (pending.named and decision.allowed and decision.outcome is None):
            return decision
        if pending.key not in self._withdrawn:
            self.used.setdefault(pending.key, False)
            return decision
        # This allow was made before our report of failure, which undoes it. That report is sent again, since the gate
        # refused it if it came before the action.
        self._give_up(pending)
        return decision.model_copy(update={"outcome": ReportedOutcome(ok=False, result=NOT_RUN.result)})

    def _give_up(self, pending: Pending) -> asyncio.Task[None] | None:
        action = pending.action
        # An outcome names only an id, so here it would undo an action that somebody else may be running.
        if action.type == "plan" or action.dry_run or pending.id_taken or pending.key in self.used:
            return None
        if pending.named:
            self._withdrawn[pending.key] = True
        # If the action never arrived, the gate refuses its outcome, and all is well.
        return self.report(encode_outcome(action.world, action.id, NOT_RUN), logging.DEBUG)

    async def _report(self, outcome: Encoded, refusal_level: int) -> None:
        try:
            if self._disconnected:
                raise InputError(CLOSED)
            async with asyncio.timeout(REPORT_SECONDS):
                await self.send(outcome)
        except InputError as error:
            log.log(refusal_level, "an outcome was not taken: %s", error)
        except (TimeoutError, asyncio.CancelledError):
            log.warning("an outcome did not reach the gate, so its lease will run out: %r", outcome.raw[:300])


def no_decision(name: str, cause: GateUnavailable) -> NoDecision:
    return NoDecision(f"{name} did not run, because the gate gave {cause}")


async def _logging_failure(work: Callable[[], Awaitable[None]], message: str) -> None:
    try:
        await work()
    except InputError as error:
        log.warning("%s: %s", message, error)


def _tracked(work: Coroutine[Any, Any, None], tasks: set[asyncio.Task[None]]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task
