"""python -m benchmarks.mcp_proxy: the time that `phigate mcp` adds to a tool call.

The official SDK's client calls the same server over stdio by each route in turn, so the routes share the machine's
state. Calls alternate between a read whose result becomes a claim, and a write that relies on that claim.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

import click
from mcp import Client, StdioServerParameters

from benchmarks.serve import serving

SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("shop", log_level="ERROR")

@server.tool()
async def get_order(order: str) -> dict[str, str]:
    return {"status": "open"}

@server.tool()
async def cancel_order(order: str) -> str:
    return "cancelled"

server.run()
"""
POLICY = """
tools:
  get_order:
    readOnly: true
    observes: [{entity: "order:${args.order}", attributes: {status: "${result.status}"}}]
  cancel_order:
    reliesOn: [{entity: "order:${args.order}", attribute: status, value: open}]
    effects: [{op: set, entity: "order:${args.order}", attributes: {status: cancelled}}]
rules:
  - {id: read-first, tools: [cancel_order], after: [get_order], same: args.order}
"""
WARM_UP = 200


async def measure(routes, calls):
    """For each route, the milliseconds of each call."""
    times = {name: [] for name in routes}
    async with AsyncExitStack() as stack:
        clients = {}
        for name, (program, *words) in routes.items():
            command = StdioServerParameters(command=program, args=words, env=dict(os.environ))
            clients[name] = await stack.enter_async_context(Client(command))
        for number in range(WARM_UP + calls):
            for name, client in clients.items():
                began = time.perf_counter()
                result = await client.call_tool(("get_order", "cancel_order")[number % 2], {"order": str(number // 2)})
                times[name].append(1000 * (time.perf_counter() - began))
                assert not result.is_error, result
    return {name: found[WARM_UP:] for name, found in times.items()}


@click.command(context_settings={"show_default": True})
@click.option("--calls", default=2000, type=click.IntRange(100))
def main(calls):
    """Time tool calls with and without the proxy. Keep the machine otherwise idle."""
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), POLICY) as gate:
        server, proxy = [sys.executable, "-c", SERVER], [sys.executable, "-m", "phigate", "mcp"]
        routes = {
            "No proxy": server,
            "`--policy`": [*proxy, "--policy", str(gate.policy), "--", *server],
            "`--url`, to `phigate serve`": [*proxy, "--url", gate.url, "--", *server],
        }
        times = asyncio.run(measure(routes, calls))
    direct = statistics.median(times["No proxy"])
    click.echo("| Route | Median, ms | Added, ms | p99, ms |\n|---|---|---|---|")
    for name, found in times.items():
        median, p99 = statistics.median(found), statistics.quantiles(found, n=100)[-1]
        click.echo(f"| {name} | {median:.2f} | {median - direct:.2f} | {p99:.2f} |")


if __name__ == "__main__":
    main()
