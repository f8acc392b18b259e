"""`phigate alerts`: delivers the gate's alerts to webhooks."""

import asyncio
import contextlib
import logging
import os
import re
import signal
from typing import TYPE_CHECKING, Any

import click

from phigate.cli._connection import connection_options

if TYPE_CHECKING:
    from phigate.alerts import Relay

log = logging.getLogger(__name__)

_SECONDS: dict[str, Any] = {"type": click.FloatRange(0, 10**9), "metavar": "SECONDS"}


def _desk_address(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r"https?://[^\s?#/][^\s?#]*", url := url.strip()):
        raise click.BadParameter("give an address with no ? or #, such as https://gate.example.com/phigate")
    return url


@click.command("alerts")
@connection_options
@click.option(
    "--webhook",
    "urls",
    multiple=True,
    required=True,
    metavar="URL",
    envvar="PHIGATE_WEBHOOK",
    show_envvar=True,
    help="Where to post. Repeat it for more receivers; in the variable, put spaces between them.",
)
@click.option(
    "--desk",
    metavar="URL",
    envvar="PHIGATE_DESK",
    show_envvar=True,
    callback=_desk_address,
    help="The address at which people open the desk. Each alert then links to its page there.",
)
@click.option("--settle", default=300, **_SECONDS, help="How long a better band must last before it is delivered.")
@click.option("--backlog", default=3600, **_SECONDS, help="How far back a webhook starts that is new to this gate.")
@click.option("--give-up-after", **_SECONDS, help="Drop an alert that has failed for this long.  [default: never]")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@click.option("--log-format", type=click.Choice(["text", "json"], False), default="text")
def command(urls: tuple[str, ...], log_level: str, log_format: str, **settings: Any) -> None:
    """Deliver alerts to webhooks, such as Slack's, until stopped.

    Each webhook goes on from where it stopped. To sign the requests, set PHIGATE_WEBHOOK_SECRET to one secret for each
    webhook, in order, with spaces between them.
    """
    from phigate.alerts import Relay, RelaySettings, Webhook
    from phigate.streams.worker.logs import configure_logging

    configure_logging(log_level, as_json=log_format == "json")
    secrets = os.environ.get("PHIGATE_WEBHOOK_SECRET", "").split()
    relays = [Relay(webhook, RelaySettings(**settings)) for webhook in Webhook.each_of(urls, secrets)]
    if not secrets:
        log.warning("requests are not signed, since PHIGATE_WEBHOOK_SECRET is not set")
    elif len(set(secrets)) < len(relays):
        log.warning("receivers share a secret, so each can forge requests to another; give one secret for each webhook")
    asyncio.run(_serve(relays))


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
