"""The worlds of one log: a partition for the worker, a file for replay, or the calls of the in-process gate."""

from collections.abc import Iterator

import orjson

from phigate.models import signing
from phigate.models.errors import EventError
from phigate.models.events import EVERY_WORLD, Action, Control, Event, PolicyEvent
from phigate.models.messages import Output
from phigate.models.policy.model import Policy
from phigate.models.text import TextRequest, TextScores
from phigate.models.wire import InvalidEvent, digest, digest_of, encode_event
from phigate.scoring import clock, outputs, records, step
from phigate.scoring.world.journal import Journal
from phigate.scoring.world.world import World


class Engine:
    """Synchronous and deterministic. Worlds share nothing but the default policy, which the world `*` holds.

    `policy` applies until the log sets a default. With `stored=False` no note is kept of what to store.
    """

    def __init__(
        self, policy: Policy | None = None, operator_key: bytes | str | None = None, *, stored: bool = True
    ) -> None:
        self.worlds: dict[str, World] = {}
        self._defaults = World(EVERY_WORLD, policy or Policy(), 0.0, {})
        self._operator_key = operator_key
        self._stored = stored
        self._journals: dict[str, Journal] = {}
        self._loading: dict[str, dict[bytes, bytes]] = {}

    @property
    def policy(self) -> Policy:
        """The default policy."""
        return self._defaults.policy

    @property
    def policy_version(self) -> str | None:
        """The version of the default policy that the log set, if it has."""
        return self.policy.version if self._defaults.has_own_policy else None

    def text_request(self, event: Event, now: float | None = None) -> TextRequest | None:
        """The text to score before `step`, when the event is next in its world. Given `now`, a repeat needs none."""
        if not isinstance(event, Action):
            return None
        world = self.worlds.get(event.world)
        if world is not None and now is not None and (seen := world.history.seen.get(event.id)) is not None:
            retention, now = world.policy.retention, max(now, world.now)
            if seen[0] >= now - retention.ids and now - world.active <= retention.idle_worlds:
                return None
        return step.text_request(world, event, self.policy)

    def step(self, event: Event, now: float, text: TextScores | None = None, raw: bytes | None = None) -> list[Output]:
        """Applies one event at the log's time. `raw` is its bytes, for the reject if it is refused."""
        out: list[Output] = []
        try:
            if self._operator_key and isinstance(event, Control):
                self._authorise(event, self._operator_key, now)
            if event.world == EVERY_WORLD:
                self._set_default(event, now, out)
            else:
                self._step_world(event, now, text, out)
            if isinstance(event, Control) and event.receipt:
                out.append(outputs.receipt(self.worlds.get(event.world, self._defaults), event.id))
        except EventError as error:
            raw = raw or encode_event(event)
            out += self.refuse(
                raw, InvalidEvent(str(error), raw, orjson.loads(encode_event(event))), now, digest(event)
            )
        if not self._stored:
            for journal in self._journals.values():
                journal.clear()
            self._journals.clear()
        return out

    def refuse(self, raw: bytes, error: InvalidEvent, now: float, action_digest: str | None = None) -> list[Output]:
        """The reject for bad input, and a block if it was recognisably an action. Changes nothing."""
        out = [outputs.reject(raw, str(error), error.world, error.id, now)]
        if error.is_action and error.id is not None:
            policy = self.worlds.get(error.world or "", self._defaults).policy
            out.append(outputs.refusal(error, action_digest or digest_of(raw), policy, now))
        return out

    def due(self, now: float) -> list[str]:
        """The worlds that want a tick."""
        return [name for name, world in self.worlds.items() if clock.wants_tick(world, now)]

    def decision(self, world: str, action_id: str) -> bytes | None:
        """The latest decision on an action, while its id is kept."""
        decided = self.worlds[world].history.actions.get(action_id) if world in self.worlds else None
        return None if decided is None else decided.decision

    def drain(self) -> list[tuple[bytes, bytes | None]]:
        """The records that changed since the last call. A value of None means that the record is gone."""
        changes: list[tuple[bytes, bytes | None]] = []
        for name, journal in self._journals.items():
            journal["world",] = None
            changes += records.encode(name, self._world(name), journal)
            journal.clear()
        self._journals.clear()
        return changes

    def dump(self) -> Iterator[tuple[bytes, bytes]]:
        """Every record, as `drain` would have left them."""
        for world in (self._defaults, *self.worlds.values()) if self._defaults.step else self.worlds.values():
            yield from _records_of(world)

    def load(self, key: bytes, value: bytes | None) -> None:
        """Takes in one stored record; a later one with the same key replaces it. Call `restored` after the last."""
        name = orjson.loads(key)[0]
        if name not in self._loading:
            world = self._world(name)
            self._loading[name] = dict(_records_of(world)) if world is not None and world.step else {}
        if value is None:
            self._loading[name].pop(key, None)
        else:
            records.require_readable(value)
            self._loading[name][key] = value

    def restored(self) -> None:
        """Builds the worlds that `load` took in."""
        if stored := self._loading.pop(EVERY_WORLD, None):
            self._defaults = records.restore(EVERY_WORLD, stored, self.policy)
            for name, world in self.worlds.items():
                if name not in self._loading and not world.has_own_policy:
                    self._loading[name] = dict(_records_of(world))
        while self._loading:
            name, stored = self._loading.popitem()
            self.worlds.pop(name, None)
            if stored:
                self.worlds[name] = records.restore(name, stored, self.policy)

    def _world(self, name: str) -> World | None:
        return self._defaults if name == EVERY_WORLD else self.worlds.get(name)

    def _authorise(self, event: Control, key: bytes | str, now: float) -> None:
        world = self._world(event.world)
        signing.verify(event, key, now if world is None else max(now, world.now))
        if world is not None and event.id in world.history.seen:
            raise EventError(f"id: {event.id} was already used, and a signed event is accepted only once")

    def _step_world(self, event: Event, now: float, text: TextScores | None, out: list[Output]) -> None:
        name = event.world
        world = self.worlds.get(name)
        if world is not None:
            self._journals[name] = world.journal
            clock.advance(world, now, out)
            if world.now - world.active > world.policy.retention.idle_worlds:
                world = self._forget(world)
        if world is None:
            if event.type == "tick":
                return
            world = World(name, self.policy, now, self._journals.get(name, {}))
            clock.advance(world, now, out)
            step.apply(world, event, text, self.policy, out)  # if this raises, no world has begun
            self.worlds[name], self._journals[name] = world, world.journal
            outputs.report(world, out)
            return
        new_policy = False
        try:
            new_policy = (
                event.type != "tick" and step.apply(world, event, text, self.policy, out) and event.type == "policy"
            )
        finally:
            outputs.report(world, out, always=new_policy)

    def _forget(self, world: World) -> World | None:
        """Drops an idle world. Its own policy stays, so that it cannot come back under a laxer one."""
        world.journal.update(dict.fromkeys(records.keys(world)))
        del self.worlds[world.name]
        if not world.has_own_policy:
            return None
        fresh = self.worlds[world.name] = World(world.name, world.policy, world.now, world.journal)
        fresh.has_own_policy, fresh.step = True, world.step
        return fresh

    def _set_default(self, event: Event, now: float, out: list[Output]) -> None:
        if event.type == "tick":
            return
        if not isinstance(event, PolicyEvent) or event.policy == "default":
            raise EventError(f"world: {EVERY_WORLD} takes only a policy event with a whole policy")
        self._journals[EVERY_WORLD] = self._defaults.journal
        clock.advance(self._defaults, now, out)
        if not step.apply(self._defaults, event, None, self.policy, out):
            return
        for name, world in sorted(self.worlds.items()):
            if not world.has_own_policy and world.policy.version != self.policy.version:
                self._journals[name] = world.journal
                clock.advance(world, now, out)
                world.adopt(self.policy)
                outputs.report(world, out, always=True)


def _records_of(world: World) -> Iterator[tuple[bytes, bytes]]:
    for key, value in records.encode(world.name, world, records.keys(world)):
        if value is not None:
            yield key, value
