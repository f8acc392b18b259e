"""Fleet limits where worlds are spread over partitions: each call gets a share of the limit from the limit's home.

Theory of operation
-------------------
A fleet limit is counted in one place, its *home*: the world `*` of the partition that the rule's name hashes to. Worlds
talk to it with `share` events, which leave through the outbox and arrive through the log. So both ends are as durable
and as deterministic as a decision is.

    world                                            home
    an action would be allowed: park it
    request (ticket, amount, hold)          ─▶       if the amount fits, count it now
    decide the action as if it came now     ◀─       answer (the total that the request found)
    update (it counts / does not count)     ─▶       only if it was blocked after all, failed, or ran without a share

The home counts an amount before any allow can rest on it, and takes it back only on the word of the world that asked.
So no crash or race can pass the limit, and the limit refuses early only by what is in flight.

A share may be used for `hold` seconds from the request, and the home counts it for that long plus the rule's window.
So it covers the window of the allow, whatever the two partitions' clocks read. An answer that comes later is given
back, and the world asks again for longer.

The outbox delivers at least once. A *ticket* names one request, the home remembers each ticket's answer and the
version of its last update, and a world ignores an answer for which nothing waits. So a copy changes nothing.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson

from phigate.models import signing
from phigate.models.errors import EventError
from phigate.models.events import Event, Outcome, Share, Verdict
from phigate.models.limits import LEASE_SECONDS
from phigate.models.messages import Output
from phigate.models.shares import ShareAnswer, ShareBody, ShareRequest, ShareUpdate
from phigate.models.text import TextScores
from phigate.models.wire import digest, encode_event, parse_event
from phigate.scoring.rules import tallies
from phigate.scoring.rules.demands import Demand, Level
from phigate.scoring.rules.fleet import fleet_memory
from phigate.scoring.state.specs import Expiry, TableSpec
from phigate.scoring.world.world import World

HOME = "*limit:"
"""With a rule's fingerprint after it, the `world` of the events for that rule's home, and so their Kafka key."""

_LEAST_HOLD, _MOST_HOLD = 1.0, 60.0
_HOLDS_PER_WINDOW = 20
_FOLLOWERS = 8
_DECIDED, _FAILED, _SUCCEEDED_LATE = 1, 2, 3
"""The versions of a ticket's updates, in the only order in which they can be sent."""


class SharesNeeded(Exception):
    """An event cannot be decided until the homes of some fleet limits have answered."""

    def __init__(self, demands: list[Demand], *, reserved: bool) -> None:
        super().__init__()
        self.demands, self.reserved = demands, reserved


@dataclass(slots=True)
class Request:
    """A request that a world has sent. With no `hold`, it only asks."""

    ticket: str
    demand: Demand
    hold: float | None
    answer: Level | None = None

    @property
    def is_reserved(self) -> bool:
        return self.hold is not None and self.answer is not None and self.answer.admits(self.demand)


@dataclass(slots=True)
class Parked:
    """An event that waits for answers, and the outcomes and verdicts on it that came meanwhile."""

    event: str
    text: TextScores | None
    since: float
    requests: list[Request]
    followers: list[str] = field(default_factory=list)

    def row(self) -> tuple[Any, ...]:
        requests = [(it.ticket, it.demand.row(), it.hold, it.answer and it.answer.row()) for it in self.requests]
        return self.event, self.text and tuple(self.text), self.since, requests, self.followers


def _parked(event: str, text: Any, since: float, rows: list[Any], followers: list[str]) -> Parked:
    requests = [Request(ticket, Demand.of(*it), hold, level and Level.of(*level)) for ticket, it, hold, level in rows]
    return Parked(event, text and TextScores(*text), since, requests, followers)


class Ticket(NamedTuple):
    """What a home remembers of a request: its answer, and where in the tally its amount is or was."""

    since: float
    answer: Level | None = None
    place: int | None = None
    counts: bool = False
    version: int = 0


