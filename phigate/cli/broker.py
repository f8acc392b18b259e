"""`phigate broker`: single-node Apache Kafka on loopback."""

import contextlib
import signal
from pathlib import Path

import click


@click.command("broker")
@click.option("--port", type=click.IntRange(1, 65535), default=9092, help="The port to listen on, on 127.0.0.1.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=".phigate/broker",
    help="Where the topics are kept between runs.",
)
def command(port: int, data: Path) -> None:
    """Run single-node Apache Kafka on loopback, until stopped.

    The first run fetches Kafka from Maven Central. Java need not be installed.
    """
    from phigate.streams.broker import LocalBroker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), LocalBroker(data, port) as broker:
        click.echo(f"Kafka is ready at {broker.address}. Ctrl-C stops it.")
        broker.wait()
