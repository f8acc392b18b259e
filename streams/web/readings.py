"""What a worker can be asked about a world that it owns. Each reading returns JSON."""

import itertools
from collections.abc import Callable, Iterable
from http import HTTPStatus

import orjson

from phigate.models.messages import Message
from phigate.scoring import views
from phigate.scoring.engine import Engine
from phigate.scoring.world.world import World
from phigate.streams.web.refusal import Refusal

WORLDS_PER_PARTITION = 1000
DECISIONS_SEARCHED = 2000


def _worlds(engine: Engine) -> bytes:
    return orjson.dumps(list(itertools.islice(engine.worlds, WORLDS_PER_PARTITION)))


def _world(engine: Engine, world: str, limit: int) -> bytes:
    return _json(views.world_view(_find(engine, world), limit))


def _entity(engine: Engine, world: str, entity: str) -> bytes:
    if (view := views.entity_view(_find(engine, world), entity)) is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"the world {world!r} has no entity {entity!r}")
    return _json(view)


def _contradictions(engine: Engine, world: str, limit: int) -> bytes:
    return json_list(map(_json, views.contradiction_views(_find(engine, world), limit)))


def _decision(engine: Engine, world: str, action: str) -> bytes:
    return engine.decision(world, action) or b"null"


def _decisions(engine: Engine, world: str, limit: int, status: str | None) -> bytes:
    recent = views.recent_decisions(_find(engine, world), DECISIONS_SEARCHED if status else limit)
    matching = (decision for decision in recent if not status or orjson.loads(decision)["status"] == status)
    return json_list(itertools.islice(matching, limit))


READINGS: dict[str, Callable[..., bytes]] = {
    "worlds": _worlds,
    "world": _world,
    "entity": _entity,
    "contradictions": _contradictions,
    "decision": _decision,
    "decisions": _decisions,
}


def json_list(items: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)


def _find(engine: Engine, world: str) -> World:
    if world not in engine.worlds:
        raise Refusal(HTTPStatus.NOT_FOUND, f"there is no world {world!r}")
    return engine.worlds[world]


def _json(view: Message) -> bytes:
    return view.model_dump_json().encode()