PARKED = TableSpec[Parked](
    "parked", Parked.row, _parked, expiry=lambda it: Expiry(it.since + LEASE_SECONDS, "ids"), counted=True
)
TICKETS = TableSpec[Ticket](
    "ticket",
    encode=lambda it: (it.since, it.answer and it.answer.row(), *it[2:]),
    decode=lambda since, answer, *rest: Ticket(since, answer and Level.of(*answer), *rest),
    expiry=lambda it: Expiry(it.since + LEASE_SECONDS, "ids"),
)


class Post:
    """Sends a step's `share` events. With an operator key they are signed, so that no agent can forge one."""

    def __init__(self, world: World, key: bytes | str | None, out: list[Output]) -> None:
        self._world, self._key, self._out = world, key, out

    def send(self, to: str, ticket: str, body: ShareBody) -> None:
        share = Share(world=to, id=ticket, body=body)
        self._out.append(Output("events", to, encode_event(signing.seal(share, self._key) if self._key else share)))

    def request(self, event_id: str, request: Request) -> None:
        demand, world = request.demand, self._world.name
        body = ShareRequest(op="request", world=world, event=event_id, hold=request.hold, **_tallied(demand))
        self.send(HOME + demand.rule, request.ticket, body)

    def update(self, ticket: str, demand: Demand, version: int, *, counts: bool) -> None:
        self.send(
            HOME + demand.rule, ticket, ShareUpdate(op="update", counts=counts, version=version, **_tallied(demand))
        )

    def ticket(self, name: str, demand: Demand) -> str:
        """A name that no other request has, and that is the same when the step is replayed."""
        world = self._world
        return hashlib.sha256(orjson.dumps((world.name, world.now, world.step, name, demand.row()))).hexdigest()[:32]


def _tallied(demand: Demand) -> dict[str, Any]:
    return {"key": demand.key, "amount": str(demand.amount), "limit": str(demand.limit), "within": demand.within}


class SharedCounts:
    """The fleet's counts in one step of a world: known where `parked` has a fresh answer, and guessed elsewhere."""

    def __init__(self, world: World, post: Post, parked: Parked | None = None) -> None:
        self._world, self._post = world, post
        self._waited = world.now - parked.since if parked is not None else 0.0
        self._unused = {request.demand: request for request in parked.requests} if parked is not None else {}
        self._seen: dict[Demand, None] = {}

    def level(self, demand: Demand) -> Level:
        self._seen[demand] = None
        return self._answer(demand) or Level(0)

    def confirm(self, *, reserved: bool) -> None:
        for demand in self._seen:
            found = self._answer(demand)
            # An action that something else blocked only asked. If that block has gone since, it needs a share.
            if found is None or (reserved and found.admits(demand) and not self._unused[demand].is_reserved):
                raise SharesNeeded(list(self._seen), reserved=reserved)

    def add(self, demand: Demand, call: str) -> Any:
        """A call that runs without a share, as it does after an approval, is counted afterwards."""
        if self._answer(demand) is not None and self._unused[demand].is_reserved:
            return self._unused.pop(demand).ticket, None
        ticket = self._post.ticket(call, demand)
        self._post.update(ticket, demand, _DECIDED, counts=True)
        return ticket, None

    def recount(self, demand: Demand, receipt: Any, *, counts: bool) -> None:
        ticket, place = receipt
        if place is None:  # else it was counted in one process, before the state was moved here
            self._post.update(ticket, demand, _SUCCEEDED_LATE if counts else _FAILED, counts=counts)

    def give_back(self) -> None:
        """Returns the shares that the step did not use."""
        for request in self._unused.values():
            if request.is_reserved:
                self._post.update(request.ticket, request.demand, _DECIDED, counts=False)
        self._unused.clear()

    def park(self, event: Event, text: TextScores | None, needed: SharesNeeded) -> None:
        """Sets an event aside, and asks for what it needs."""
        self.give_back()
        requests = [
            Request(self._post.ticket(event.id, demand), demand, self._hold(demand) if needed.reserved else None)
            for demand in needed.demands
        ]
        self._world.table(PARKED).put(event.id, Parked(encode_event(event).decode(), text, self._world.now, requests))
        for request in requests:
            self._post.request(event.id, request)

    def _answer(self, demand: Demand) -> Level | None:
        request = self._unused.get(demand)
        if request is None or (request.is_reserved and demand.within and self._waited > (request.hold or 0)):
            return None
        return request.answer

    def _hold(self, demand: Demand) -> float:
        usual = min(_MOST_HOLD, max(_LEAST_HOLD, (demand.within or 0) / _HOLDS_PER_WINDOW))
        return max(usual, 2 * self._waited)


