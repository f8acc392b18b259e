"""`phigate policy`: start, check, test and push a policy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from phigate.cli._connection import connection_options
from phigate.models.policy.presets import PRESETS, preset_text

if TYPE_CHECKING:
    from phigate.models.events import PolicyEvent
    from phigate.models.policy.model import Policy
    from phigate.streams.kafka import Connection

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("policy")
def command() -> None:
    """Start, check, test and push a policy."""


@command.command()
@click.argument("name", type=click.Choice(PRESETS, case_sensitive=False))
def preset(name: str) -> None:
    """Print a policy to start from."""
    click.echo(preset_text(name), nl=False)


@command.command()
@click.argument("files", type=_FILE, nargs=-1, required=True)
def check(files: tuple[Path, ...]) -> None:
    """Load each policy, and look for rules that cannot work. The exit status is 2 if any has an error."""
    from phigate.models.errors import PolicyError
    from phigate.models.policy.file import review_policy
    from phigate.replay.report import printable

    _note_environment()
    valid = True
    for file in files:
        try:
            policy, errors, warnings = review_policy(file)
        except PolicyError as error:
            errors, warnings = [str(error)], []
        for line in errors + warnings:
            click.echo(printable(line), err=True)
        if errors:
            valid = False
        else:
            click.echo(f"{printable(file)}: {_summary(policy)}")
    if not valid:
        raise click.exceptions.Exit(2)


@command.command()
@click.argument("policy", type=_FILE)
@click.argument("cases", type=_FILE, nargs=-1, required=True)
def test(policy: Path, cases: tuple[Path, ...]) -> None:
    """Run files of CASES, whose actions state the decisions they expect. The exit status is 1 if any case fails."""
    from phigate.models.policy.file import load_policy
    from phigate.replay.cases import run_cases
    from phigate.replay.report import printable

    _note_environment()
    loaded = load_policy(policy)
    results = [result for file in cases for result in run_cases(loaded, file)]
    for name, faults in results:
        mark = click.style("FAIL", fg="red") if faults else click.style("ok  ", fg="green")
        click.echo("\n      ".join([f"{mark}  {printable(name)}", *map(printable, faults)]))
    failed = sum(bool(faults) for _, faults in results)
    click.echo(f"{len(results) - failed} passed, {failed} failed")
    if failed:
        raise click.exceptions.Exit(1)


@command.command()
@click.argument("file", type=_FILE, required=False)
@click.option("--world", help="The world that takes the policy.  [default: every world that has none of its own]")
@click.option("--reset", is_flag=True, help="Return --world to the default policy. It takes no FILE.")
@click.option(
    "--wait",
    type=click.FloatRange(0, 3600),
    default=30.0,
    metavar="SECONDS",
    help="How long to wait for the workers to apply it. 0 only sends it.",
)
@connection_options
def push(file: Path | None, world: str | None, reset: bool, wait: float, connection: "Connection") -> None:
    """Replace the policy of a running gate. It is signed if PHIGATE_OPERATOR_KEY is set.

    The exit status is 2 if the policy is invalid or refused, and the old one then stays; 1 if it is not confirmed.
    """
    import asyncio

    from phigate.client.push import push_policy
    from phigate.models.policy.file import load_policy

    if reset == (file is not None) or (reset and world in (None, "*")):
        raise click.UsageError("give a FILE, or --reset with --world")
    _note_environment()
    policy = None if file is None else load_policy(file)
    asyncio.run(push_policy(connection, _event(policy, world), wait))
    what = "the default policy" if policy is None else f"policy {policy.version}"
    where = "as the default" if world in (None, "*") else f"for the world {world}"
    click.echo(f"{what} is {'in force' if wait else 'sent'} {where}")


def _event(policy: "Policy | None", world: str | None) -> "PolicyEvent":
    from pydantic import ValidationError

    from phigate.models.events import EVERY_WORLD, PolicyEvent, new_id
    from phigate.models.signing import sign

    try:
        event = PolicyEvent(world=EVERY_WORLD if world is None else world, id=new_id(), policy=policy or "default")
    except ValidationError:
        raise click.BadParameter(f"{world!r} is not a world's name", param_hint="--world") from None
    key = os.environ.get("PHIGATE_OPERATOR_KEY")
    return sign(event, key) if key else event


def _summary(policy: "Policy") -> str:
    from phigate.replay.report import counted

    rules = sum(len(tool.rules) for tool in policy.tools.values())
    parts = [f"valid, version {policy.version}", f"mode {policy.mode}", f"ε {policy.epsilon:g}"]
    budget = policy.budget if policy.budget == "off" else f"{policy.budget:g}"
    parts += [f"budget {budget}", counted(len(policy.constraints), "constraint")]
    return ", ".join(
        [*parts, counted(len(policy.tools), "tool") + (f" with {counted(rules, 'rule')}" if rules else "")]
    )


def _note_environment() -> None:
    """A variable that was left set would change the policy unseen."""
    from phigate.models.policy.file import ENVIRONMENT

    for variable, path in ENVIRONMENT.items():
        if os.environ.get(variable, "").strip():
            click.echo(f"note: {variable} is set, and wins over {'.'.join(path)} in the file", err=True)
