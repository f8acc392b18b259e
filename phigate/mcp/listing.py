"""Asks an MCP server for its tools, in whichever revision it speaks."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from phigate.mcp.http import http_client
from phigate.mcp.upstream import server_environment
from phigate.models.errors import InputError, PhigateError


async def list_tools(
    server: Sequence[str] | str, headers: Mapping[str, str] | None = None, seconds: float = 60
) -> list[dict[str, Any]]:
    """Every page of `tools/list`, as JSON data. `server` is a command's words, or a URL. Raises PhigateError."""
    try:
        async with asyncio.timeout(seconds), AsyncExitStack() as stack:
            if isinstance(server, str):
                http = await stack.enter_async_context(http_client(server, headers or {}))
                client = Client(streamable_http_client(server, http_client=http))
            else:
                client = Client(StdioServerParameters(command=server[0], args=[*server[1:]], env=server_environment()))
            return await _pages(await stack.enter_async_context(client))
    except InputError:
        raise
    except Exception as error:  # the SDK lets through the errors of every layer below it, in nested groups
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        said = f"no answer in {seconds:g} s" if isinstance(cause, TimeoutError) else str(cause).partition("\n")[0]
        raise PhigateError(f"cannot list the MCP server's tools: {said or type(cause).__name__}") from None


async def _pages(client: Client) -> list[dict[str, Any]]:
    tools, cursor = [], None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [tool.model_dump(by_alias=True, mode="json", exclude_none=True) for tool in page.tools]
        if not (cursor := page.next_cursor):
            return tools
