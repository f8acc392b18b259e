"""python -m benchmarks.serve: how quickly `phigate serve` decides, with every commit synced to this machine's disk.

Each agent makes guarded calls over HTTP, one after another: an action with an effect, and then its outcome.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click
import psutil
import uvloop

from phigate import AsyncGate

POLICY = """
tools:
  restock:
    effects: [{op: set, entity: "product:${args.product}", attributes: {stock: "${args.count}"}}]
rules:
  - {id: hourly, tools: [restock], atMost: 1000, within: 1h, same: args.product, scope: world}
"""


class Served(NamedTuple):
    url: str
    policy: Path
    process: psutil.Process


@contextmanager
def serving(folder, policy):
    """`phigate serve` under this policy, with its data in the folder."""
    (path := folder / "policy.yaml").write_text(policy)
    options = ["--policy", path, "--data", folder / "data", "--http", "127.0.0.1:0", "--log-format", "json"]
    with subprocess.Popen([sys.executable, "-m", "phigate", "serve", *options], stderr=subprocess.PIPE) as gate:
        try:
            url = next(line["url"] for line in map(json.loads, gate.stderr) if "url" in line)
            yield Served(url, path, psutil.Process(gate.pid))
        finally:
            gate.terminate()


async def measure(url, agents, calls):
    """The milliseconds from each proposal to its decision."""
    times = []

    async def work(agent):
        for number in range(calls // agents):
            began = time.perf_counter()
            async with agent.attempt("restock", {"product": number % 1000, "count": number}):
                times.append(1000 * (time.perf_counter() - began))

    async with AsyncGate.http(url, timeout=60) as gate:
        await asyncio.gather(*(work(gate.scoped(world=f"{agents}-{number}")) for number in range(agents)))
    return times


@click.command(context_settings={"show_default": True})
@click.option("--calls", default=6400, type=click.IntRange(128))
def main(calls):
    """Time guarded calls. Keep the machine otherwise idle. TMPDIR picks the disk."""
    click.echo("| Agents | Calls/s | Decision, median ms | p99 ms | Gate's CPU for a call, ms |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), POLICY) as gate:
        uvloop.run(measure(gate.url, 2, 128))
        for agents in (1, 32):
            began, cpu = time.perf_counter(), sum(gate.process.cpu_times()[:2])
            times = uvloop.run(measure(gate.url, agents, calls))
            rate, cpu = len(times) / (time.perf_counter() - began), sum(gate.process.cpu_times()[:2]) - cpu
            median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[-1]
            click.echo(f"| {agents} | {rate:,.0f} | {median:.1f} | {p99:.1f} | {1000 * cpu / len(times):.2f} |")


if __name__ == "__main__":
    main()
