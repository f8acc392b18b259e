"""Halts: an operator stops an agent, a session, a world or the fleet. A halt lasts until it is resumed.

The world `*` holds every halt of its log. So one for the fleet covers worlds that begin later, an idle world does not
forget its own, and listing them loads no world.
"""

from datetime import UTC, datetime
from typing import NamedTuple

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.events import EVERY_WORLD, Action, Halt, Resume
from phigate.models.messages import Output
from phigate.models.views import HaltView
from phigate.scoring import outputs
from phigate.scoring.actions.causes import Cause
from phigate.scoring.state.specs import TableSpec
from phigate.scoring.world.world import World

_EVERYONE = ("all", "")


class Halted(NamedTuple):
    """Who ordered a halt, why and when."""

    by: str
    reason: str | None
    since: float


HALTS = TableSpec[Halted]("halt", tuple, Halted, counted=True)
"""By world, then `agent` or `session` with its name, or _EVERYONE."""


def switch(world: World, fleet: World, event: Halt | Resume, out: list[Output]) -> None:
    """Begins or lifts a halt. `world` is the one that the event names, which may be `fleet`."""
    table, key = fleet.table(HALTS), (world.name, *_subject(event))
    if table.get(key) is None:
        if event.type == "resume":
            raise EventError(f"there is no halt of {_described(*key)} to resume; a resume names the same as its halt")
        if table.count >= limits.HALTS and key[1:] != _EVERYONE:
            raise EventError(f"the gate is at its limit of {limits.HALTS} halts; halt a whole world, or resume some")
    reason = event.reason and event.reason[: limits.REASON_LENGTH]
    table.put(key, Halted(event.by, reason, world.now) if event.type == "halt" else None)
    verb, severity = ("halted", "critical") if event.type == "halt" else ("resumed", "low")
    message = _told(event.by, verb, _described(*key), reason)
    # Every partition tells of a halt of the fleet, so the alert's id must not depend on the partition.
    out.append(outputs.alert(world, event.type, severity, message, id=f"{world.name}/{event.id}"))


def causes(world: World, fleet: World, action: Action) -> list[Cause]:
    """The halts that cover an action, unless it is a read."""
    table = fleet.table(HALTS)
    if not table.count or ((tool := world.policy.tool(action.name)) is not None and tool.read_only):
        return []
    remedy = "stop, and wait until an operator resumes it"
    return [
        Cause("halted", 1.0, _told(halted.by, "halted", _described(name, *subject), halted.reason), remedy)
        for name in (EVERY_WORLD, world.name)
        for subject in (_EVERYONE, ("agent", action.agent), ("session", action.session))
        if (halted := table.get((name, *subject))) is not None
    ]


def views(fleet: World) -> list[HaltView]:
    """The halts in force."""
    return [
        HaltView(
            world=world,
            agent=name if kind == "agent" else None,
            session=name if kind == "session" else None,
            by=halted.by,
            reason=halted.reason,
            since=datetime.fromtimestamp(halted.since, UTC),
        )
        for (world, kind, name), halted in fleet.table(HALTS).items()
    ]


def _subject(event: Halt | Resume) -> tuple[str, str]:
    if event.agent is not None:
        return "agent", event.agent
    return _EVERYONE if event.session is None else ("session", event.session)


def _described(world: str, kind: str, name: str) -> str:
    if (kind, name) == _EVERYONE:
        return "the fleet" if world == EVERY_WORLD else f"the world {world}"
    return f"{kind} {name} in {'every world' if world == EVERY_WORLD else world}"


def _told(by: str, verb: str, what: str, reason: str | None) -> str:
    return f"{by} {verb} {what}" + (f": {reason}" if reason else "")
