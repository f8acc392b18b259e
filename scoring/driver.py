"""Runs an engine for a worker, `phigate serve`, the in-process gate and replay, so that all treat a log alike.

The driver refuses input that is no event, says which text needs scores, makes the ticks that are due, and recovers from
a step that fails half way. It does no I/O. Its caller stores what `drain` returns, and only then publishes the outputs.

Recovery rests on determinism. The driver remembers the steps since the last drain. When one fails, its world goes back
to that drain, the world's other steps run again with the same results, and the failed event is refused.
"""

import logging
from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import orjson

from phigate.models.errors import StateError
from phigate.models.events import EVERY_WORLD, Event, Tick, new_id
from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.models.text import TextRequest, TextScores
from phigate.models.wire import InvalidEvent, digest, encode_event, parse_event
from phigate.scoring.engine import Engine
from phigate.scoring.state.store import Change

log = logging.getLogger(__name__)

FAILED = "the gate failed on this event, and applied none of it; the gate's log says why"
_STEPS_PER_DRAIN = 1_000


class Capacity(NamedTuple):
    """The most bytes that the caller can publish as one output, and store as one record."""

    output: int
    record: int


class Drained(NamedTuple):
    """What the steps since the last drain changed and gave. `number` is for `settle`."""

    changes: list[Change]
    outputs: list[Output]
    number: int


@dataclass(slots=True)
class _Applied:
    event: Event | InvalidEvent
    now: float
    text: TextScores | None
    raw: bytes | None
    failed: bool = False
    outputs: list[Output] = field(default_factory=list)


def parse(raw: bytes) -> Event | InvalidEvent:
    """The event in some bytes, or why they are refused."""
    try:
        return parse_event(raw)
    except InvalidEvent as error:
        return error
    except Exception:
        log.exception("refusing an event that could not be parsed")
        return invalid(raw, FAILED)


def invalid(raw: bytes, reason: str) -> InvalidEvent:
    """The refusal of some bytes for a reason that lies outside them."""
    try:
        data = orjson.loads(raw.removeprefix(BOM_UTF8))
    except orjson.JSONDecodeError:
        data = None
    return InvalidEvent(reason, raw, data)


