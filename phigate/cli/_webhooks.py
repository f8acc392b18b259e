"""The options of the commands that deliver alerts."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from phigate.alerts import Webhook

log = logging.getLogger(__name__)

Command = Callable[..., Any]
_SECONDS: dict[str, Any] = {"type": click.FloatRange(0, 10**9), "metavar": "SECONDS"}


def _desk_address(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(r"https?://[^\s?#/][^\s?#]*", url := url.strip()):
        raise click.BadParameter("give an address with no ? or #, such as https://gate.example.com/phigate")
    return url


def webhook_options(*, required: bool) -> Callable[[Command], Command]:
    """Adds `urls`, and the fields of DeliverySettings."""
    options = (
        click.option(
            "--webhook",
            "urls",
            multiple=True,
            required=required,
            metavar="URL",
            envvar="PHIGATE_WEBHOOK",
            show_envvar=True,
            help="Where to post alerts. Repeat it for more receivers; in the variable, put spaces between them.",
        ),
        click.option(
            "--desk",
            metavar="URL",
            envvar="PHIGATE_DESK",
            show_envvar=True,
            callback=_desk_address,
            help="The address at which people open the desk. Each alert then links to its page there.",
        ),
        click.option("--settle", default=300, **_SECONDS, help="How long a better band must last to be delivered."),
        click.option("--backlog", default=3600, **_SECONDS, help="How far back a webhook starts that is new here."),
        click.option(
            "--give-up-after", **_SECONDS, help="Drop an alert that has failed for this long.  [default: never]"
        ),
    )

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def webhooks_of(urls: Sequence[str]) -> "list[Webhook]":
    """With their secrets from the environment."""
    from phigate.alerts import Webhook

    if not urls:
        return []
    secrets = os.environ.get("PHIGATE_WEBHOOK_SECRET", "").split()
    webhooks = Webhook.each_of(urls, secrets)
    if not secrets:
        log.warning("requests are not signed, since PHIGATE_WEBHOOK_SECRET is not set")
    elif len(set(secrets)) < len(webhooks):
        log.warning("receivers share a secret, so each can forge requests to another; give one secret for each webhook")
    return webhooks
