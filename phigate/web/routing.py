"""What every route under /v1 has in common: its entry in a table, its caller, and how its request is read."""

from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, NamedTuple

import orjson
from aiohttp import web

from phigate.models.errors import InputError
from phigate.models.messages import Message
from phigate.web import parameters as given
from phigate.web.admission import require_world
from phigate.web.desk.desk import Desk
from phigate.web.gateway import Gateway, within
from phigate.web.refusal import Refusal
from phigate.web.tokens import Caller

BODY_BYTES = 1 << 20
BODY_SECONDS = 30.0


class ApiCall(NamedTuple):
    """`still_valid` tells whether the caller's token has not been revoked or changed since."""

    request: web.Request
    gate: Gateway
    desk: Desk
    caller: Caller
    still_valid: Callable[[], bool]


class Route(NamedTuple):
    """`reply` is the type of the JSON that comes back, or None for server-sent events."""

    method: str
    path: str
    handler: Callable[[ApiCall, Any], Awaitable[bytes | Message | web.StreamResponse]]
    parameters: type[given.Parameters]
    reply: Any
    body: Any = None
    status: HTTPStatus = HTTPStatus.OK


async def serve(route: Route, call: ApiCall) -> web.StreamResponse:
    """The one way to a handler, so no route can forget to hold `world` against the token."""
    parameters = given.read_parameters(call.request.query, route.parameters)
    if (world := getattr(parameters, "world", None)) is not None:
        require_world(call.caller, world)
    reply = await route.handler(call, parameters)
    if isinstance(reply, Message):
        reply = reply.model_dump_json().encode()
    if isinstance(reply, bytes):
        return web.Response(body=reply, status=route.status, content_type="application/json")
    return reply


def require_operator(call: ApiCall, deed: str) -> None:
    if call.caller.role != "operator":
        raise Refusal(HTTPStatus.FORBIDDEN, f"only an operator may {deed}: that shows what others have sent")


async def read_json(request: web.Request) -> Any:
    # A page on another site can post a form or plain text without asking, but not JSON.
    if request.content_type != "application/json":
        raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send the header Content-Type: application/json")
    try:
        if (request.content_length or 0) > BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(BODY_BYTES, request.content_length or 0)
        async with within(BODY_SECONDS, HTTPStatus.REQUEST_TIMEOUT, f"the body took over {BODY_SECONDS:g} s"):
            return orjson.loads((await request.read()).removeprefix(BOM_UTF8))
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a body is at most {BODY_BYTES} bytes") from None
    except web.RequestPayloadError:
        raise InputError("the body is not encoded as its headers say") from None
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