def are_needed(world: World) -> bool:
    """Whether a step of this world may have to do with a share."""
    return world.policy.rule_index.spans_fleet or world.table(PARKED).count > 0


def must_wait(world: World, event: Event, post: Post) -> bool:
    """Whether an event repeats a parked one, which asks again, or is about one, and so waits behind it."""
    table = world.table(PARKED)
    if (parked := table.get(event.id)) is not None:
        if digest(parse_event(parked.event.encode())) != digest(event):
            raise EventError(f"id: {event.id} was already used in {world.name} for other content")
        for request in parked.requests:
            if request.answer is None:
                post.request(event.id, request)
        return True
    if isinstance(event, Outcome | Verdict) and (parked := table.get(event.action)) is not None:
        if len(parked.followers) >= _FOLLOWERS:
            raise EventError(f"action: {event.action} is not decided yet")
        parked.followers.append(encode_event(event).decode())
        table.put(event.action, parked)
        return True
    return False


def take_answer(world: World, ticket: str, answer: ShareAnswer) -> Parked | None:
    """Notes an answer. If it is the last that an event waited for, that event is no longer parked, and is returned."""
    table = world.table(PARKED)
    parked = table.get(answer.event)
    request = next((it for it in parked.requests if it.ticket == ticket), None) if parked is not None else None
    if parked is None or request is None or request.answer is not None:
        return None
    request.answer = Level(int(answer.total), answer.free_at, answer.overflowed)
    is_ready = all(it.answer is not None for it in parked.requests)
    table.put(answer.event, None if is_ready else parked)
    return parked if is_ready else None


def serve(home: World, share: Share, body: ShareRequest | ShareUpdate, post: Post) -> None:
    """The home's side: answers a request, or applies an update."""
    demand = Demand(share.world.removeprefix(HOME), body.key, int(body.amount), int(body.limit), body.within)
    table, memory, name = home.table(TICKETS), fleet_memory(home, demand), share.id
    ticket = table.get(name) or Ticket(home.now)
    if isinstance(body, ShareRequest):
        if (found := ticket.answer) is None:
            ticket = ticket._replace(answer=(found := tallies.level(memory, demand)))
            if body.hold is not None and found.admits(demand):
                ticket = ticket._replace(place=tallies.add(memory, demand, name, home.now + body.hold), counts=True)
        answer: dict[str, Any] = {"total": str(found.total), "free_at": found.free_at, "overflowed": found.overflowed}
        post.send(body.world, name, ShareAnswer(op="answer", event=body.event, **answer))
    elif body.version > ticket.version:
        if body.counts and ticket.place is None:
            ticket = ticket._replace(place=tallies.add(memory, demand, name, home.now))
        elif body.counts != ticket.counts and ticket.place is not None:
            tallies.recount(memory, demand.key, name, ticket.place, demand.amount if body.counts else -demand.amount)
        ticket = ticket._replace(counts=body.counts, version=body.version)
    if isinstance(body, ShareUpdate) or body.hold is not None:
        table.put(name, ticket)
