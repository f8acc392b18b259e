"""The routes under /v1. The table of them serves the requests and generates the OpenAPI document."""

import asyncio
from contextlib import AsyncExitStack, suppress
from http import HTTPStatus
from typing import Annotated, Any, get_args

import orjson
from aiohttp import web
from pydantic import Field

from phigate.models.errors import EventError, InputError
from phigate.models.events import EVERY_WORLD, Action, Control, Event, Plan
from phigate.models.messages import CoherenceUpdate, Decision, Message
from phigate.models.views import ContradictionView, DoubtView, EntityView, WorldView
from phigate.models.wire import EVENT_TYPES
from phigate.web import parameters as given
from phigate.web.admission import Admitted, admit
from phigate.web.desk.audit import AUDIT_ROUTE
from phigate.web.desk.routes import DESK_ROUTES
from phigate.web.gateway import log_in_time
from phigate.web.index import queries
from phigate.web.readings import json_list, without_result
from phigate.web.refusal import Refusal
from phigate.web.routing import BODY_SECONDS, ApiCall, Route, read_json, require_operator
from phigate.web.subscriptions import Subscription
from phigate.web.tokens import Caller

EVENTS_AT_ONCE = 1000
PING_SECONDS = 15.0
COHERENCE_SECONDS = 5.0
CONTROLS = get_args(Control)
DECIDED = ("action", "plan")
_PING = b": ping\n\n"


class Accepted(Message):
    """The ids of the events that are now in the log."""

    ids: list[str]


class Applied(Message):
    """An operator's event has been applied. After `approve` and `deny`, `decision` is the action's latest."""

    id: str
    decision: Decision | None = None


async def send_events(call: ApiCall, _: given.Parameters) -> bytes:
    """Send events.

    One event or an array, of any type but `action` and `plan`. If one is refused here, none is sent. An event that is
    well formed but does not fit its world, such as a link to an unknown entity, is accepted and then appears on
    `rejects`.
    """
    body = await read_json(call.request)
    if isinstance(body, list) and len(body) > EVENTS_AT_ONCE:
        raise InputError(f"a request holds at most {EVENTS_AT_ONCE} events, and this has {len(body)}")
    events = await _admit_all(call, body) if isinstance(body, list) else [_admit_report(call, body)]
    async with log_in_time():
        await call.gate.backend.send(events)
    return orjson.dumps({"ids": [event.id for event, _ in events]})


async def propose_action(call: ApiCall, waiting: given.Waiting) -> bytes:
    """Propose an action or a plan, and get its decision.

    A block is also a 200: act only if `status` is `allowed` and there is no `outcome`. With `dryRun`, the action is
    validated and nothing changes. After a 504 the action may still be decided: send it again unchanged, or report it
    as failed and use a new id.
    """
    body = await read_json(call.request)
    if not isinstance(body, dict) or str(body.setdefault("type", "action")).lower() not in DECIDED:
        raise EventError("this route takes one action or plan; other events go to /v1/events")
    return await call.gate.decide(admit(body, call.caller, call.gate.backend.operator_key), waiting.timeout)


async def control(call: ApiCall, waiting: given.Waiting) -> bytes:
    """Send one of an operator's events, and learn what came of it.

    200: it was applied, on every partition if its world is `*`. 409: the gate refused it, and the error says why. 504:
    it is not known yet. An approval can be applied and leave its action blocked, if there is a new reason.
    """
    body = await read_json(call.request)
    if (
        isinstance(body, dict)
        and "signature" not in body
        and EVENT_TYPES.get(str(body.get("type")).lower()) in CONTROLS
    ):
        body["receipt"] = True
    admitted = admit(body, call.caller, call.gate.backend.operator_key)
    if not isinstance(event := admitted.event, Control):
        raise EventError("this route takes one of an operator's events; others go to /v1/events")
    if not event.receipt:
        raise EventError("receipt: sign the event with receipt set to true, so that the gate confirms it")
    decision = await call.gate.carry_out(admitted, waiting.timeout)
    call.desk.survey.expire()
    return orjson.dumps({"id": event.id, "decision": decision})


async def get_decision(call: ApiCall, of: given.OfRevision) -> bytes:
    """Read an action's latest decision, or wait for an approval.

    With `after`, the reply comes when the revision is above it. At the timeout it is the decision as it stands.
    """
    if of.after is None:
        decision = await call.gate.decision(of.world, of.action)
    else:
        decision = await call.gate.revision(of.world, of.action, of.after, of.timeout)
    if decision is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f"the world {of.world!r} has no decision on {of.action!r}")
    return orjson.dumps(decision)


async def get_proposal(call: ApiCall, of: given.OfAction) -> bytes:
    """Read a blocked action as it was proposed, before approving it. Only for an operator."""
    require_operator(call, "read a proposal")
    return await call.gate.read("proposal", of.world, action=of.action)


async def list_decisions(call: ApiCall, of: given.OfDecisions) -> bytes:
    """Read a world's recent decisions, newest first."""
    return await call.gate.read("decisions", of.world, limit=of.limit, status=of.status)


async def get_world(call: ApiCall, of: given.OfList) -> bytes:
    """Read a world's Φ, and what lowers it."""
    return await call.gate.read("world", of.world, limit=of.limit)


