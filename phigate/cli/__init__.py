"""The `phigate` command. Each subcommand is the object `command` in the module of its name."""

import importlib
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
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

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_in_one_line():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _errors_in_one_line():
            return super().invoke(ctx)


@contextmanager
def _errors_in_one_line() -> Iterator[None]:
    """Bad input gets the exit status 2, and any other error 1."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        pointer = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
        raise _failure(" ".join(error.format_message().split()) + pointer, 2) from error
    except PhigateError as error:
        raise _failure(str(error), 2 if isinstance(error, InputError) else 1) from error


def _failure(message: str, status: int) -> click.ClickException:
    failure = click.ClickException(message)
    failure.exit_code = status
    return failure


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="phigate")
def main() -> None:
    """A safety gate for fleets of AI agents."""
