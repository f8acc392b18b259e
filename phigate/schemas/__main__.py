from pathlib import Path

import click

from phigate.schemas import schema_files


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    """Write the JSON Schemas and the AsyncAPI document to FOLDER."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (folder / name).write_text(text, encoding="ascii", newline="\n")


main()
