"""`phigate policy`: start, check, test, push and show a policy."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from phigate.cli._headers import header_option
from phigate.cli._operator import Target, by_option, target_options
from phigate.models.errors import InputError
from phigate.models.events import EVERY_WORLD
from phigate.models.policy.presets import PRESETS, preset_text
from phigate.terminal import printable

if TYPE_CHECKING:
    from phigate.models.policy.model import Policy

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("policy")
def command() -> None:
    """Start, check, test, push and show a policy."""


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
@by_option
@target_options("kafka")
def push(file: Path | None, world: str | None, reset: bool, wait: float, by: str | None, target: Target) -> None:
    """Replace the policy of a running gate. It is signed if PHIGATE_OPERATOR_KEY is set.

    The exit status is 2 if the policy is invalid or refused, and the old one then stays; 1 if it is not confirmed.
    """
    from phigate.cli._push import push_policy
    from phigate.models.policy.file import load_policy

    if reset == (file is not None) or (reset and world in (None, EVERY_WORLD)):
        raise click.UsageError("give a FILE, or --reset with --world")
    _note_environment()
    policy = None if file is None else load_policy(file)
    asyncio.run(push_policy(target, policy, EVERY_WORLD if world is None else world, wait, by))


@command.command()
@click.option("--world", help="The world whose policy is shown.  [default: the default policy]")
@click.option("--json", "as_json", is_flag=True, help="Print its version, mode and content as one line of JSON.")
@target_options()
def show(world: str | None, as_json: bool, target: Target) -> None:
    """Print the policy that a running gate applies, as a file that can be pushed again."""
    from phigate.cli._push import describe_policy

    click.echo(asyncio.run(describe_policy(target, EVERY_WORLD if world is None else world, as_json)))


class _WithServer(click.Command):
    """Keeps the words after `--` apart from the files before it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["server"] = args[end + 1 :]
        return rest


@command.command(cls=_WithServer)
@click.argument("files", metavar="[FILE]... [-- COMMAND...]", type=click.File("rb"), nargs=-1)
@click.option("--upstream", metavar="URL", help="Ask this MCP server on Streamable HTTP for its tools.")
@header_option
def init(files: tuple[BinaryIO, ...], upstream: str | None, headers: dict[str, str], server: list[str]) -> None:
    """Print a draft of a policy, in shadow mode and with its guesses marked.

    A FILE holds tools' schemas (MCP, OpenAI or Anthropic), or runs in any layout that `phigate replay` reads. COMMAND
    starts an MCP server, which is asked for its tools. Bad lines are reported and lose no other; the status is then 2.
    """
    from phigate.draft.evidence import Evidence
    from phigate.draft.writing import can_be_listed, draft_policy
    from phigate.replay import read_documents

    evidence, problems = Evidence(), []
    for source in filter(None, (server, upstream)):
        from phigate.mcp.listing import list_tools

        for schema in asyncio.run(list_tools(source, headers)):
            evidence.add_schema(schema)
    for file in files:
        name = getattr(file, "name", "-")
        problems += [f"{name}, line {bad.line}: {bad.event}" for bad in evidence.add_file(read_documents(file))]
    if problems and not evidence.tools:
        raise InputError(printable(f"found no tool's schema (MCP, OpenAI or Anthropic) or call: {problems[0]}"))
    problems += [f"a policy cannot list the tool {name[:80]!r}" for name in evidence.tools if not can_be_listed(name)]
    click.echo(draft_policy(evidence), nl=False)
    if problems:
        click.echo("\n".join(map(printable, problems)), err=True)
        raise click.exceptions.Exit(2)


def _summary(policy: "Policy") -> str:
    from phigate.replay.report import counted

    rules = sum(len(tool.rules) for tool in policy.tools.values())
    parts = [f"valid, version {policy.version}", f"mode {policy.mode}", f"ε {policy.epsilon:g}"]
    budget = policy.budget if policy.budget == "off" else f"{policy.budget:g}"
    parts += [f"budget {budget}", counted(len(policy.constraints), "constraint")]
    parts.append(counted(len(policy.tools), "tool") + (f" with {counted(rules, 'rule')}" if rules else ""))
    if policy.rules:
        parts.append(f"{counted(len(policy.rules), 'rule')} across calls")
    return ", ".join(parts)


def _note_environment() -> None:
    """A variable that was left set would change the policy unseen."""
    from phigate.models.policy.file import ENVIRONMENT

    for variable, path in ENVIRONMENT.items():
        if os.environ.get(variable, "").strip():
            click.echo(f"note: {variable} is set, and wins over {'.'.join(path)} in the file", err=True)
