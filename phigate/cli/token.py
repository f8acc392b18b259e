"""`phigate token`: adds a token for the HTTP gate."""

from pathlib import Path

import click


@click.command("token")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("name")
@click.option("--role", type=click.Choice(["agent", "monitor", "operator", "viewer"], False), default="agent")
@click.option("--world", "worlds", multiple=True, required=True, help="Repeat it for several; '*' is every world.")
def command(file: Path, name: str, role: str, worlds: tuple[str, ...]) -> None:
    """Add a token for the HTTP gate to FILE, and print its secret.

    NAME is the source and the agent that the token speaks as. The file keeps only a hash of the secret.
    """
    from phigate.web.tokens import add_token

    click.echo(add_token(file, name, role, list(worlds)))
