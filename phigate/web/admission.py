"""Which events a caller may write to the log, and under whose name.

The core trusts the log. So whatever a token fixes is checked or stamped here, before an event gets there.
"""

from http import HTTPStatus
from typing import Any, NamedTuple

import orjson

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.events import EVERY_WORLD, TRUNK, Control, Event
from phigate.models.signing import sign
from phigate.models.wire import EVENT_TYPES, encode_event, parse_event
from phigate.web.refusal import Refusal
from phigate.web.tokens import Caller, Role

MAY_SEND: dict[Role, tuple[str, ...]] = {
    "viewer": (),
    # Not delete, link or unlink: as effects of an action those are scored, and by themselves they are not.
    "agent": ("claim", "session", "message", "action", "plan", "outcome", "branch"),
    "monitor": ("claim", "delete", "link", "unlink"),
    "operator": tuple(kind for kind in EVENT_TYPES if kind != "share"),
}
_AUTHOR = {
    "claim": "source",
    **dict.fromkeys(("session", "action", "plan"), "agent"),
    **dict.fromkeys(("outcome", "policy", "resolve", "approve", "deny", "halt", "resume"), "by"),
}


class Admitted(NamedTuple):
    event: Event
    encoded: bytes


def admit(data: Any, caller: Caller, operator_key: str | None) -> Admitted:
    """The event as it goes to the log. Raises EventError if it is not valid, and Refusal if it is not the caller's."""
    if not isinstance(data, dict):
        raise EventError("an event is a JSON object")
    kind = str(data.get("type")).lower()
    # Before parsing, so that only an operator can make the worker compile a policy.
    if kind in EVENT_TYPES and kind not in MAY_SEND[caller.role]:
        allowed = ", ".join(MAY_SEND[caller.role]) or "no"
        raise _forbidden(f"type: the role {caller.role} may send {allowed} events, not {kind}")
    event = parse_event(_dumps(_stamped(data, kind, caller)))
    _check_world(event, caller)
    _check_branches(event, caller)
    if operator_key and isinstance(event, Control):
        event = _signed(event, caller, operator_key)
    if len(encoded := encode_event(event)) > limits.EVENT_BYTES:
        raise EventError(f"an event is at most {limits.EVENT_BYTES} bytes, and this has {len(encoded)}")
    return Admitted(event, encoded)


def require_world(caller: Caller, world: str) -> None:
    if not caller.may_see(world):
        raise _forbidden(f"world: this token is not for {world!r}")


def _stamped(data: dict[str, Any], kind: str, caller: Caller) -> dict[str, Any]:
    if caller.name is None:
        return data
    fields = [_AUTHOR[kind]] if kind in _AUTHOR else []
    if caller.role == "operator" and kind == "session":
        # An operator may close or redirect anyone's session, which must not make it the operator's.
        fields = []
    if caller.role == "agent":
        # Only the core knows whose action or session an id names, and it checks that against `sender`.
        fields.append("sender")
    for field in fields:
        if data.get(field) not in (None, caller.name):
            raise _forbidden(f"{field}: this token speaks only as {caller.name!r}")
    return data | dict.fromkeys(fields, caller.name)


def _dumps(data: dict[str, Any]) -> bytes:
    try:
        return orjson.dumps(data)
    except orjson.JSONEncodeError:
        raise EventError(f"the event is nested deeper than {limits.NESTING} levels") from None


def _check_world(event: Event, caller: Caller) -> None:
    require_world(caller, event.world)
    if event.world == EVERY_WORLD and event.type not in ("policy", "halt", "resume"):
        raise EventError(f"world: only a policy, a halt or a resume can be sent to {EVERY_WORLD}")


def _check_branches(event: Event, caller: Caller) -> None:
    """Merging or discarding another's branch would change its beliefs, or settle a contradiction."""
    if caller.role == "operator":
        return
    written: dict[str, str] = {}
    if event.type == "claim" and event.branch is not None and event.branch != TRUNK:
        written = {"branch": event.branch}
    elif event.type == "branch":
        written = {"branch": event.branch} | ({} if event.parent == TRUNK else {"parent": event.parent})
    for field, branch in written.items():
        owner, slash, rest = branch.partition("/")
        # A contradiction forks ENTITY/ATTRIBUTE@SOURCE, and a token may be named like an entity.
        if owner != caller.name or not slash or "@" in rest:
            raise _forbidden(
                f"{field}: this token may change only branches named {caller.name}/NAME, with no @ in NAME"
            )


def _signed(event: Control, caller: Caller, key: str) -> Event:
    if caller.name is not None:
        return sign(event, key)
    # Signing for whoever can reach the port would hand the key to every program on the machine.
    if event.signature is None:
        raise _forbidden(f"an operator key is set, so {event.type} needs a signature or an operator's token (--tokens)")
    return event


def _forbidden(message: str) -> Refusal:
    return Refusal(HTTPStatus.FORBIDDEN, message)
