"""`phigate tail`: follows what the gate publishes."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, get_args

import click

from phigate.cli._connection import connection_options
from phigate.cli._published import as_json_line, check_name, transport_for, url_option, verdict
from phigate.models.messages import Alert, CoherenceUpdate, Decision, Message, Reject, Topic
from phigate.terminal import printable

if TYPE_CHECKING:
    from collections.abc import AsyncIterator

    from phigate.models.messages import Output
    from phigate.streams.kafka import Connection

_BAND_COLOURS = {"healthy": "green", "monitor": "yellow", "pause": "red"}


@click.command("tail")
@connection_options
@url_option
@click.option("--world", callback=check_name, help="Only this world.")
@click.option(
    "--topic",
    "topics",
    type=click.Choice(get_args(Topic), case_sensitive=False),
    multiple=True,
    help="What to show. Repeat it for several.  [default: decisions, alerts and, on Kafka, rejects]",
)
@click.option("--blocked", is_flag=True, help="Of the decisions, only blocks, and those that shadow mode let pass.")
@click.option("--from-start", is_flag=True, help="Begin with the oldest messages that Kafka holds.")
@click.option("--limit", type=click.IntRange(1), help="Stop after this many messages.")
@click.option("--json", "as_json", is_flag=True, help="Print each message as one line of JSON.")
def command(
    connection: "Connection",
    url: str | None,
    world: str | None,
    topics: tuple[Topic, ...],
    blocked: bool,
    from_start: bool,
    limit: int | None,
    as_json: bool,
) -> None:
    """Follow decisions, alerts and rejects as they are published, until stopped."""
    from phigate.client.kafka import KafkaTransport

    if url and from_start:
        raise click.UsageError("--from-start reads Kafka, so it cannot go with --url")
    transport = transport_for(connection, url)
    # The HTTP gate shows rejects only to operators.
    usual: list[Topic] = ["decisions", "alerts"] if url else ["decisions", "alerts", "rejects"]
    wanted = list(dict.fromkeys(topics)) or usual

    async def follow() -> None:
        if from_start and isinstance(transport, KafkaTransport):
            feed = transport.feed(wanted, world, "all")
        else:
            feed = transport.feed(wanted, world)
        async with transport, feed as outputs:
            click.echo(f"Following {', '.join(wanted)}. Ctrl-C stops.", err=True)
            await _show(outputs, blocked, limit, as_json)

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(follow())


async def _show(outputs: "AsyncIterator[Output]", blocked: bool, limit: int | None, as_json: bool) -> None:
    from phigate.client.feed import Copies

    copies, shown = Copies(), 0
    async for output in outputs:
        message = copies.first(output.topic, output.body)
        if message is None or (
            blocked and isinstance(message, Decision) and message.allowed and not message.would_block
        ):
            continue
        click.echo(as_json_line(output.body) if as_json else _line(message))
        if (shown := shown + 1) == limit:
            return


def _line(message: Message) -> str:
    assert isinstance(message, Decision | CoherenceUpdate | Alert | Reject)
    start = f"{message.at:%H:%M:%S}  {printable(message.world or '-')}"
    if isinstance(message, Decision):
        return f"{start}  {_decision(message)}"
    if isinstance(message, CoherenceUpdate):
        return f"{start}  Φ {message.coherence_score:.2f} {click.style(message.band, fg=_BAND_COLOURS[message.band])}"
    if isinstance(message, Alert):
        return f"{start}  {click.style('alert', fg='yellow')}  {message.severity}  {printable(message.message)}"
    return (
        f"{start}  {click.style('reject', fg='magenta')}  {printable(message.id or '-')}  {printable(message.reason)}"
    )


def _decision(decision: Decision) -> str:
    who = printable(f"{decision.agent or '-'} {decision.name or '-'}")
    parts = [verdict(decision), who, f"R {decision.risk_score:.2f}", f"Φ {decision.coherence_score:.2f}"]
    reasons = [printable("; ".join(reason.message for reason in decision.reasons))] if decision.reasons else []
    warnings = [printable(f"warning: {warning.message}") for warning in decision.warnings]
    return "  ".join([*parts, printable(decision.action), *reasons, *warnings])
