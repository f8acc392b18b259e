"""The accuracy of both text scorers, beside their references: `python -m benchmarks.accuracy DATA`.

DATA is a folder with solutions.jsonl, mistakes.jsonl, answers.jsonl, hard-answers.jsonl and the three *.runs.jsonl.
"""

import argparse
from pathlib import Path

from benchmarks.accuracy import convergence, reasoning

SCORERS = {"reasoning": reasoning, "convergence": convergence}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", choices=SCORERS, help="measure one scorer")
    parser.add_argument("--embedders", action="store_true", help="also compare two other embedders (270 MB to fetch)")
    arguments = parser.parse_args()
    if not (arguments.data / "solutions.jsonl").is_file():
        parser.error(f"{arguments.data} has no solutions.jsonl")
    for name in [arguments.only] if arguments.only else SCORERS:
        _print_table((name.capitalize(), "Reference", "Target", "phigate"), SCORERS[name].rows(arguments.data))
    if arguments.embedders:
        _print_table(convergence.EMBEDDER_COLUMNS, convergence.embedder_rows(arguments.data))


def _print_table(heading: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    for row in (heading, ["-" * width for width in widths], *rows):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")
    print(flush=True)


if __name__ == "__main__":
    main()
