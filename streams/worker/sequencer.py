"""Steps one partition's events through its engine, and gathers what the next commit must hold. It does no I/O.

Each world's events are stepped in the log's order. A world whose next action needs text scores is *parked*: its events
queue up while the other worlds go on. An event for every world waits until no world is parked.
"""

import logging
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from phigate.models.events import EVERY_WORLD, Event
from phigate.models.messages import Output
from phigate.models.text import TextRequest, TextScores
from phigate.models.wire import InvalidEvent, digest, parse_event
from phigate.scoring.engine import Engine
from phigate.streams.kafka import partition_of
from phigate.streams.kafka.sender import BROADCAST_HEADER
from phigate.streams.worker.changelog import BATCH_BYTES
from phigate.streams.worker.commits import Commit, size_of
from phigate.streams.worker.internals.batches import LOG_APPEND_TIME, KeyValue, Record
from phigate.streams.worker.outbox import Forward

log = logging.getLogger(__name__)

# Past any of these, the partition stops reading until a text score arrives.
MAX_PARKED_WORLDS = 1_000
MAX_PARKED_EVENTS = 20_000
MAX_PARKED_BYTES = 32 << 20

_FAILED = "the gate failed on this event, and applied none of it; the worker's log says why"


class Unsound(Exception):
    """The engine failed part-way, so its state must be loaded again. `Faults` says what to do differently."""


@dataclass
class Faults:
    """What a partition has learnt from failures of its engine. It outlives the engine."""

    failures: Counter[int] = field(default_factory=Counter)
    """By offset. An event that failed once is refused; if refusing it fails too, it is skipped."""
    careful_until: int = 0
    """Before this offset, the state is drained after every event, to find the one that makes it unfit to store."""


class Sealed(NamedTuple):
    """Everything that happened since the last commit."""

    state: list[KeyValue]
    outputs: list[Output]
    forwards: list[Forward]
    position: int
    parked: dict[str, int]
    events: int
    oldest_decided: float | None
    """When the action that has waited longest for this commit was appended."""


class _Parsed(NamedTuple):
    record: Record
    event: Event | InvalidEvent


