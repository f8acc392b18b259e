"""`phigate audit`: exports who did what under which policy, and checks an export."""

import asyncio
import contextlib
import re
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from phigate.cli._operator import Target, target_options
from phigate.models.errors import InputError, PhigateError

if TYPE_CHECKING:
    from phigate.audit.chain import ChainWriter
    from phigate.web.parameters import Filters

_AGO = re.compile(r"(\d{1,6})([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@click.group("audit", invoke_without_command=True, subcommand_metavar="| verify FILE HASH")
@click.option(
    "--since", metavar="TIME", help="A time such as 2026-01-05T10:00:00Z, a date in UTC, or 24h for so long ago."
)
@click.option("--until", metavar="TIME", help="The first time that is left out.  [default: now]")
@click.option("--world", help="Only this world.")
@click.option("--action", help="Only the action with this id.")
@click.option("--agent", help="Only this agent's actions.")
@click.option("--session", help="Only this session's actions.")
@click.option("--tool", help="Only the calls of this tool.")
@click.option(
    "--status", type=click.Choice(["allowed", "blocked", "wouldBlock", "ask"], False), help="Only actions that had it."
)
@click.option("--reason", help="Only actions that had a reason or a warning with this code or rule id.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["jsonl", "csv"], False),
    help="[default: by --output's suffix, else jsonl]",
)
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write this file, whole or not at all."
)
@target_options()
def command(target: Target, file_format: Any, output: Path | None, **given: Any) -> None:
    """Export actions, decisions, outcomes and operators' events, chained by hash.

    The last hash is printed on standard error. Keep it apart from the file: `audit verify` needs it.
    """
    if click.get_current_context().invoked_subcommand is not None:
        return
    from phigate.audit.chain import ChainWriter

    filters = _filters(given)
    file_format = file_format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    with _whole_file(output) if output else contextlib.nullcontext(sys.stdout.buffer) as file:
        asyncio.run(_export(target, filters, writer := ChainWriter(file, file_format)))
        file.flush()
    click.echo(f"{writer.count:,} records. The last hash is {writer.last_hash}", err=True)


@command.command()
@click.argument("file", type=click.File("rb"))
@click.argument("last_hash", metavar="HASH")
def verify(file: BinaryIO, last_hash: str) -> None:
    """Check that no record of an export was changed, dropped, added or moved. The exit status is 1 if one was."""
    from phigate.audit import chain

    if not re.fullmatch("[0-9a-f]{64}", last_hash := last_hash.strip().lower()):
        raise InputError("HASH is the 64 hex digits that `phigate audit` printed as the last hash")
    click.echo(f"All {chain.verify(file, last_hash):,} records are as they were written.")


def _filters(given: dict[str, Any]) -> "Filters":
    from pydantic import ValidationError

    from phigate.models.problems import first_problem
    from phigate.web.parameters import Filters

    given |= {name: _moment(name, given[name]) for name in ("since", "until") if given[name] is not None}
    try:
        filters = Filters.model_validate(given)
    except ValidationError as error:
        raise InputError(f"--{first_problem(error, given, Filters)}") from None
    if filters.since and filters.until and filters.since >= filters.until:
        raise InputError("--since must come before --until")
    return filters


def _moment(option: str, text: str) -> datetime:
    from phigate.replay.entries import seconds_of

    if ago := _AGO.fullmatch(text.strip()):
        return datetime.fromtimestamp(max(0, datetime.now(UTC).timestamp() - int(ago[1]) * _SECONDS[ago[2]]), UTC)
    try:
        return datetime.fromtimestamp(seconds_of(text) or 0, UTC)
    except InputError as error:
        raise InputError(f"--{option}: {error}, or a span such as 24h") from None


async def _export(target: Target, filters: "Filters", writer: "ChainWriter") -> None:
    """The first record says what was asked for, and the last what may be missing, so the hash covers both."""
    if filters.world is not None:
        await target.check_world(filters.world)
    lost_before = None
    async with target.inquiry() as inquiry:
        async for page in inquiry.audit(filters):
            data = page.model_dump(mode="json")
            if not writer.count:
                asked = filters.model_dump(mode="json", exclude_none=True) | {"until": data["until"]}
                writer.add({"type": "start", "data": asked | {"decisionsOnly": page.decisions_only}})
            for record in data["records"]:
                writer.add(record)
            lost_before = data["lostBefore"] or lost_before
    writer.add({"type": "end", "data": {"lostBefore": lost_before}})
    if lost_before:
        click.echo(
            f"warning: retention has removed part of this span: records before {lost_before} may be missing", err=True
        )
    if page.decisions_only:
        click.echo("warning: this has only decisions, since only an operator may read what was sent", err=True)


@contextlib.contextmanager
def _whole_file(path: Path) -> Iterator[BinaryIO]:
    """An earlier file stays until the new one is complete. Only its owner may read it."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".phigate-") as folder:
            (draft := Path(folder, path.name)).touch(0o600)
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
    except OSError as error:
        raise PhigateError(f"cannot write {path}: {error.strerror}") from None
