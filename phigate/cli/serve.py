"""`phigate serve`: the gate in one process, and what can be done with its folder."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from phigate.cli._connection import connection_options
from phigate.cli._webhooks import webhook_options, webhooks_of
from phigate.models.errors import InputError

if TYPE_CHECKING:
    from phigate.streams.kafka import Connection

_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


def _data_option(**settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--data", type=_FOLDER, metavar="DIR", **settings)


@click.group("serve", invoke_without_command=True, subcommand_metavar="[log | migrate]")
@click.option(
    "--policy",
    type=_FILE,
    envvar="PHIGATE_POLICY",
    show_envvar=True,
    help="The default policy. It is applied if it differs from the file that was applied last.",
)
@_data_option(default=".phigate/serve", help="The folder of the gate's state and log. It is the only copy.")
@click.option(
    "--http",
    metavar="HOST:PORT",
    default="127.0.0.1:6066",
    envvar="PHIGATE_HTTP",
    show_envvar=True,
    help="Where the HTTP gate, the desk and the metrics are served.",
)
@click.option(
    "--tokens",
    type=_FILE,
    envvar="PHIGATE_TOKENS",
    show_envvar=True,
    help="The HTTP gate's tokens, from `phigate token`. Needed on any address but loopback.",
)
@click.option("--keep-days", type=click.IntRange(1, 36_500), default=30, help="How long the log keeps a record.")
@click.option("--text-processes", type=click.IntRange(1, 256), default=1, help="How many texts are scored at once.")
@webhook_options(required=False)
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@click.option("--log-format", type=click.Choice(["text", "json"], False), default="text")
@click.pass_context
def command(context: click.Context, /, data: Path, **options: Any) -> None:
    """Run the gate in one process, with no Kafka: the HTTP gate, the desk and alerts.

    Its state survives a crash. With PHIGATE_OPERATOR_KEY set, control events must be signed with it.
    """
    context.obj = data
    if context.invoked_subcommand is None:
        _serve(data, **options)


def _serve(
    data: Path,
    policy: Path | None,
    http: str,
    tokens: Path | None,
    keep_days: int,
    text_processes: int,
    urls: tuple[str, ...],
    log_level: str,
    log_format: str,
    desk: str | None,
    **delivery: Any,
) -> None:
    import uvloop

    from phigate.alerts.delivery import DeliverySettings
    from phigate.collector import tame_collector
    from phigate.logs import configure_logging
    from phigate.models.policy.file import load_policy
    from phigate.serve.folder import GateFolder
    from phigate.serve.service import ServeSettings, run_gate
    from phigate.web.server import WebServer

    if http.lower() == "off":
        raise InputError("--http cannot be off, since HTTP is the only way to reach this gate")
    configure_logging(log_level, as_json=log_format == "json")
    loaded, webhooks = load_policy(policy) if policy else None, webhooks_of(urls)
    key = os.environ.get("PHIGATE_OPERATOR_KEY") or None
    # The folder comes before the port, since a second gate on one folder usually asks for the same port too.
    with GateFolder(data) as folder:
        web = WebServer(http, tokens)
        deliveries = DeliverySettings(desk=desk or web.url, **delivery)
        settings = ServeSettings(loaded, keep_days * 86_400, key, text_processes, webhooks, deliveries)
        tame_collector()
        uvloop.run(_until_stopped(run_gate(folder, web, settings)))


async def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await task


@command.command("log")
@_data_option(help="The gate's folder.  [default: .phigate/serve]")
@click.pass_obj
def print_log(default: Path, data: Path | None) -> None:
    """Print the gate's events, each with its time, for `phigate replay`. The gate may be running."""
    import orjson

    from phigate.serve.folder import existing_log
    from phigate.serve.log import LogFile

    with contextlib.closing(LogFile(existing_log(data or default))) as log:
        if log.dropped.end:
            note = f"note: the events up to {_time(log.dropped.at)} are gone, so a replay lacks what they had set up"
            click.echo(note, err=True)
        for _, (topic, at, body) in log.records():
            if topic == "events":
                click.echo(orjson.dumps(orjson.loads(body) | {"at": _time(at)}))


@command.command("migrate")
@_data_option(help="The gate's folder.  [default: .phigate/serve]")
@connection_options
@click.option("--partitions", type=click.IntRange(1, 10_000), help="For new topics; fixed from then on.  [default: 6]")
@click.option("--replication", type=click.IntRange(1, 100), help="For new topics.  [default: 3, or all the brokers]")
@click.pass_obj
def migrate(default: Path, /, data: Path | None, connection: "Connection", **shape: int | None) -> None:
    """Move the state of a stopped gate to a new Kafka fleet. Start the workers afterwards.

    The folder cannot be served again. If the move is cut short, run it again.
    """
    from phigate.logs import configure_logging
    from phigate.serve import migration
    from phigate.serve.folder import GateFolder, existing_log

    configure_logging("warning", as_json=False)
    with GateFolder(existing_log(data or default).parent) as folder:
        asyncio.run(migration.migrate(folder, connection, **shape))
        click.echo(f"The state has moved to {folder.moved_to}. Start `phigate worker` there.")


def _time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
