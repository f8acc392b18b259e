"""`phigate worker`: decides events from Kafka."""

import asyncio
import contextlib
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from phigate.cli._connection import connection_options

if TYPE_CHECKING:
    from phigate.streams.worker import WorkerSettings
    from phigate.web.server import WebServer


@click.command("worker")
@connection_options
@click.option(
    "--policy",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="PHIGATE_POLICY",
    show_envvar=True,
    help="The default policy. It is pushed to the log if it differs from the file that a worker last pushed.",
)
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=".phigate/worker",
    help="Where the state's tables are kept. They are rebuilt from Kafka if they are lost.",
)
@click.option(
    "--standbys",
    type=click.IntRange(0, 10),
    default=1,
    help="How many other workers follow each partition, ready to take it over. Give every worker the same.",
)
@click.option("--partitions", type=click.IntRange(1, 10_000), help="For new topics; fixed from then on.  [default: 6]")
@click.option("--replication", type=click.IntRange(1, 100), help="For new topics.  [default: 3, or all the brokers]")
@click.option(
    "--session-timeout",
    type=click.FloatRange(1, 300),
    default=10.0,
    help="Seconds of silence after which this worker's partitions go to others.",
)
@click.option("--text-processes", type=click.IntRange(1, 256), default=1, help="How many texts are scored at once.")
@click.option(
    "--http",
    metavar="HOST:PORT|off",
    envvar="PHIGATE_HTTP",
    show_envvar=True,
    help="Where the HTTP gate, the desk and the metrics are served.  [default: 127.0.0.1:6066, or a free port]",
)
@click.option(
    "--tokens",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="PHIGATE_TOKENS",
    show_envvar=True,
    help="The HTTP gate's tokens, from `phigate token`. Needed on any address but loopback.",
)
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"], False), default="info")
@click.option("--log-format", type=click.Choice(["text", "json"], False), default="text")
def command(
    policy: Path | None,
    http: str | None,
    tokens: Path | None,
    text_processes: int,
    log_level: str,
    log_format: str,
    **settings: Any,
) -> None:
    """Decide events from Kafka until stopped, and create the topics that are missing.

    Start more workers to share the partitions. With PHIGATE_OPERATOR_KEY set, control events must be signed with it.
    """
    import uvloop

    from phigate.logs import configure_logging
    from phigate.models.policy.file import load_policy
    from phigate.streams.worker import WorkerSettings
    from phigate.web.server import WebServer

    configure_logging(log_level, as_json=log_format == "json")
    key = os.environ.get("PHIGATE_OPERATOR_KEY") or None
    chosen = WorkerSettings(policy=load_policy(policy) if policy else None, operator_key=key, **settings)
    uvloop.run(_serve(chosen, WebServer(http, tokens), text_processes))


async def _serve(settings: "WorkerSettings", web: "WebServer", text_processes: int) -> None:
    from phigate.collector import tame_collector
    from phigate.streams.worker import Worker
    from phigate.text.pool import TextPool

    serving = asyncio.current_task()
    assert serving is not None
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, serving.cancel)
    tame_collector()
    with contextlib.suppress(asyncio.CancelledError):
        async with TextPool(text_processes) as text, Worker(settings, text) as worker, web.serving(worker):
            await worker.wait()
