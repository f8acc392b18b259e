"""The aiohttp application: the API behind its checks, the desk's pages, and the routes that a supervisor polls."""

import functools
import logging
from collections import Counter
from collections.abc import Iterator
from http import HTTPStatus
from importlib.resources import files
from importlib.resources.abc import Traversable

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler
from aiokafka.errors import KafkaError

from phigate.models.errors import InputError
from phigate.streams.kafka import KafkaUnavailable
from phigate.web.access import identify, refuse_other_hosts
from phigate.web.api import ROUTES
from phigate.web.desk.desk import Desk
from phigate.web.gateway import Gateway
from phigate.web.metrics import Metrics
from phigate.web.openapi import openapi_document
from phigate.web.refusal import Refusal
from phigate.web.routing import BODY_BYTES, ApiCall, Route, serve
from phigate.web.tokens import TokenFile

log = logging.getLogger(__name__)

OPEN_REQUESTS_PER_NAME = 512
_UNANSWERED = (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.GATEWAY_TIMEOUT)
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Cache-Control": "no-store",
    # Trusted Types makes the browser refuse any string as HTML, so agents' text cannot become markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Referrer-Policy": "same-origin",
    "Server": "phigate",
    "X-Content-Type-Options": "nosniff",
}


class Site:
    def __init__(self, gate: Gateway, desk: Desk, tokens: TokenFile | None) -> None:
        self._gate = gate
        self._desk = desk
        self._tokens = tokens
        self._metrics = Metrics(gate.backend)
        self._open_requests: Counter[str | None] = Counter()

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._answer_every_request], client_max_size=BODY_BYTES + 1)
        app.on_response_prepare.append(self._before_reply)
        for route in ROUTES:
            app.router.add_route(route.method, route.path, functools.partial(self._call, route))
        app.router.add_get("/healthz", _health)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._scrape)
        app.router.add_get("/openapi.json", _openapi)
        for path, file in _files_under(files(__package__).joinpath("static"), "/static"):
            if content_type := _TYPES.get(file.name.rpartition(".")[2]):
                handler = functools.partial(_static, file.read_bytes(), content_type)
                app.router.add_get("/" if file.name == "index.html" else path, handler)
        return app

    @web.middleware
    async def _answer_every_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if self._tokens is None:
                refuse_other_hosts(request)
            return await handler(request)
        except Refusal as refusal:
            return _error(refusal.status, self._with_cause(refusal.status, str(refusal)))
        except InputError as error:
            return _error(HTTPStatus.BAD_REQUEST, str(error))
        except (KafkaUnavailable, KafkaError) as error:
            return _error(status := HTTPStatus.SERVICE_UNAVAILABLE, self._with_cause(status, str(error)))
        except web.HTTPException as error:
            response = _error(error.status, f"{error.reason.lower()}; /openapi.json lists the routes")
            response.headers.extend((name, value) for name, value in error.headers.items() if name == "Allow")
            return response
        except Exception:
            log.exception("a request failed", extra={"path": request.path})
            return _error(HTTPStatus.INTERNAL_SERVER_ERROR, "an internal error; the worker's log has the cause")

    def _with_cause(self, status: int, message: str) -> str:
        """A caller who waited in vain learns why, since it may not be able to read the log or `/readyz`."""
        cause = self._gate.backend.not_ready_because if status in _UNANSWERED else None
        return message if cause in (None, message) else f"{message} ({cause})"

    async def _call(self, route: Route, request: web.Request) -> web.StreamResponse:
        caller = identify(request, self._tokens)
        if self._open_requests[caller.name] >= OPEN_REQUESTS_PER_NAME:
            message = f"this caller already has {OPEN_REQUESTS_PER_NAME} requests open on this worker"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message)

        def still_valid() -> bool:
            return self._tokens is None or identify(request, self._tokens) == caller

        self._open_requests[caller.name] += 1
        try:
            return await serve(route, ApiCall(request, self._gate, self._desk, caller, still_valid))
        finally:
            self._open_requests[caller.name] -= 1

    async def _before_reply(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        resource = request.match_info.route.resource
        self._metrics.requests[resource.canonical if resource else "other", response.status] += 1

    async def _readiness(self, _: web.Request) -> web.Response:
        if cause := self._gate.backend.not_ready_because:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        return web.Response(text="ready\n")

    async def _scrape(self, _: web.Request) -> web.Response:
        content_type = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=self._metrics.exposition(), headers=content_type)


def _files_under(folder: Traversable, path: str) -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_under(entry, f"{path}/{entry.name}")
        else:
            yield f"{path}/{entry.name}", entry


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="alive\n")


async def _openapi(_: web.Request) -> web.Response:
    return web.Response(body=openapi_document(), content_type="application/json")


async def _static(content: bytes, content_type: str, _: web.Request) -> web.Response:
    return web.Response(body=content, content_type=content_type, charset="utf-8")


def _error(status: int, message: str) -> web.Response:
    body = orjson.dumps({"error": message.encode(errors="replace").decode()})
    response = web.Response(body=body, status=status, content_type="application/json")
    if status == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