async def get_entity(call: ApiCall, of: given.OfEntity) -> bytes:
    """Read an entity's Φ, claims and edges."""
    return await call.gate.read("entity", of.world, entity=of.entity)


async def list_contradictions(call: ApiCall, of: given.OfList) -> bytes:
    """Read a world's open contradictions."""
    return await call.gate.read("contradictions", of.world, limit=of.limit)


async def list_doubts(call: ApiCall, of: given.OfList) -> bytes:
    """Read a world's actions in doubt, first those whose ending is unknown and then those whose lease runs."""
    return await call.gate.read("doubts", of.world, limit=of.limit)


async def list_coherence(call: ApiCall, of: given.OfList) -> bytes:
    """Read a world's recent Φ updates, oldest first."""
    await call.desk.index.catch_up(COHERENCE_SECONDS)
    return json_list(await call.desk.index.query(queries.coherence, of.world, of.limit))


async def list_worlds(call: ApiCall, of: given.OfWorlds) -> bytes:
    """List the worlds that the token names or, if it is for all or with a filter, those of them that exist."""
    filters = of.model_dump(exclude_defaults=True)
    if not filters and EVERY_WORLD not in call.caller.worlds:
        return orjson.dumps(sorted(call.caller.worlds))
    return orjson.dumps([world for world in await call.gate.worlds(**filters) if call.caller.may_see(world)])


async def get_caller(call: ApiCall, _: given.Parameters) -> bytes:
    """Read the token's name, role and worlds."""
    return call.caller.model_dump_json().encode()


async def stream(call: ApiCall, following: given.Following) -> web.StreamResponse:
    """Follow decisions, Φ, alerts or rejects, as server-sent events.

    Each event's name is its topic, and its data the message. Nothing published after the reply's headers is skipped:
    a reader that falls behind is disconnected. Outcomes come without their results. Only an operator may follow
    `rejects`.
    """
    if "rejects" in following.topic:
        require_operator(call, "follow rejects")
    worlds = [following.world] if following.world else call.caller.worlds
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
    async with AsyncExitStack() as stack:
        async with log_in_time():
            subscription = await stack.enter_async_context(call.gate.backend.follow(following.topic, worlds))
        await response.prepare(call.request)
        with suppress(Refusal, ConnectionError):
            await _relay(subscription, response, call)
    return response


ROUTES = (
    Route(
        "POST",
        "/v1/events",
        send_events,
        given.Parameters,
        Accepted,
        Event | Annotated[list[Event], Field(max_length=EVENTS_AT_ONCE)],
        HTTPStatus.ACCEPTED,
    ),
    Route("POST", "/v1/actions", propose_action, given.Waiting, Decision, Action | Plan),
    Route("POST", "/v1/control", control, given.Waiting, Applied, Control),
    Route("GET", "/v1/decision", get_decision, given.OfRevision, Decision),
    Route("GET", "/v1/proposal", get_proposal, given.OfAction, Action),
    Route("GET", "/v1/decisions", list_decisions, given.OfDecisions, list[Decision]),
    Route("GET", "/v1/world", get_world, given.OfList, WorldView),
    Route("GET", "/v1/entity", get_entity, given.OfEntity, EntityView),
    Route("GET", "/v1/contradictions", list_contradictions, given.OfList, list[ContradictionView]),
    Route("GET", "/v1/doubts", list_doubts, given.OfList, list[DoubtView]),
    Route("GET", "/v1/coherence", list_coherence, given.OfList, list[CoherenceUpdate]),
    Route("GET", "/v1/worlds", list_worlds, given.OfWorlds, list[str]),
    Route("GET", "/v1/me", get_caller, given.Parameters, Caller),
    Route("GET", "/v1/stream", stream, given.Following, None),
    *DESK_ROUTES,
    AUDIT_ROUTE,
)


async def _admit_all(call: ApiCall, body: list[Any]) -> list[Admitted]:
    events = []
    for index, data in enumerate(body):
        try:
            events.append(_admit_report(call, data))
        except EventError as error:
            raise EventError(f"event {index}: {error}") from None
        except Refusal as refusal:
            raise Refusal(refusal.status, f"event {index}: {refusal}") from None
        # Decisions share this loop.
        if index % 32 == 31:
            await asyncio.sleep(0)
    return events


def _admit_report(call: ApiCall, data: Any) -> Admitted:
    admitted = admit(data, call.caller, call.gate.backend.operator_key)
    if admitted.event.type in DECIDED:
        raise EventError("a plan or an action goes to /v1/actions, which answers with its decision")
    return admitted


async def _relay(subscription: Subscription, response: web.StreamResponse, call: ApiCall) -> None:
    # Some proxies hold the headers back until there is a body.
    chunk = _PING
    try:
        while call.still_valid():
            async with asyncio.timeout(BODY_SECONDS):
                await response.write(chunk)
            chunk = await _next_event(subscription)
    except TimeoutError:
        # A reader that has stopped reading would hold its backlog for as long as its connection lasts.
        if call.request.transport is not None:
            call.request.transport.abort()


async def _next_event(subscription: Subscription) -> bytes:
    try:
        async with asyncio.timeout(PING_SECONDS):
            topic, _, body = await subscription.next()
    except TimeoutError:
        return _PING
    return b"event: %b\ndata: %b\n\n" % (topic.encode(), without_result(body) if topic == "decisions" else body)
