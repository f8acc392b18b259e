"""What a worker can be asked about a world that it owns. Each reading returns JSON."""

import itertools
from collections.abc import Callable, Iterable
from http import HTTPStatus

import orjson

from phigate.models.errors import EventError
from phigate.models.events import Action
from phigate.models.messages import Message
from phigate.models.policy.cel.meter import Meter
from phigate.scoring import views
from phigate.scoring.actions.accounts import effects_of
from phigate.scoring.actions.lifecycle import State
from phigate.scoring.engine import Engine
from phigate.scoring.world.world import World
from phigate.web.desk.views import PolicyView
from phigate.web.refusal import Refusal

WORLDS_PER_PARTITION = 1000
DECISIONS_SEARCHED = 2000
ANSWER_BYTES = 7_000_000
_STATUS = b'"status":"'
_OUTCOME = b'"outcome":{'


def _worlds(engine: Engine, like: str | None = None, own: bool = False) -> bytes:
    names: Iterable[str] = engine.worlds
    if own:
        names = (name for name, listing in engine.worlds.listings.items() if listing.generation is None)
    alike = (name for name in names if like is None or name.casefold() == like.casefold())
    return orjson.dumps(list(itertools.islice(alike, WORLDS_PER_PARTITION)))


def _world(engine: Engine, world: str, limit: int) -> bytes:
    found = _find(engine, world)
    view = views.world_view(found, limit)
    return _redacted(engine, found, view, [entity for it in view.violations for entity in it.entities])


def _entity(engine: Engine, world: str, entity: str) -> bytes:
    found = _find(engine, world)
    if (view := views.entity_view(found, entity)) is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"the world {world!r} has no entity {entity!r}")
    return _redacted(engine, found, view, [entity for it in view.violations for entity in it.entities])


def _contradictions(engine: Engine, world: str, limit: int) -> bytes:
    found = _find(engine, world)
    return json_list(_redacted(engine, found, view) for view in views.contradiction_views(found, limit))


def _doubts(engine: Engine, world: str, limit: int) -> bytes:
    found = _find(engine, world)
    return json_list(_redacted(engine, found, view) for view in views.doubt_views(found, limit))


def _decision(engine: Engine, world: str, action: str) -> bytes:
    decision = engine.decision(world, action)
    return b"null" if decision is None else _redacted_decision(engine, engine.worlds[world], decision)


def _proposal(engine: Engine, world: str, action: str) -> bytes:
    content, redaction = _sent(engine, world, action), engine.policy_of(_find(engine, world)).redaction
    return orjson.dumps(redaction.hide(orjson.loads(content))) if redaction else content


def _sent(engine: Engine, world: str, action: str) -> bytes:
    """A blocked action with nothing hidden. No route may show it as it is."""
    decided = _find(engine, world).history.action(action)
    if decided is None or decided.state != State.BLOCKED or decided.content is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"the world {world!r} has no action {action!r} that can be approved")
    return decided.content


def _effects(engine: Engine, world: str, action: str) -> bytes:
    """What a blocked action would do to the world as it stands, with nothing hidden; null if that cannot be told."""
    try:
        with Meter():
            effects = effects_of(
                _find(engine, world), Action.model_validate(orjson.loads(_sent(engine, world, action)))
            )
    except EventError:
        return b"null"
    return json_list(effect.model_dump_json(exclude_unset=True).encode() for effect in effects)


def _decisions(engine: Engine, world: str, limit: int, status: str | None) -> bytes:
    found = _find(engine, world)
    recent = views.recent_decisions(found, DECISIONS_SEARCHED if status else limit)
    matching = (decision for decision in recent if not status or status_of(decision) == status)
    return json_list(_redacted_decision(engine, found, decision) for decision in itertools.islice(matching, limit))


def _policy(engine: Engine, world: str) -> bytes:
    """A world that has not begun would be under the default."""
    found = engine.worlds.get(world)
    policy, own = engine.policy_of(found), found is not None and found.has_own_policy
    content = policy.model_dump(mode="json", exclude_defaults=True)
    return _json(PolicyView(world=world, version=policy.version, mode=policy.mode, own=own, policy=content))


def _halts(engine: Engine) -> bytes:
    return json_list(map(_json, engine.halts()))


READINGS: dict[str, Callable[..., bytes]] = {
    "worlds": _worlds,
    "world": _world,
    "entity": _entity,
    "contradictions": _contradictions,
    "decision": _decision,
    "decisions": _decisions,
    "proposal": _proposal,
    "sent": _sent,
    "effects": _effects,
    "doubts": _doubts,
    "policy": _policy,
    "halts": _halts,
}


def json_list(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    _check_size(sum(map(len, listed)) + len(listed))
    return b"[%b]" % b",".join(listed)


def status_of(decision: bytes) -> str:
    """Without parsing. The first such key is the decision's own: only strings precede it, and they escape quotes."""
    return "allowed" if decision.startswith(b"allowed", decision.find(_STATUS) + len(_STATUS)) else "blocked"


def without_result(decision: bytes) -> bytes:
    """The decision with only the `ok` of its outcome."""
    if _OUTCOME not in decision:
        return decision
    data = orjson.loads(decision)
    return orjson.dumps(data | {"outcome": {"ok": data["outcome"]["ok"]}})


def _redacted_decision(engine: Engine, world: World, decision: bytes) -> bytes:
    """Its reasons are redacted already. Its result may quote arguments that the engine no longer has."""
    return without_result(decision) if engine.policy_of(world).redaction else decision


def _find(engine: Engine, world: str) -> World:
    if world not in engine.worlds:
        raise Refusal(HTTPStatus.NOT_FOUND, f"there is no world {world!r}")
    return engine.worlds[world]


def _redacted(engine: Engine, world: World, view: Message, quoted: Iterable[str] = ()) -> bytes:
    """`quoted` are the entities whose values the view's messages may hold."""
    if not (redaction := engine.policy_of(world).redaction):
        return _json(view)
    stored = [{"attributes": world.values(entity)} for entity in quoted]
    _check_size(len(encoded := orjson.dumps(redaction.hide(view.model_dump(mode="json"), stored))))
    return encoded


def _json(view: Message) -> bytes:
    _check_size(len(encoded := view.model_dump_json().encode()))
    return encoded


def _check_size(size: int) -> None:
    """An answer must fit in one Kafka record."""
    if size > ANSWER_BYTES:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"the answer would be over {ANSWER_BYTES} bytes; ask for less")
