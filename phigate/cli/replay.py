"""`phigate replay`: decides a file of events, with no Kafka."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import click

if TYPE_CHECKING:
    from phigate.replay import BadLine, Entry, Flip
    from phigate.replay.layouts import Holding

_POLICY = click.Path(dir_okay=False, path_type=Path)
_PROGRESS_AFTER_SECONDS = 2
_FORMATS: dict[str, "Holding | None"] = {"auto": None, "events": "events", "runs": "runs", "openai": "runs"}


def _read_time(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    from phigate.models.errors import InputError
    from phigate.replay.entries import seconds_of

    try:
        return seconds_of(value)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


@click.command("replay")
@click.argument("file", type=click.File("rb"))
@click.option("--policy", type=_POLICY, envvar="PHIGATE_POLICY", show_envvar=True, help="The default policy.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(list(_FORMATS), case_sensitive=False),
    default="auto",
    help="Whether FILE holds events, or agents' runs in any layout. openai is another name for runs.",
)
@click.option("--against", type=_POLICY, metavar="OLD", help="List only the decisions that differ under this policy.")
@click.option("--at", "start", metavar="TIME", callback=_read_time, help="The time until a line gives one.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
def command(
    file: BinaryIO, policy: Path | None, file_format: str, against: Path | None, start: float | None, as_json: bool
) -> None:
    """Decide the events or the recorded runs in FILE (- for standard input) as a worker would, with no Kafka.

    It reads OpenAI chat and Responses, Anthropic messages, Claude Code transcripts, LangChain messages and
    OpenTelemetry GenAI spans, as JSON lines, as an array or as one document.

    A bad line is reported on standard error and loses no other; the exit status is then 2. With PHIGATE_OPERATOR_KEY
    set, control events must be signed with it.
    """
    from phigate.models.policy.file import load_policy
    from phigate.replay import compare, read_documents, read_log, replay

    new, key = load_policy(policy), os.environ.get("PHIGATE_OPERATOR_KEY") or None
    old = load_policy(against) if against else None
    with _Screen(file) as screen:
        entries = screen.following(read_log(read_documents(file), start, _FORMATS[file_format]))
        results = replay(entries, new, key) if old is None else compare(entries, old, new, key)
        clean = _print(results, screen, as_json=as_json, only_flips=old is not None)
    if not clean:
        raise click.exceptions.Exit(2)


class _Screen:
    """Prints lines, and on a terminal keeps a progress bar below them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._bar: Any = None
        self._bar_shown = False
        self._shared = sys.stdout.isatty()

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from tqdm import tqdm

            size = os.fstat(self._file.fileno()).st_size if self._file.seekable() else None
            unit = "B" if size else " events"
            self._bar = tqdm(total=size, unit=unit, unit_scale=True, delay=_PROGRESS_AFTER_SECONDS, leave=False)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def following(self, entries: Iterable["Entry"]) -> Iterator["Entry"]:
        for entry in entries:
            if (bar := self._bar) is not None and bar.update(self._file.tell() - bar.n if bar.total else 1):
                self._bar_shown = True
            yield entry

    def echo(self, line: str | bytes, *, err: bool = False) -> None:
        if self._bar_shown and (err or self._shared):
            self._bar.clear()
            self._bar_shown = False
        click.echo(line, err=err)


def _print(results: Iterable["bytes | Flip | BadLine"], screen: _Screen, *, as_json: bool, only_flips: bool) -> bool:
    """Returns whether every line was good."""
    from orjson import loads

    from phigate.replay import BadLine, Flip
    from phigate.replay.report import Printout
    from phigate.terminal import json_line, printable

    report, clean = Printout(), True
    for result in results:
        if isinstance(result, BadLine):
            clean = False
            screen.echo(printable(result), err=True)
        elif isinstance(result, Flip):
            screen.echo(json_line(b'{"old":%b,"new":%b}' % result) if as_json else report.flip(*map(loads, result)))
        elif only_flips:
            report.unflipped()
        else:
            screen.echo(json_line(result) if as_json else report.decision(loads(result)))
    if not as_json:
        screen.echo(report.flip_summary() if only_flips else report.summary())
    return clean
