"""`phigate model`: fetch the text models ahead of their first use."""

from pathlib import Path

import click


@click.command()
@click.argument("folder", required=False, envvar="PHIGATE_MODEL_DIR", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path | None) -> None:
    """Download and verify the embedding and entailment models, and print their folder.

    They go to FOLDER, else to PHIGATE_MODEL_DIR, else to the cache. A machine with no network needs a copy of that
    folder, and PHIGATE_MODEL_DIR set to it.
    """
    from phigate.text.model_files import fill_folder

    click.echo(fill_folder(folder).resolve())
