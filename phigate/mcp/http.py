"""A server on Streamable HTTP, through the official SDK's transport, which keeps the session and resumes streams.

A client on stdio sends no headers, so those that repeat parts of a message are worked out here.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from phigate.client.failures import GATEWAY_STATUSES
from phigate.mcp import jsonrpc
from phigate.mcp.jsonrpc import Frame, part
from phigate.mcp.upstream import Upstream
from phigate.models.errors import InputError

_CONNECT_SECONDS = 30


def http_client(url: str, headers: Mapping[str, str]) -> httpx2.AsyncClient:
    """It sets no limit on connections or on a reply's time, since tool calls run side by side and may be slow."""
    try:
        address = httpx2.URL(url)
    except httpx2.InvalidURL:
        address = httpx2.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InputError("an MCP server's address is a URL such as http://127.0.0.1:8000/mcp")
    return httpx2.AsyncClient(
        headers=dict(headers),
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None),
        event_hooks={"response": [_notice_gateway]},
    )


async def _notice_gateway(response: httpx2.Response) -> None:
    """The SDK would make an ordinary error of this, though the server behind the gateway may have done the work."""
    if response.status_code in GATEWAY_STATUSES:
        raise httpx2.ReadError(f"a gateway answered {response.status_code}", request=response.request)


class HttpUpstream(Upstream):
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._url = url
        self._client = http_client(url, headers)
        self._outgoing: asyncio.Queue[Frame] = asyncio.Queue()
        self._methods: dict[Any, str] = {}
        """The requests whose results say how to write later headers."""
        self._agreed_version: str | None = None
        self._mirrored: dict[str, dict[tuple[str, ...], str]] = {}
        """For each tool, the arguments that it wants in headers too."""

    def send(self, message: Frame) -> None:
        self._outgoing.put_nowait(message)

    async def run(self, receive: Callable[[bytes], None]) -> str:
        transport = streamable_http_client(
            self._url,
            http_client=self._client,
            max_sse_event_size=jsonrpc.MESSAGE_BYTES,
            keep_open_on_network_error=True,
        )
        async with self._client, transport as (incoming, outgoing):

            async def write() -> None:
                while True:
                    message = await self._outgoing.get()
                    try:
                        await outgoing.send(self._wrapped(message))
                    except ValidationError:
                        refusal = jsonrpc.error(
                            message.get("id"), jsonrpc.INVALID_REQUEST, "not a JSON-RPC 2.0 message"
                        )
                        receive(jsonrpc.dumps(refusal))

            writing = asyncio.create_task(write())
            try:
                async for item in incoming:
                    if isinstance(item, SessionMessage):
                        message = item.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
                        self._learn(message)
                        receive(jsonrpc.dumps(message))
            finally:
                writing.cancel()
        return "the connection to the MCP server ended"

    def _wrapped(self, message: Frame) -> SessionMessage:
        checked = jsonrpc_message_adapter.validate_python(message, by_name=False)
        if message.get("method") in ("initialize", "tools/list") and "id" in message:
            self._methods[message["id"]] = message["method"]
        return SessionMessage(checked, ClientMessageMetadata(headers=self._headers(message)))

    def _headers(self, message: Frame) -> dict[str, str]:
        if (version := jsonrpc.stateless_version(message)) is None:
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: self._agreed_version} if self._agreed_version else {}
        method, params = str(message.get("method")), part(message, "params")
        plain = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
        key = "taskId" if method.startswith("tasks/") else inbound.NAME_BEARING_METHODS.get(method, "")
        if isinstance(name := params.get(key), str):
            plain[inbound.MCP_NAME_HEADER] = name
        headers = {header: inbound.encode_header_value(value) for header, value in plain.items()}
        if method == "tools/call":
            headers |= inbound.mcp_param_headers(self._mirrored.get(params["name"], {}), part(params, "arguments"))
        return headers

    def _learn(self, message: Frame) -> None:
        method = None if "method" in message else self._methods.pop(message.get("id"), None)
        result = part(message, "result")
        if method == "initialize" and isinstance(version := result.get("protocolVersion"), str):
            self._agreed_version = version
        elif method == "tools/list" and isinstance(tools := result.get("tools"), list):
            for tool in tools:
                if (schema := part(tool, "inputSchema")) and inbound.find_invalid_x_mcp_header(schema) is None:
                    self._mirrored[str(tool.get("name"))] = inbound.x_mcp_header_map(schema)
