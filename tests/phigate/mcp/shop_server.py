"""An MCP server on the official SDK, for the policy SHOP. With a port it serves HTTP, and otherwise stdio."""

import asyncio
import os
import sys
from typing import Annotated, Any

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("shop", log_level="ERROR")


@server.tool()
async def get_order(order: str) -> dict[str, Any]:
    """Read an order."""
    return {"status": "open"}


@server.tool()
async def cancel_order(order: str, ctx: Context, force: bool = False) -> str:
    """Cancel an order."""
    await ctx.report_progress(1, 2)
    if order == "broken":
        raise ToolError("the shop is down")
    if order == "slow":
        await asyncio.Future()
    if order == "fatal":
        os._exit(3)
    return "cancelled"


class Address(BaseModel):
    city: str


def ask_address() -> Elicit[Address]:
    return Elicit("Where to?", Address)


@server.tool()
async def ship(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    address: Annotated[Address, Resolve(ask_address)],
) -> str:
    """Ship an order, to an address that the server asks the user for."""
    return f"shipped to {address.city} in {region}"


@server.resource("shop://hours")
def hours() -> str:
    return "9 to 5"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