class Driver:
    """Only StateError passes through its methods. After one, the engine must be opened again."""

    def __init__(self, engine: Engine, capacity: Capacity | None = None) -> None:
        self.engine = engine
        self.failures = 0
        """How many events were refused because the engine failed on them."""
        self._capacity = capacity
        self._drains_itself = False
        self._steps: list[_Applied] = []
        self._changes: list[Change] = []
        self._outputs: list[Output] = []

    @classmethod
    def in_memory(cls, policy: Policy | None = None, operator_key: bytes | str | None = None) -> Self:
        """A driver whose caller stores nothing, and takes the outputs from `step`."""
        driver = cls(Engine(policy, operator_key))
        driver._drains_itself = True
        return driver

    def text_request(self, event: Event | InvalidEvent, now: float, goal: str | None = None) -> TextRequest | None:
        """The text that `step` needs scored, if the event is the next of its world."""
        if isinstance(event, InvalidEvent) or event.type not in ("action", "plan"):
            return None
        try:
            return self.engine.text_request(event, now, goal)
        except StateError:
            raise
        except Exception:
            return None  # `step` meets the same fault or finds the text unscored, and either is a block

    def prepare(self, events: Iterable[Event | InvalidEvent]) -> None:
        """Speeds up the steps of events that are about to come."""
        try:
            self.engine.prepare([event for event in events if not isinstance(event, InvalidEvent)])
        except StateError:
            raise
        except Exception:
            log.debug("an event could not be prepared, and will fail in its step")

    def step(
        self, event: Event | InvalidEvent, now: float, text: TextScores | None = None, raw: bytes | None = None
    ) -> list[Output]:
        """Applies or refuses an event. `raw` is its bytes. With a `capacity`, only `drain` gives the final outputs."""
        self._steps.append(step := _Applied(event, now, text, raw))
        if not self._try(step):
            self._run_again(event.world or "", weighing=False)
            self._flush()
        if self._drains_itself and (len(self._steps) >= _STEPS_PER_DRAIN or step.failed):
            self.drain()
        return step.outputs

    def set_aside(self, event: Event | InvalidEvent, now: float, raw: bytes, reason: str) -> list[Output]:
        """Refuses an event without letting the engine see it."""
        self._flush()
        refusal = self._refusal(_Applied(event, now, None, raw), reason)
        self._outputs += refusal
        return refusal

    def ticks(self, now: float) -> list[Tick]:
        """The ticks that are due. Step them, or put them in the log, before asking again."""
        return [Tick(world=world, id=new_id()) for world in self.engine.due(now)]

    def forget(self, world: str) -> None:
        """Ends a world that will have no more events."""
        if (found := self.engine.worlds.find(world)) is not None:
            self.engine.worlds.remove(found)
            self.drain() if self._drains_itself else self._flush()

    def drain(self) -> Drained:
        """Hands over what has happened. A key that comes twice among the changes keeps its last value."""
        self._flush()
        drained = Drained(self._changes, self._outputs, self.engine.worlds.drains)
        self._changes, self._outputs = [], []
        return drained

    def settle(self, number: int) -> None:
        """The store holds the changes of the drain with this number, and of all before it."""
        self.engine.settle(number)

    def _flush(self) -> None:
        """Moves the point to which a failure takes a world back."""
        worlds = self.engine.worlds
        for name in list(worlds.changed):
            try:
                self._require_storable(name)
            except StateError:
                raise
            except Exception:
                self._run_again(name, weighing=True)
        self._changes += self.engine.drain(flushed=True)
        for step in self._steps:
            self._outputs += step.outputs
        self._steps.clear()

    def _run_again(self, world: str, *, weighing: bool) -> None:
        """With `weighing`, the state is encoded after each step, to find those that make it unfit to store."""
        while True:
            everything = self.engine.discard(world if not weighing or world in self.engine.worlds else EVERY_WORLD)
            steps = (step for step in self._steps if everything or (step.event.world or "") == world)
            if all(self._try(step, weighing=weighing) for step in steps):
                return

    def _try(self, step: _Applied, *, weighing: bool = False) -> bool:
        """False if the step has just failed, and may be half applied."""
        if step.failed:
            return True
        event, engine = step.event, self.engine
        try:
            if isinstance(event, InvalidEvent):
                step.outputs = engine.refuse(step.raw or b"", event, step.now)
            else:
                step.outputs = engine.step(event, step.now, step.text, step.raw)
            if self._capacity is not None:
                for topic, _, body in step.outputs:
                    if len(body) > self._capacity.output:
                        raise ValueError(f"a message of {len(body)} bytes is too large for the {topic} topic")
            for name in list(engine.worlds.changed) if weighing else ():
                self._require_storable(name)
        except StateError:
            raise
        except Exception:
            log.exception("refusing an event that failed", extra={"world": event.world, "id": event.id})
            self.failures += 1
            step.failed, step.outputs = True, self._refusal(step, FAILED)
        return not step.failed

    def _require_storable(self, name: str) -> None:
        if (world := self.engine.worlds.changed.get(name)) is None:
            return
        self.engine.worlds.flush(world)
        if self._capacity is not None:
            largest = max(map(len, filter(None, world.tables.layers.top.values())), default=0)
            if largest > self._capacity.record:
                raise ValueError(f"a record of {largest} bytes is too large to store")

    def _refusal(self, step: _Applied, reason: str) -> list[Output]:
        event = step.event
        try:
            if isinstance(event, InvalidEvent):
                return self.engine.refuse(step.raw or b"", invalid(step.raw or b"", reason), step.now)
            raw = step.raw or encode_event(event)
            return self.engine.refuse(raw, invalid(raw, reason), step.now, digest(event))
        except StateError:
            raise
        except Exception:
            log.exception("skipping an event that cannot be refused", extra={"world": event.world, "id": event.id})
            return []
