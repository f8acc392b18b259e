"""`phigate mcp`: guards an MCP server."""

import asyncio
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from phigate.cli._headers import header_option
from phigate.models import limits
from phigate.models.errors import InputError

if TYPE_CHECKING:
    from phigate.client import AsyncGate
    from phigate.mcp.links import ProxySettings
    from phigate.mcp.upstream import Upstream

_SECONDS = click.FloatRange(0, limits.LEASE_SECONDS, min_open=True)


def _context(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
    return {"cwd": os.getcwd()} | dict(pair.split("=", 1) for pair in pairs)


@click.command("mcp", context_settings={"allow_interspersed_args": False})
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="PHIGATE_POLICY",
    show_envvar=True,
    help="Decide in this process, by this file.",
)
@click.option(
    "--url",
    metavar="GATE",
    envvar="PHIGATE_URL",
    show_envvar=True,
    help="Ask this HTTP gate. Its token is read from PHIGATE_TOKEN.",
)
@click.option("--upstream", metavar="URL", help="Guard this server on Streamable HTTP, in place of a command.")
@header_option
@click.option("--world", default="default", help="The state that these calls share with other agents'.")
@click.option("--agent", help="Who makes the calls.  [default: the token's name, else agent]")
@click.option("--session", help="The session of all calls.  [default: a new one for each start]")
@click.option("--goal", help="The session's goal, against which calls are scored.")
@click.option("--context", metavar="NAME=VALUE", multiple=True, callback=_context, help="For rules, beside cwd.")
@click.option("--tool-prefix", default="", help="Goes before each tool's name, as the policy sees it.")
@click.option("--lease", type=_SECONDS, default=300, help="Seconds for which a call's effects are held.")
@click.option("--timeout", type=_SECONDS, help="Seconds after which a call is given up.  [default: the client's]")
@click.option("--wait", type=click.FloatRange(0, 3600), default=120, help="Seconds that an ask waits for a person.")
@click.argument("server", metavar="[--] COMMAND...", nargs=-1, type=click.UNPROCESSED)
def command(
    policy: Path | None,
    url: str | None,
    upstream: str | None,
    headers: dict[str, str],
    server: tuple[str, ...],
    goal: str | None,
    **options: Any,
) -> None:
    """Guard an MCP server: each tool call is decided before the server gets it.

    Give your MCP client this command in place of the server's own. It speaks MCP on standard input and output.
    """
    from phigate.client import AsyncGate
    from phigate.mcp.links import ProxySettings

    if bool(server) == bool(upstream):
        raise InputError("give the server's command after --, or its URL with --upstream, but not both")
    if headers and not upstream:
        raise InputError("--header is for a server on HTTP, given with --upstream")
    if _is_typed("policy") and _is_typed("url"):
        raise InputError("give --policy or --url, not both: a shared gate has its own policy")
    logging.basicConfig(format="phigate: %(message)s")
    names = {name: options.pop(name) for name in ("world", "agent", "session", "context")}
    if url and not _is_typed("policy"):
        token, key = os.environ.get("PHIGATE_TOKEN"), os.environ.get("PHIGATE_OPERATOR_KEY")
        gate = AsyncGate.http(url, token, operator_key=key or None, **names)
        settings = ProxySettings(shared=True, approver=None if token else "user", **options)
    else:
        gate, settings = AsyncGate.local(policy, **names), ProxySettings(approver="user", **options)
    # Now, so that a wrong name stops the start and not every call.
    gate._event("action", session=gate.session, agent=gate.agent or "agent", name="check", context=gate.context)
    asyncio.run(_run(gate, goal, settings, _upstream(server, upstream, headers)))


def _is_typed(option: str) -> bool:
    """Whether it is on the command line, which wins over the environment."""
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


def _upstream(server: tuple[str, ...], url: str | None, headers: dict[str, str]) -> "Upstream":
    if url:
        from phigate.mcp.http import HttpUpstream

        return HttpUpstream(url, headers)
    from phigate.mcp.upstream import ChildUpstream

    return ChildUpstream(server)


async def _run(gate: "AsyncGate", goal: str | None, settings: "ProxySettings", upstream: "Upstream") -> None:
    from phigate.mcp.stdio import serve

    async with gate:
        if goal:
            await gate.open_session(goal=goal)
        await serve(gate, settings, upstream)
