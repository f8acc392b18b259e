"""`phigate hook`: guards a coding agent. A host's own calls skip this module: see `phigate/__main__.py`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from phigate.hook import install as settings
from phigate.hook.call import DEFAULT_URL, HookFlags, answer
from phigate.hook.hosts import HOSTS, Host
from phigate.hook.http import split_url

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _stacked(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


_gate_options = _stacked(
    click.option("--url", metavar="GATE", help=f"The HTTP gate.  [default: PHIGATE_URL, or {DEFAULT_URL}]"),
    click.option("--world", help="The world that the agent works in.  [default: PHIGATE_WORLD, or default]"),
    click.option("--agent", help="The agent's name, if no token gives it.  [default: PHIGATE_AGENT, or the host's]"),
    click.option(
        "--wait",
        type=click.IntRange(0, 3600),
        default=0,
        metavar="SECONDS",
        help="Where the host cannot ask its user, how long an operator has to approve.",
    ),
)
_place_options = _stacked(
    click.argument("host", type=click.Choice(HOSTS, case_sensitive=False), callback=lambda _, __, name: HOSTS[name]),
    click.option("--user", is_flag=True, help="In your settings for all projects, not those of the current folder."),
    click.option("--file", type=click.Path(dir_okay=False, path_type=Path), help="In this settings file."),
)


@click.group("hook")
def command() -> None:
    """Guard a coding agent through its hooks. The gate's token is read from PHIGATE_TOKEN."""


@command.command()
@_place_options
@_gate_options
@click.option("--print", "only_print", is_flag=True, help="Print the entries, and change no file.")
def install(host: Host, user: bool, file: Path | None, only_print: bool, **given: Any) -> None:
    """Add the hook to the host's settings. Running it again replaces the earlier entries."""
    options = HookFlags(**given)
    if options.url is not None:
        split_url(options.url)
    if only_print:
        click.echo(json.dumps(settings.with_hook({}, host, options), indent=2))
        return
    path = file or settings.settings_path(host, user=user)
    settings.write_settings(path, settings.with_hook(settings.read_settings(path, host), host, options))
    click.echo(f"The hook is in {path}. {host.after_install}")
    click.echo("While no gate runs, it blocks every tool call. `phigate serve` starts one.")


@command.command()
@_place_options
def uninstall(host: Host, user: bool, file: Path | None) -> None:
    """Take the hook out of the host's settings."""
    path = file or settings.settings_path(host, user=user)
    before = settings.read_settings(path, host)
    if (after := settings.without_hook(before, host)) == before:
        click.echo(f"The hook is not in {path}.")
        return
    settings.write_settings(path, after)
    click.echo(f"The hook is removed from {path}.")


def _add_call(host: Host) -> None:
    @command.command(host.name, help=f"Answer one hook call of {host.name}, read from standard input.")
    @_gate_options
    def call(**given: Any) -> None:
        raise click.exceptions.Exit(answer(host, HookFlags(**given)))


for _host in HOSTS.values():
    _add_call(_host)
