"""`phigate demo`: the whole product on this machine, with a sample fleet."""

import sys

import click


@click.command("demo")
@click.option(
    "--keep/--no-keep",
    default=None,
    help="Keep the fleet and the desk running until Ctrl-C.  [default: only on a terminal]",
)
def command(keep: bool | None) -> None:
    """Run Kafka, a worker and a sample fleet, and show the gate's decisions.

    The first run fetches Kafka and the embedding model. Everything else is removed at the end.
    """
    from phigate.demo.stage import run_demo

    run_demo(sys.stdin.isatty() and sys.stdout.isatty() if keep is None else keep)
