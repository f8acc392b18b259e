"""Steps one partition's events through its driver, and gathers what the next commit must hold. It does no I/O.

Each world's events are stepped in the log's order. A world whose next action needs text scores is *parked*: its events
queue up while the other worlds go on, and the texts among them are scored ahead of their turn. An event for every world
waits until no world is parked.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from phigate.models.events import EVERY_WORLD, Event
from phigate.models.messages import Output
from phigate.models.text import TextRequest, TextScores
from phigate.models.wire import InvalidEvent
from phigate.scoring.driver import Drained, Driver, invalid, parse
from phigate.scoring.read_ahead import ReadAhead
from phigate.streams.kafka import partition_of
from phigate.streams.kafka.sender import BROADCAST_HEADER
from phigate.streams.worker.checkpoints import Checkpoint
from phigate.streams.worker.internals.batches import LOG_APPEND_TIME, Record
from phigate.streams.worker.outbox import Forward

# Past any of these, the partition stops reading until a text score arrives.
MAX_PARKED_WORLDS = 1_000
MAX_PARKED_EVENTS = 20_000
MAX_PARKED_BYTES = 32 << 20


class Sealed(NamedTuple):
    """Everything that happened since the last commit."""

    drained: Drained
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
    """`ask` is told when a world needs text scores, and `resume` brings them. `expect` is told of later texts."""

    def __init__(
        self,
        driver: Driver,
        number: int,
        checkpoint: Checkpoint,
        ask: Callable[[str, TextRequest], object],
        expect: Callable[[TextRequest], object],
    ) -> None:
        self._driver = driver
        self._number = number
        self._recovered = checkpoint
        self._ask = ask
        self._expect = expect
        self._ahead = ReadAhead(driver)
        self._intake: deque[_Parsed] = deque()
        self._parked: dict[str, deque[_Parsed]] = {}
        self._parked_events = 0
        self._parked_bytes = 0
        self._forwards: list[Forward] = []
        self._oldest_decided: float | None = None
        self.next_offset = checkpoint.first_unapplied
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
        self._note(self._driver.step(event, 0.0), 0.0)

    def feed(self, records: Iterable[Record], next_offset: int) -> None:
        # Parsing all of them first is quicker than taking turns with the engine for the processor's caches.
        parsed = [_Parsed(record, _parse(record)) for record in records]
        self._driver.prepare([event for _, event in parsed])
        self._intake.extend(parsed)
        self.next_offset = next_offset
        self._advance()

    def set_aside(self, record: Record, reason: str, *, parsing: bool) -> None:
        """Refuses the next record, with no world parked. Only with `parsing` does a block carry the action's digest."""
        raw, now = record.value or b"", _time_of(record)
        self._note(self._driver.set_aside(parse(raw) if parsing else invalid(raw, reason), now, raw, reason), now)
        self.next_offset = record.offset + 1
        self.unsealed_events += 1

    def resume(self, world: str, scores: TextScores) -> None:
        """Steps the action that waited for these scores, and whatever can follow it."""
        queue = self._parked[world]
        text: TextScores | None = scores
        while queue and self._step(*queue[0], text):
            self._ahead.leaves(queue[0].event)
            self._parked_events -= 1
            self._parked_bytes -= len(queue.popleft().record.value or b"")
            text = None
        if not queue:
            del self._parked[world]
        self._advance()

    def seal(self) -> Sealed:
        cursor = self._intake[0].record.offset if self._intake else self.next_offset
        # Worlds that were parked at the last owner's commit stay so, until their events have been read again.
        rereading = self._recovered.parked if cursor < self._recovered.position else {}
        parked = {world: max(offset, cursor) for world, offset in rereading.items()}
        parked.update((world, queue[0].record.offset) for world, queue in self._parked.items())
        position = max(cursor, self._recovered.position)
        drained, events = self._driver.drain(), self.unsealed_events
        sealed = Sealed(drained, self._forwards, position, parked, events, self._oldest_decided)
        self._forwards, self._oldest_decided = [], None
        self.unsealed_events, self.unsealed_bytes, self.urgent = 0, 0, False
        return sealed

    def _advance(self) -> None:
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
        if request := self._ahead.joins(event, _time_of(record)):
            self._expect(request)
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
        now = _time_of(record)
        if text is None and (request := self._driver.text_request(event, now)):
            self._ask(event.world or "", request)
            return False
        if outputs := self._driver.step(event, now, text, record.value):
            self._note(outputs, now)
        self.unsealed_events += 1
        return True

    def _note(self, outputs: list[Output], now: float) -> None:
        for topic, _, body in outputs:
            self.unsealed_bytes += len(body)
            self.urgent |= topic != "coherence"
            if topic == "decisions":
                self._oldest_decided = min(now, self._oldest_decided or now)


def _time_of(record: Record) -> float:
    return record.timestamp / 1000 if record.timestamp_type == LOG_APPEND_TIME else 0.0


def _parse(record: Record) -> Event | InvalidEvent:
    raw = record.value or b""
    if record.timestamp_type != LOG_APPEND_TIME:
        return invalid(raw, "its time is the sender's: the topic lacked message.timestamp.type=LogAppendTime")
    return parse(raw)
