"""The `phigate` command. Each subcommand is the object `command` in the module of its name."""

import importlib
import pkgutil
from typing import Any

import click

from phigate.models.errors import InputError, PhigateError


class _Commands(click.Group):
    """Imports a subcommand only when it is asked for, so that `replay` does not wait for Faust to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PhigateError as error:
            failure = click.ClickException(str(error))
            failure.exit_code = 2 if isinstance(error, InputError) else 1
            raise failure from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="phigate")
def main() -> None:
    """A safety gate for fleets of AI agents."""
