"""What `tail` and `explain` share: where published messages are read from, and how they look in a terminal."""

import json
import logging
import os
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from phigate.client.http import HttpTransport
    from phigate.client.kafka import KafkaTransport
    from phigate.models.messages import Decision
    from phigate.streams.kafka import Connection

url_option = click.option(
    "--url",
    envvar="PHIGATE_URL",
    show_envvar=True,
    help="Ask this HTTP gate, not Kafka. Its token is read from PHIGATE_TOKEN.",
)


def check_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    """Laxer than an event's check, since an action that was refused for its name still has a decision."""
    if name is not None and not (name and name.encode(errors="replace").decode() == name):
        raise click.BadParameter(f"{name!a} is not a valid name")
    return name


def transport_for(connection: "Connection", url: str | None) -> "HttpTransport | KafkaTransport":
    from phigate.client.http import HttpTransport
    from phigate.client.kafka import KafkaTransport

    # A failure ends the command with one line of ours, which aiokafka's own log would only repeat.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    return HttpTransport(url, os.environ.get("PHIGATE_TOKEN")) if url else KafkaTransport(connection)


def as_json_line(body: bytes) -> str:
    """A message with all its fields, in ASCII: JSON may hold control characters above 127 as they are."""
    return json.dumps(json.loads(body), separators=(",", ":"))


def verdict(decision: "Decision") -> str:
    """The status in colour, with whatever keeps it from meaning that the action runs, or explains why it does."""
    word = click.style(decision.status, fg="green" if decision.allowed else "red", bold=True)
    marks = {
        "dry run": decision.dry_run,
        "shadow: would block": decision.would_block,
        "asks a person": decision.ask,
        "approved": decision.approval and decision.allowed,
    }
    return word + "".join(f" ({mark})" for mark, applies in marks.items() if applies)
