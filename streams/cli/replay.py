"""`phigate replay`: decides a file of events, with no Kafka."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

if TYPE_CHECKING:
    from phigate.streams.replay import BadLine, Entry, Flip

_POLICY = click.Path(dir_okay=False, path_type=Path)
_PROGRESS_AFTER_SECONDS = 2


def _read_time(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    from pydantic import TypeAdapter, ValidationError

    from phigate.models.fields import LogTime

    try:
        return None if value is None else TypeAdapter(LogTime).validate_python(value).timestamp()
    except ValidationError:
        raise click.BadParameter(f"{value!r} is not a time such as 2026-01-05T10:00:00Z") from None


@click.command("replay")
@click.argument("file", type=click.File("rb"))
@click.option("--policy", type=_POLICY, envvar="PHIGATE_POLICY", show_envvar=True, help="The default policy.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["events", "openai"], case_sensitive=False),
    default="events",
    help="A line is an event, or a run {id, messages} in OpenAI's chat format.",
)
@click.option("--against", type=_POLICY, metavar="OLD", help="List only the decisions that differ under this policy.")
@click.option("--at", "start", metavar="TIME", callback=_read_time, help="The time until a line gives one.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
def command(
    file: BinaryIO, policy: Path | None, file_format: str, against: Path | None, start: float | None, as_json: bool
) -> None:
    """Decide the events in FILE (- for standard input) as a worker would, with no Kafka.

    A bad line is reported on standard error and loses no other; the exit status is then 2. With PHIGATE_OPERATOR_KEY
    set, control events must be signed with it.
    """
    from phigate.models.policy_file import load_policy
    from phigate.streams.replay import compare, read_events, read_runs, replay

    new, key = load_policy(policy), os.environ.get("PHIGATE_OPERATOR_KEY") or None
    entries = (read_runs if file_format == "openai" else read_events)(file, start)
    if sys.stderr.isatty():
        entries = _with_progress(entries, file)
    results = compare(entries, load_policy(against), new, key) if against else replay(entries, new, key)
    if not _print(results, as_json=as_json, only_flips=against is not None):
        raise click.exceptions.Exit(2)


def _with_progress(entries: Iterable["Entry"], file: BinaryIO) -> Iterator["Entry"]:
    """Decisions that scroll past show the progress by themselves, and a bar would break into them."""
    from tqdm import tqdm

    size = os.fstat(file.fileno()).st_size if file.seekable() else None
    hidden = sys.stdout.isatty()
    with tqdm(total=size, unit="B", unit_scale=True, delay=_PROGRESS_AFTER_SECONDS, leave=False, disable=hidden) as bar:
        for entry in entries:
            bar.update(len(entry.raw) + 1)
            yield entry


def _print(results: Iterable["bytes | Flip | BadLine"], *, as_json: bool, only_flips: bool) -> bool:
    """Returns whether every line was good."""
    from orjson import loads

    from phigate.streams.replay import BadLine, Flip
    from phigate.streams.replay.report import Report, printable

    report, clean = Report(), True
    for result in results:
        if isinstance(result, BadLine):
            clean = False
            click.echo(printable(result), err=True)
        elif isinstance(result, Flip):
            click.echo(b'{"old":%b,"new":%b}' % result if as_json else report.flip(*map(loads, result)))
        elif only_flips:
            report.unflipped()
        else:
            click.echo(result if as_json else report.decision(loads(result)))
    if not as_json:
        click.echo(report.flip_summary() if only_flips else report.summary())
    return clean
