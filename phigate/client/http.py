"""The gate over HTTP, through any worker."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, cast
from urllib.parse import urlsplit

import aiohttp
import orjson

from phigate.client.encoding import Encoded
from phigate.client.errors import GateUnavailable
from phigate.client.transport import Transport
from phigate.models.errors import EventError, InputError
from phigate.models.events import Control
from phigate.models.messages import Output, Topic
from phigate.models.views import WorldView
from phigate.proxies import proxy_for

Query = Sequence[tuple[str, str | int]]

# The gate answers a waiting request, or pings a stream, within this time. Longer silence is a dead connection.
_WAIT_SECONDS = 15
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=5, sock_read=3 * _WAIT_SECONDS)
# A stream's longest line is a reject, which carries the bytes that were refused.
_LINE_BYTES = 4 << 20


class _NotFound(InputError):
    pass


class HttpTransport(Transport):
    likely_delay = "it is busy or not ready; its /readyz says why"

    def __init__(self, url: str, token: str | None) -> None:
        self._url = _base_url(url)
        self._proxy = proxy_for(self._url)
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise InputError("a token is one line of ASCII")
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._session: aiohttp.ClientSession | None = None

    async def name(self) -> str | None:
        return (await self._get("me", [])).get("name") if "Authorization" in self._headers else None

    async def send(self, encoded: Encoded) -> None:
        if encoded.event.type in ("action", "plan"):
            decision = await self._call("POST", "actions", [("timeout", _WAIT_SECONDS)], encoded.raw)
            self.on_decision(encoded.event.world, decision)
        elif isinstance(encoded.event, Control):
            # Only the gate knows how many partitions must apply it, and this route answers when all have.
            await self._call("POST", "control", [("timeout", 2 * _WAIT_SECONDS)], encoded.raw)
        else:
            await self._call("POST", "events", [], encoded.raw)

    async def watch(self, action: Encoded, revision: int) -> None:
        world, name = action.event.world, action.event.id
        while True:
            query: Query = [("world", world), ("action", name), ("after", revision), ("timeout", _WAIT_SECONDS)]
            decision = await self._get("decision", query)
            self.on_decision(world, orjson.dumps(decision))
            if decision["revision"] <= revision:
                await asyncio.sleep(0.1)
            revision = decision["revision"]

    @asynccontextmanager
    async def feed(self, topics: Sequence[Topic], world: str | None) -> AsyncIterator[AsyncIterator[Output]]:
        query = [("topic", str(topic)) for topic in topics] + ([] if world is None else [("world", world)])
        async with self._request("GET", "stream", query) as response:
            yield self._outputs(response)

    async def read(self, route: str, query: Query) -> bytes:
        """The reply of a route under /v1."""
        return await self._call("GET", route, query)

    async def decisions_of(self, action: str, world: str | None) -> list[bytes]:
        """The action's latest decision, if the gate still has it."""
        if world is None:
            raise InputError("over HTTP, an action is looked up in one world: give --world")
        try:
            return [await self._call("GET", "decision", [("world", world), ("action", action)])]
        except _NotFound:
            return []

    async def state(self, world: str) -> WorldView | None:
        try:
            return WorldView.model_validate(await self._get("world", [("world", world)]))
        except _NotFound:
            return None

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _outputs(self, response: aiohttp.ClientResponse) -> AsyncIterator[Output]:
        topic = ""
        async for line in response.content:
            field, _, value = line.rstrip(b"\r\n").partition(b": ")
            if field == b"event":
                topic = value.decode()
            elif field == b"data" and topic in ("decisions", "coherence", "alerts", "rejects"):
                yield Output(cast(Topic, topic), orjson.loads(value).get("world") or "", value)
        raise GateUnavailable(f"{self._url} ended the subscription")

    async def _get(self, route: str, query: Query) -> dict[str, Any]:
        body = await self._call("GET", route, query)
        try:
            return dict(orjson.loads(body))
        except (TypeError, ValueError):
            raise GateUnavailable(f"{self._url} did not answer as a gate does: {body[:80]!r}") from None

    async def _call(self, method: str, route: str, query: Query, body: bytes | None = None) -> bytes:
        async with self._request(method, route, query, body) as response:
            return await response.read()

    @asynccontextmanager
    async def _request(
        self, method: str, route: str, query: Query, body: bytes | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        # No limit on connections: actions that wait for approval must not hold up the others.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), proxy=self._proxy, timeout=_TIMEOUT, read_bufsize=_LINE_BYTES
        )
        try:
            # Not the session's own headers, which aiohttp would also show to a proxy when it opens a TLS tunnel.
            async with self._session.request(
                method, f"{self._url}/v1/{route}", params=query, data=body, headers=self._headers, allow_redirects=False
            ) as response:
                if response.status >= 300:
                    raise self._failure(response.status, await response.read())
                yield response
        except aiohttp.ClientError as error:
            raise GateUnavailable(f"cannot reach the gate at {self._url}: {error}") from error

    def _failure(self, status: int, body: bytes) -> Exception:
        try:
            reason = str(orjson.loads(body)["error"])
        except (ValueError, TypeError, KeyError):
            reason = None
        message = f"{self._url} answered {status}: {reason or 'is this the address of a phigate worker?'}"
        if status >= 500 or status in (408, 429):
            return GateUnavailable(message)
        if reason and status in (400, 409):
            return EventError(reason)
        return _NotFound(message) if reason and status == 404 else InputError(message)


def _base_url(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or parts.query or parts.fragment or parts.username:
        raise InputError("the gate's address is a URL such as http://127.0.0.1:6066, with no query or password")
    return url.rstrip("/")
