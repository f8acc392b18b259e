"""python -m benchmarks.fuzz: the fuzz run of docs/guarantees.md. Exits 1 if it finds anything."""

import contextlib
import itertools

import click
from tqdm import tqdm

from benchmarks.fuzz import inputs, runner


@click.command(context_settings={"show_default": True})
@click.option("--inputs", "count", default=1_000_000, help="How many mutated inputs. Valid ones come on top.")
@click.option("--costly", default=700, help="How many episodes of shapes that are built to be costly.")
@click.option("--seed", default=1)
@click.option("--costs/--no-costs", default=True, help="Whether 250 ms of CPU or 100 MB for one input is a finding.")
@click.option("--show", metavar="EPISODE:NUMBER", help="Print the input of a finding, and run only its episode.")
def main(count, costly, seed, costs, show):
    """Give the parsers and the engine malformed, mutated and costly events, policies and tool calls.

    Ctrl-C ends it early, with the figures so far.
    """
    names = inputs.names(seed, count, costly)
    if show:
        name, _, number = show.partition(":")
        click.echo(next(itertools.islice(inputs.episode(name)[1], int(number), None)).raw)
        names = [name]
    total = runner.Result()
    with contextlib.suppress(KeyboardInterrupt):
        for result in tqdm(runner.run(names), total=len(names), unit="episode", mininterval=5):
            result.findings = [found for found in result.findings if costs or found.what not in ("time", "memory")]
            total.add(result)
            for found in result.findings:
                tqdm.write(f"{found.what}: {found.episode}:{found.number} ({found.kind}) {found.detail}")
    click.echo(f"{'':20}{'inputs':>10}{'most CPU, ms':>14}{'most MB':>9}")
    for kind, given in total.inputs.most_common():
        click.echo(f"{kind:20}{given:>10,}{total.seconds[kind] * 1000:>14.0f}{total.megabytes[kind]:>9.0f}")
    click.echo(", ".join(f"{times:,} {answer}" for answer, times in total.answers.most_common()))
    click.echo(f"{len(total.findings)} findings")
    raise SystemExit(1 if total.findings else 0)


if __name__ == "__main__":
    main()
