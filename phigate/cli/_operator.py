"""What an operator's commands share: which gate they mean, and how they reach it."""

import asyncio
import contextlib
import functools
import getpass
import logging
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import click
from click.core import ParameterSource

from phigate.cli._connection import connection_options
from phigate.cli._published import url_option, verdict
from phigate.hook.call import DEFAULT_URL
from phigate.models.errors import InputError, PhigateError
from phigate.models.events import EVERY_WORLD
from phigate.terminal import printable

if TYPE_CHECKING:
    from phigate.cli._inquiry import Inquiry
    from phigate.client import AsyncGate
    from phigate.streams.kafka import Connection

Command = Callable[..., Any]
LOOK_SECONDS = 15.0
# A warning must not hold up a halt for long.
HALT_LOOK_SECONDS = 4.0

by_option = click.option("--by", help="Your name.  [default: the token's, else your user name]")


class Target(NamedTuple):
    """The HTTP gate at `url`, or else the workers on Kafka."""

    connection: "Connection"
    url: str | None

    @property
    def token(self) -> str | None:
        return os.environ.get("PHIGATE_TOKEN") if self.url else None

    def gate(self, world: str, seconds: float) -> "AsyncGate":
        from phigate.client import AsyncGate

        settings: Any = {
            "world": world,
            "timeout": seconds,
            "operator_key": os.environ.get("PHIGATE_OPERATOR_KEY") or None,
        }
        return (
            AsyncGate.http(self.url, self.token, **settings)
            if self.url
            else AsyncGate.kafka(self.connection, **settings)
        )

    def inquiry(self) -> "AbstractAsyncContextManager[Inquiry]":
        from phigate.cli._inquiry import inquiry

        return inquiry(self.connection, self.url, self.token)

    def operator(self, by: str | None) -> str | None:
        """A token has a name of its own."""
        with contextlib.suppress(KeyError, OSError):
            return by if by is not None or self.token else getpass.getuser()
        return "operator"

    async def worlds(self, seconds: float = LOOK_SECONDS, **filters: Any) -> list[str]:
        """Raises PhigateError, soon."""
        from phigate.web.parameters import OfWorlds

        try:
            async with self.inquiry() as inquiry, asyncio.timeout(seconds):
                return await inquiry.worlds(OfWorlds.model_construct(**filters))
        except TimeoutError:
            raise PhigateError(f"no answer in {seconds:g} s") from None

    async def check_world(self, world: str, seconds: float = LOOK_SECONDS) -> None:
        """Warns of a name that is likely a slip. Whatever keeps it from looking, the command itself will report."""
        with contextlib.suppress(PhigateError):
            if world != EVERY_WORLD and world not in (alike := await self.worlds(seconds, like=world)):
                hint = f", but there is {' and '.join(map(repr, alike))}: letter case counts" if alike else " yet"
                click.echo(printable(f"warning: there is no world {world!r}{hint}"), err=True)


def target_options(usual: Literal["http", "kafka"] = "http") -> Callable[[Command], Command]:
    """Adds --url and Kafka's options, as the argument `target`. With neither given, `usual` says which it is."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def with_target(*args: Any, connection: "Connection", url: str | None, **options: Any) -> Any:
            # A failure ends the command with one line of ours, which the libraries' logs would only repeat.
            for name in ("aiokafka", "phigate.streams"):
                logging.getLogger(name).setLevel(logging.CRITICAL)
            return function(*args, target=Target(connection, _url_meant(url, usual)), **options)

        return connection_options(url_option(with_target))

    return decorate


def _url_meant(url: str | None, usual: str) -> str | None:
    """The command line wins over the environment."""
    source = click.get_current_context().get_parameter_source
    kafka = {source("broker"), source("prefix")}
    if ParameterSource.COMMANDLINE in kafka:
        if source("url") is ParameterSource.COMMANDLINE:
            raise InputError("give --url or --broker, not both")
        return None
    return url or (None if usual == "kafka" or ParameterSource.ENVIRONMENT in kafka else DEFAULT_URL)


def _person_options(function: Command) -> Command:
    for option in (
        click.option(
            "--wait",
            type=click.FloatRange(0, 3600, min_open=True),
            default=30.0,
            metavar="SECONDS",
            help="How long to wait for the result.",
        ),
        by_option,
        click.option("--reason", help="Why. It goes into the audit trail."),
    ):
        function = option(function)
    return target_options()(function)


def verdict_command(name: Literal["approve", "deny"], summary: str) -> click.Command:
    @click.command(name, help=summary)
    @click.argument("action")
    @click.option("--world", envvar="PHIGATE_WORLD", show_envvar=True, default="default", help="The action's world.")
    @click.option("--revision", type=click.IntRange(1), help="Refuse if the decision that you read is not the latest.")
    @_person_options
    def command(action: str, world: str, target: Target, wait: float, by: str | None, **fields: Any) -> None:
        async def send() -> Any:
            await target.check_world(world, min(wait, LOOK_SECONDS))
            async with target.gate(world, wait) as gate:
                return await getattr(gate, name)(action, by=target.operator(by), **fields)

        decision = asyncio.run(send())
        what = printable(f"{decision.name} ({decision.action}, revision {decision.revision})")
        click.echo(f"{what} is {verdict(decision)}")
        for reason in decision.reasons:
            click.echo(f"  {printable(reason.message)}")
        if name == "approve" and not decision.allowed:
            raise PhigateError("the approval does not cover these reasons; read them, and approve again if you agree")

    return command


def halt_command(name: Literal["halt", "resume"], done: str, summary: str) -> click.Command:
    @click.command(name, help=summary)
    @click.option("--world", help="A world, or '*' for the fleet.  [default: '*', with --agent or --session]")
    @click.option("--agent", help="Only this agent.")
    @click.option("--session", help="Only this session.")
    @_person_options
    def command(world: str | None, target: Target, wait: float, by: str | None, **fields: Any) -> None:
        named = [f"{kind} {fields[kind]}" for kind in ("agent", "session") if fields[kind] is not None]
        if world is None and not named:
            raise InputError(f"say what to {name}: --agent, --session, --world, or --world '*' for the fleet")
        world = EVERY_WORLD if world is None else world

        async def send() -> None:
            await target.check_world(world, min(wait, HALT_LOOK_SECONDS))
            async with target.gate(world, wait) as gate:
                await getattr(gate, name)(by=target.operator(by), **fields)

        asyncio.run(send())
        if world == EVERY_WORLD:
            what = f"{named[0]} in every world" if named else "the fleet"
        else:
            what = f"{named[0]} in {world}" if named else f"the world {world}"
        click.echo(printable(f"{what} is {done}"))

    return command