class Sequencer:
    """`ask` is told when a world needs text scores, and `resume` brings them. `max_bytes` is for one output."""

    def __init__(
        self,
        engine: Engine,
        number: int,
        commit: Commit,
        faults: Faults,
        ask: Callable[[str, TextRequest], object],
        max_bytes: int,
    ) -> None:
        self._engine = engine
        self._number = number
        self._recovered = commit
        self._faults = faults
        self._ask = ask
        self._max_bytes = max_bytes
        self._intake: deque[_Parsed] = deque()
        self._parked: dict[str, deque[_Parsed]] = {}
        self._parked_events = 0
        self._parked_bytes = 0
        self._state: list[KeyValue] = []
        self._outputs: list[Output] = []
        self._forwards: list[Forward] = []
        self._oldest_decided: float | None = None
        self._sound = True
        self.next_offset = commit.first_unapplied
        """Where to fetch from."""
        self.unsealed_events = 0
        self.unsealed_bytes = 0
        self.urgent = False
        """Whether someone waits for the next commit."""

    @property
    def blocked(self) -> bool:
        """Whether fetched events wait for a parked world."""
        return bool(self._intake)

    @property
    def parked_events(self) -> int:
        return self._parked_events

    def seed(self, event: Event) -> None:
        """Steps an event that is not in the log, before all that are."""
        self._emit(self._engine.step(event, 0.0), 0.0)

    def feed(self, records: Iterable[Record], next_offset: int) -> None:
        # Parsing all of them first is quicker than taking turns with the engine for the processor's caches.
        self._intake.extend([_Parsed(record, _parse(record)) for record in records])
        self.next_offset = next_offset
        self._advance()

    def resume(self, world: str, scores: TextScores) -> None:
        """Steps the action that waited for these scores, and whatever can follow it."""
        self._check_sound()
        queue = self._parked[world]
        text: TextScores | None = scores
        while queue and self._step(*queue[0], text):
            self._parked_events -= 1
            self._parked_bytes -= len(queue.popleft().record.value or b"")
            text = None
        if not queue:
            del self._parked[world]
        self._advance()

    def seal(self) -> Sealed:
        self._check_sound()
        cursor = self._intake[0].record.offset if self._intake else self.next_offset
        try:
            state = self._state + self._drain()
        except Exception as error:
            self._sound = False
            self._faults.careful_until = max(cursor, self._recovered.position)
            raise Unsound from error
        # Worlds that were parked at the last owner's commit stay so, until their events have been read again.
        rereading = self._recovered.parked if cursor < self._recovered.position else {}
        parked = {world: max(offset, cursor) for world, offset in rereading.items()}
        parked.update((world, queue[0].record.offset) for world, queue in self._parked.items())
        position = max(cursor, self._recovered.position)
        sealed = Sealed(
            state, self._outputs, self._forwards, position, parked, self.unsealed_events, self._oldest_decided
        )
        self._state, self._outputs, self._forwards, self._oldest_decided = [], [], [], None
        self.unsealed_events, self.unsealed_bytes, self.urgent = 0, 0, False
        return sealed

    def _advance(self) -> None:
        self._check_sound()
        intake = self._intake
        while intake and not (self._parked and self._full()) and self._admit(*intake[0]):
            intake.popleft()

    def _full(self) -> bool:
        return (
            len(self._parked) >= MAX_PARKED_WORLDS
            or self._parked_events >= MAX_PARKED_EVENTS
            or self._parked_bytes >= MAX_PARKED_BYTES
        )

    def _admit(self, record: Record, event: Event | InvalidEvent) -> bool:
        """Steps, parks or forwards a record. False if it must wait for every parked world."""
        world = event.world or ""
        if record.offset < self._recovered.position and record.offset < self._recovered.parked.get(world, 2**63):
            return True
        if world in self._parked:
            self._park(world, record, event)
        elif isinstance(event, InvalidEvent):
            self._step(record, event, None)
        elif world == EVERY_WORLD:
            if self._parked:
                return False
            if not any(name == BROADCAST_HEADER for name, _ in record.headers):
                self._forward(world, record, set(range(self._recovered.partitions)) - {self._number})
            self._step(record, event, None)
        elif (home := partition_of(world, self._recovered.partitions)) != self._number:
            self._forward(world, record, [home])
        elif not self._step(record, event, None):
            self._park(world, record, event)
        return True

    def _park(self, world: str, record: Record, event: Event | InvalidEvent) -> None:
        self._parked.setdefault(world, deque()).append(_Parsed(record, event))
        self._parked_events += 1
        self._parked_bytes += len(record.value or b"")

    def _forward(self, world: str, record: Record, partitions: Iterable[int]) -> None:
        for partition in partitions:
            self._forwards.append(Forward(partition, world, record.value or b""))
            self.unsealed_bytes += len(record.value or b"")
            self.urgent = True

    def _step(self, record: Record, event: Event | InvalidEvent, text: TextScores | None) -> bool:
        """False if the event needs text scores first, and has asked for them."""
        now = record.timestamp / 1000 if record.timestamp_type == LOG_APPEND_TIME else 0.0
        try:
            if record.offset in self._faults.failures:
                outputs = self._refuse_failed(record, event, now)
            elif isinstance(event, InvalidEvent):
                outputs = self._engine.refuse(record.value or b"", event, now)
            elif text is None and event.type == "action" and (request := self._engine.text_request(event, now)):
                self._ask(event.world, request)
                return False
            else:
                outputs = self._engine.step(event, now, text, record.value)
            if outputs:
                self._emit(outputs, now)
            if record.offset < self._faults.careful_until:
                self._state += self._drain()
        except Exception as error:
            self._sound = False
            self._faults.failures[record.offset] += 1
            log.exception("refusing an event that failed", extra={"partition": self._number, "offset": record.offset})
            raise Unsound from error
        self.unsealed_events += 1
        return True

    def _refuse_failed(self, record: Record, event: Event | InvalidEvent, now: float) -> list[Output]:
        if self._faults.failures[record.offset] > 1:
            log.error("skipping an event that cannot be refused", extra={"offset": record.offset})
            return []
        raw = record.value or b""
        return self._engine.refuse(
            raw, _invalid(raw, _FAILED), now, None if isinstance(event, InvalidEvent) else digest(event)
        )

    def _emit(self, outputs: list[Output], now: float) -> None:
        for topic, _, body in outputs:
            if len(body) > self._max_bytes:
                raise ValueError(f"a message of {len(body)} bytes is too large for the {topic} topic")
            self.unsealed_bytes += len(body)
            self.urgent |= topic != "coherence"
            if topic == "decisions":
                self._oldest_decided = min(now, self._oldest_decided or now)
        self._outputs += outputs

    def _drain(self) -> list[KeyValue]:
        entries = self._engine.drain()
        if (largest := max(map(size_of, entries), default=0)) > BATCH_BYTES:
            raise ValueError(f"a record of {largest} bytes is too large for the changelog")
        return entries

    def _check_sound(self) -> None:
        if not self._sound:
            raise Unsound


def _parse(record: Record) -> Event | InvalidEvent:
    raw = record.value or b""
    if record.timestamp_type != LOG_APPEND_TIME:
        return _invalid(raw, "its time is the sender's: the topic lacked message.timestamp.type=LogAppendTime")
    try:
        return parse_event(raw)
    except InvalidEvent as error:
        return error
    except Exception:
        log.exception("refusing an event that could not be parsed")
        return _invalid(raw, _FAILED)


def _invalid(raw: bytes, reason: str) -> InvalidEvent:
    try:
        data = orjson.loads(raw.removeprefix(BOM_UTF8))
    except orjson.JSONDecodeError:
        data = None
    return InvalidEvent(reason, raw, data)
