"""An MCP server on the official SDK, for the policy SHOP. With a port it serves HTTP, and otherwise stdio."""

import asyncio
import os
import sys
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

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


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
