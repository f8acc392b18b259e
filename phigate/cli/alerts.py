"""`phigate alerts`: delivers the gate's alerts to webhooks."""

import asyncio
import contextlib
import signal
from typing import TYPE_CHECKING, Any

import click

from phigate.cli._connection import connection_options
from phigate.cli._webhooks import webhook_options, webhooks_of

if TYPE_CHECKING:
    from phigate.alerts import Relay


@click.command("alerts")
@connection_options
@webhook_options(required=True)
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@click.option("--log-format", type=click.Choice(["text", "json"], False), default="text")
def command(urls: tuple[str, ...], log_level: str, log_format: str, **settings: Any) -> None:
    """Deliver alerts to webhooks, such as Slack's, until stopped.

    Each webhook goes on from where it stopped. To sign the requests, set PHIGATE_WEBHOOK_SECRET to one secret for each
    webhook, in order, with spaces between them.
    """
    from phigate.alerts import Relay, RelaySettings
    from phigate.logs import configure_logging

    configure_logging(log_level, as_json=log_format == "json")
    asyncio.run(_serve([Relay(webhook, RelaySettings(**settings)) for webhook in webhooks_of(urls)]))


async def _serve(relays: "list[Relay]") -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    tasks = [asyncio.create_task(job) for job in (stop.wait(), *(relay.run() for relay in relays))]
    ended, running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in running:
        task.cancel()
    await asyncio.wait(running)
    for task in (*ended, *running):
        with contextlib.suppress(asyncio.CancelledError):
            task.result()
