"""The worlds of one log: a partition for the worker, a file for replay, or the calls of the in-process gate."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import cast, get_args

import orjson

from phigate.models import signing
from phigate.models.errors import EventError
from phigate.models.events import EVERY_WORLD, Action, Control, Event, HaltSwitch, PolicyEvent, Share
from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.models.text import TextRequest, TextScores
from phigate.models.views import HaltView
from phigate.models.wire import InvalidEvent, digest, digest_of, encode_event, parse_event
from phigate.scoring import clock, default_policy, outputs, step
from phigate.scoring.rules import halts, memory, shares
from phigate.scoring.rules.fleet import FleetAccess, LocalCounts
from phigate.scoring.state import format_1, records
from phigate.scoring.state.encoding import require_readable
from phigate.scoring.state.policies import PastDefault
from phigate.scoring.state.store import Change, DictStore, Readable, write
from phigate.scoring.state.worlds import Allowance, Worlds
from phigate.scoring.world import idleness
from phigate.scoring.world.history import IDS
from phigate.scoring.world.world import World

LOOKS_AT_ONCE = 500
_UNSTORED_STEPS = 1_000
_CONTROLS = frozenset(get_args(Control))


class Engine:
    """Synchronous and deterministic. Worlds share nothing but what the world `*` holds, such as the default policy.

    `policy` applies until the log sets a default. The state is in `store`, which the caller writes: it takes the
    changes from `drain`, and calls `settle` once they are in the store. With no `store` the engine keeps its own in a
    dict, and with `stored=False` it also drains itself.

    A `partitioned` engine holds only some of the fleet's worlds, so it asks for shares of the fleet limits. The caller
    writes its outputs for the topic `events` to the log (rules/shares.py).
    """

    def __init__(
        self,
        policy: Policy | None = None,
        operator_key: bytes | str | None = None,
        *,
        stored: bool = True,
        store: Readable | None = None,
        partitioned: bool = False,
    ) -> None:
        self._first_policy = policy or Policy()
        self._operator_key = operator_key
        self._stored = stored
        self._partitioned = partitioned
        self._steps = 0
        self._prepared: dict[int, tuple[Event, step.Identity]] = {}
        self._own_store = DictStore()
        self._store = self._own_store if store is None else store
        self._open()

    def _open(self) -> None:
        self.worlds = Worlds(self._store, lambda generation: default_policy.of_generation(self.fleet, generation))
        self.fleet = self._load_fleet()
        """The world `*`. Whoever changes it in another world's step calls `changing` first."""
        default_policy.wake_those_behind(self.fleet, self.worlds)

    @property
    def policy(self) -> Policy:
        """The default policy."""
        return self.fleet.policy

    @property
    def policy_version(self) -> str | None:
        """The version of the default policy that the log set, if it has."""
        return self.policy.version if self.fleet.has_own_policy else None

    def policy_of(self, world: World | None) -> Policy:
        """The policy that a world's next event meets."""
        return world.policy if world is not None and world.has_own_policy else self.fleet.policy

    def text_request(self, event: Event, now: float | None = None, goal: str | None = None) -> TextRequest | None:
        """The text to score before `step`, when the event is next in its world. Given `now`, a repeat needs none.

        `goal` is the one that the action's session will have by then, if that is not the one it has.
        """
        if not isinstance(event, Action):
            return None
        world = self.worlds.find(event.world)
        request = step.text_request(world, event, self.policy_of(world), goal, now or 0.0)
        if request is not None and world is not None and now is not None:
            seen, now = world.history.get(event.id), max(now, world.now)
            if seen is not None and seen.since >= now - self.policy_of(world).retention.ids:
                return None
        return request

    def prepare(self, events: list[Event]) -> None:
        """Does the work on some events that does not depend on their turn. It changes no decision.

        One kind of work on many events takes a fraction of the time, as its code stays in the processor's caches.
        """
        self._prepared = {id(event): (event, step.identify(event)) for event in events}
        resident = self.worlds.resident
        for event in events:
            if (world := resident.get(event.world)) is not None:
                world.table(IDS).peek(event.id)

    def step(self, event: Event, now: float, text: TextScores | None = None, raw: bytes | None = None) -> list[Output]:
        """Applies one event at the log's time. `raw` is its bytes, for the reject if it is refused.

        If this raises, the event may be half applied: call `discard`, as the driver does.
        """
        out: list[Output] = []
        if now > self.worlds.now:
            self.worlds.now = now
        try:
            if self._operator_key and isinstance(event, Control):
                self._authorise(event, self._operator_key, now)
            self._route(event, now, text, out)
        except EventError as error:
            out += self._refusal(event, error, now, raw)
        if not self._stored:
            self._steps += 1
            if self._steps % _UNSTORED_STEPS == 0:
                self.drain()
        return out

    def refuse(self, raw: bytes, error: InvalidEvent, now: float, action_digest: str | None = None) -> list[Output]:
        """The reject for bad input, and a block if it was recognisably an action. Changes and loads nothing."""
        policy = self.worlds.own_policy(error.world or "") or self.policy
        out = [outputs.reject(raw, str(error), error.world, error.id, now, policy)]
        if error.is_action and error.id is not None:
            out.append(outputs.refusal(raw, error, action_digest or digest_of(raw), policy, now))
        return out

    def due(self, now: float) -> list[str]:
        """Worlds that want a tick, up to LOOKS_AT_ONCE. A world is named again until it has had one.

        Those that must first be loaded, or take up a new default, share one allowance. The rest keep their turn.
        """
        worlds, wanting, allowance = self.worlds, [], Allowance()
        for name, world in worlds.changed.items():
            if name in worlds:
                worlds.schedule.no_later_than(name, clock.next_look(world))
        for name, turn in worlds.schedule.take(now, LOOKS_AT_ONCE).items():
            ready = name in worlds.resident and not default_policy.is_behind(self.fleet, worlds.resident[name])
            if not (ready or allowance.admits(worlds.size(name))):
                worlds.schedule[name] = turn
                continue
            world = worlds[name]
            time = 0.0
            if not default_policy.is_behind(self.fleet, world) and (time := clock.next_look(world)) <= now:
                time = clock.next_tick(world)
            worlds.schedule[name] = time
            if time <= now:
                wanting.append(name)
        worlds.evict()
        return wanting

    def decision(self, world: str, action_id: str) -> bytes | None:
        """The latest decision on an action, while its id is kept."""
        decided = self.worlds[world].history.action(action_id) if world in self.worlds else None
        return None if decided is None else decided.decision

    def halts(self) -> list[HaltView]:
        """The halts in force, in this log's worlds and over the fleet."""
        return halts.views(self.fleet)

    def changing(self, world: World) -> World:
        """Notes that a world is about to change, so that `drain` stores it and `discard` undoes it."""
        self.worlds.changed[world.name] = world
        return world

    def drain(self, *, flushed: bool = False) -> list[Change]:
        """The records that changed since the last call. A value of None means that the record is gone."""
        changes = self.worlds.drain(flushed=flushed)
        if self._store is self._own_store:
            write(self._own_store, changes)
            self.settle(self.worlds.drains)
        return changes

    def settle(self, drains: int) -> None:
        """The store now holds the changes up to the `drain` after which `worlds.drains` was this number."""
        self.worlds.settle(drains)

    def discard(self, world: str) -> bool:
        """Takes a world back to the last `drain`. Returns True if all went back, as they share a changed `*`."""
        everything = world == EVERY_WORLD or EVERY_WORLD in self.worlds.changed
        for name in list(self.worlds.changed) if everything else [world]:
            self.worlds.discard(name)
        if everything:
            self.fleet = self._load_fleet()
            default_policy.wake_those_behind(self.fleet, self.worlds)
        return everything

    def follow(self, keys: Iterable[bytes], now: float) -> list[str]:
        """For a standby: the owner has changed these keys in the store. Returns the worlds that are worth loading."""
        changed: dict[str, list[bytes]] = {}
        for key in keys:
            world, kind = orjson.loads(key)[:2]
            if kind in records.KINDS:
                changed.setdefault(world, []).append(key)
        self.worlds.now, generation = max(now, self.worlds.now), self.fleet.generation
        if EVERY_WORLD in changed:
            self.fleet = self._load_fleet()
        wanted = self.worlds.follow(changed)
        if self.fleet.generation != generation:
            default_policy.wake_those_behind(self.fleet, self.worlds)
        return wanted

    def dump(self) -> Iterator[tuple[bytes, bytes]]:
        """Every record, as `drain` would have left them."""
        return self.worlds.dump()

    def load(self, key: bytes, value: bytes | None) -> None:
        """Takes one record into the engine's own store, once it is drained. Call `restored` after the last."""
        if value is not None:
            require_readable(value)
        write(self._own_store, [(key, value)])

    def restored(self) -> None:
        """Opens the records that `load` took in."""
        for changes in format_1.upgrade(self._own_store, self._first_policy):
            write(self._own_store, changes)
        self._open()

    def _load_fleet(self) -> World:
        return records.restore(self.worlds.tables(EVERY_WORLD), lambda _: self._first_policy)

    def _authorise(self, event: Control, key: bytes | str, now: float) -> None:
        world = self.fleet if event.world == EVERY_WORLD else self.worlds.find(event.world)
        signing.verify(event, key, now if world is None else max(now, world.now))
        if world is not None and world.history.get(event.id) is not None:
            raise EventError(f"id: {event.id} was already used, and a signed event is accepted only once")

    def _refusal(self, event: Event, error: EventError, now: float, raw: bytes | None = None) -> list[Output]:
        raw = raw or encode_event(event)
        return self.refuse(raw, InvalidEvent(str(error), raw, orjson.loads(encode_event(event))), now, digest(event))

    def _route(
        self, event: Event, now: float, text: TextScores | None, out: list[Output], parked: shares.Parked | None = None
    ) -> None:
        if event.type == "share":
            self._step_share(event, now, out)
        elif event.world == EVERY_WORLD:
            self._step_fleet(event, now, out)
        else:
            self._step_world(event, now, text, out, parked)
        if type(event) in _CONTROLS and cast(Control, event).receipt:
            world = self.worlds.get(event.world, self.fleet)
            if world.history.get(event.id) is not None:  # else it waits for a share
                out.append(outputs.receipt(world, event.id))

    def _step_share(self, share: Share, now: float, out: list[Output]) -> None:
        """One process counts its fleet limits itself, so it passes over the shares in a log that it replays."""
        if not self._partitioned:
            return
        if self._operator_key:
            signing.verify_seal(share, self._operator_key)
        if share.body.op != "answer":
            shares.serve(self._fleet_at(now), share, share.body, shares.Post(self.fleet, self._operator_key, out))
            return
        world = self.worlds.find(share.world)
        if world is None or (parked := shares.take_answer(self.changing(world), share.id, share.body)) is None:
            return
        for raw, answered in ((parked.event, parked), *((follower, None) for follower in parked.followers)):
            event = parse_event(raw.encode())
            try:
                self._route(event, now, answered.text if answered else None, out, answered)
            except EventError as error:
                out += self._refusal(event, error, now)

    def _step_world(
        self, event: Event, now: float, text: TextScores | None, out: list[Output], parked: shares.Parked | None
    ) -> None:
        name = event.world
        world = self.worlds.find(name)
        if world is not None:
            self.worlds.changed[name] = world
            if world.generation != self.fleet.generation:
                default_policy.catch_up(self.fleet, world, out)
            clock.advance(world, now, out)
            if idleness.is_idle(world):
                world = self._forget(world)
        if world is None:
            if event.type != "tick":
                self._begin(event, now, text, out)
            return
        new_policy = False
        try:
            applied = event.type != "tick" and self._apply(world, event, text, out, parked)
            new_policy = applied and event.type == "policy"
        finally:
            outputs.report(world, out, always=new_policy)

    def _begin(self, event: Event, now: float, text: TextScores | None, out: list[Output]) -> None:
        world = World(self.worlds.tables(event.world, empty=True), self.policy, now)
        world.generation = self.fleet.generation
        clock.advance(world, now, out)
        self._apply(world, event, text, out)  # if this raises, no world has begun
        self.worlds.add(world)
        outputs.report(world, out)

    def _apply(
        self,
        world: World,
        event: Event,
        text: TextScores | None,
        out: list[Output],
        parked: shares.Parked | None = None,
    ) -> bool:
        """Returns False for a repeat, and for an event that has to wait for a share."""
        identity = (self._prepared.pop(id(event), None) or (event, step.identify(event)))[1]
        if event.type in ("halt", "resume"):
            self.changing(self.fleet)
        if not (self._partitioned and (parked or shares.are_needed(world))):
            local = LocalCounts(partial(self._fleet_at, world.now))
            return step.apply(world, event, identity, text, FleetAccess(self.fleet, local), out)
        post = shares.Post(world, self._operator_key, out)
        if shares.must_wait(world, event, post):
            return False
        counts = shares.SharedCounts(world, post, parked)
        try:
            return step.apply(world, event, identity, text, FleetAccess(self.fleet, counts), out)
        except shares.SharesNeeded as needed:
            counts.park(event, text, needed)
            return False
        finally:
            counts.give_back()

    def _fleet_at(self, now: float) -> World:
        """The world `*`, about to change in another world's step."""
        if now > self.changing(self.fleet).now:
            clock.advance(self.fleet, now, [])
        return self.fleet

    def _forget(self, world: World) -> World | None:
        idleness.forget(world)
        memory.drop_if_unused(world)
        if not records.is_empty(world):
            return world
        self.worlds.remove(world)
        return None

    def _step_fleet(self, event: Event, now: float, out: list[Output]) -> None:
        if event.type == "tick":
            return
        if not isinstance(event, HaltSwitch) and (not isinstance(event, PolicyEvent) or event.policy == "default"):
            raise EventError(f"world: {EVERY_WORLD} takes only a halt, a resume, or a policy event with a whole policy")
        fleet, before = self.changing(self.fleet), self.policy
        clock.advance(fleet, now, out)
        if self._apply(fleet, event, None, out) and fleet.policy.version != before.version:
            default_policy.spread(fleet, self.worlds, PastDefault(now, before), out)
