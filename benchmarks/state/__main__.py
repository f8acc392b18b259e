"""python -m benchmarks.state: what a worker's tables cost in memory, disk and time, and how fast a standby takes over.

The traffic is guarded calls (a claim, an action with a lease, and its outcome) under the default retention.
"""

import itertools
import json
import shutil
import statistics
import time
from pathlib import Path

import click
import psutil

from benchmarks.state.rig import at_random, cpu_seconds, folder_bytes, guarded_calls, metrics, resident_bytes, rigs

WARM_UP = 200_000
SAMPLE_EVENTS = 100_000
SESSION_TIMEOUT = 10
MIB = 1 << 20


@click.group(context_settings={"show_default": True})
def main():
    """Each command starts a broker of its own."""


@main.command()
@click.option("--events", default=5_000_000)
@click.option("--worlds", default=1_000, help="The worlds that are active.")
@click.option("--rebuild/--no-rebuild", default=True, help="Also time a restart without the folder.")
@click.option("--idle-worlds", default=0, help="More worlds, which have one call each at the start.")
def memory(events, worlds, rebuild, idle_worlds):
    """One worker's memory as it decides events, and then its restart with and without its folder."""
    with rigs() as new_rig:
        rig = new_rig(partitions=6)
        worker = rig.start("worker").wait_ready()
        idle = (f"idle-{number}" for number in range(idle_worlds))
        traffic, sent, samples = guarded_calls(itertools.chain(idle, at_random(worlds))), 0, {}
        click.echo("| Events | Resident MiB | Folder MiB | CPU s |\n|---|---|---|---|")
        while sent < events:
            sent += rig.send(itertools.islice(traffic, min(SAMPLE_EVENTS, events - sent)))
            rig.catch_up()
            samples[sent] = resident_bytes(worker)
            disk, cpu = folder_bytes(worker.data), cpu_seconds(worker)
            click.echo(f"| {sent:,} | {samples[sent] / MIB:.0f} | {disk / MIB:.0f} | {cpu:.0f} |")
        click.echo(f"Most resident: {max(samples.values()) / MIB:.0f} MiB. On disk: {disk / sent:.0f} B for each event")
        if sent > WARM_UP:
            growth = (samples[sent] - samples[WARM_UP]) / (sent - WARM_UP)
            click.echo(f"After the first {WARM_UP:,} events: {growth:.0f} B of memory for each")
        for how in ("after SIGTERM", "after kill -9", *["without its folder"] * rebuild):
            worker.kill() if how == "after kill -9" else worker.stop()
            if how == "after kill -9":
                time.sleep(SESSION_TIMEOUT + 1)  # the group waits for the dead worker, whatever its successor does
            if how == "without its folder":
                shutil.rmtree(worker.data)
            started, worker = time.monotonic(), rig.start("worker")
            rig.decide("world-0")
            seconds, cpu = time.monotonic() - started, cpu_seconds(worker)
            rig.catch_up()
            records = sum(line["records"] for line in worker.logged("took a partition"))
            click.echo(
                f"Restart {how}: first decision in {seconds:.1f} s ({cpu:.1f} s of CPU), {records:,} records read"
            )
            rig.send(itertools.islice(traffic, min(events, 30_000)))
            rig.catch_up()


@main.command()
@click.option("--beside", type=click.Path(exists=True, path_type=Path), help="A checkout of another version.")
@click.option("--events", default=150_000)
@click.option("--worlds", default=100)
@click.option("--rounds", default=5)
def throughput(beside, events, worlds, rounds):
    """Events a second from a backlog, with the versions taking turns."""
    versions = {"this version": None} | ({str(beside): beside} if beside else {})
    samples = {name: [] for name in versions}
    with rigs() as new_rig:
        for _, (name, checkout) in itertools.product(range(rounds), versions.items()):
            rig, traffic = new_rig(partitions=4), guarded_calls(at_random(worlds))
            worker = rig.start("worker", "--session-timeout", 60, checkout=checkout).wait_ready()
            rig.send(itertools.islice(traffic, events // 30 * 3))
            rig.wait_for_decisions(events // 30)
            (process := psutil.Process(worker.process.pid)).suspend()
            rig.send(itertools.islice(traffic, events))
            started, cpu = time.monotonic(), cpu_seconds(worker)
            process.resume()
            rig.wait_for_decisions(events // 30 + events // 3)
            samples[name].append((events / (time.monotonic() - started), (cpu_seconds(worker) - cpu) / events * 1e6))
            rig.stop()
    for name, measured in samples.items():
        rate, cpu = map(statistics.median, zip(*measured, strict=True))
        click.echo(f"{name}: {rate:,.0f} events a second, {cpu:.1f} µs of CPU for each")


@main.command()
@click.option("--claims", default=1_000_000)
@click.option("--worlds", default=1)
@click.option("--standbys", default=1)
def takeover(claims, worlds, standbys):
    """The time from a worker's end to its successor's first decision, on one partition that holds many claims."""
    entities = claims // 5 // worlds

    def filling():
        for number, world in itertools.product(range(entities), (f"world-{n}" for n in range(worlds))):
            claim = {"type": "claim", "world": world, "id": f"c{number}", "entity": f"item:{number}"}
            values = {f"field{index}": number + index for index in range(5)}
            yield world, json.dumps(claim | {"attributes": values, "source": "monitor"}).encode()

    def start(name):
        worker = rig.start(name, "--standbys", standbys, "--session-timeout", SESSION_TIMEOUT).wait_ready()
        while standbys and name != "0" and not worker.logged("standing by"):
            time.sleep(0.5)
        return worker

    with rigs() as new_rig:
        rig = new_rig(partitions=1)
        active, successor = start("0"), start("1")
        rig.send(filling())
        rig.catch_up()
        for number, how in enumerate(("kill -9", "SIGTERM"), 2):
            while metrics(successor)["phigate_standby_lag_records"]:
                time.sleep(0.5)
            time.sleep(2)
            started, cpu = time.monotonic(), cpu_seconds(successor)
            active.process.kill() if how == "kill -9" else active.process.terminate()
            if how == "SIGTERM":
                active.wait_for_log("released a partition")
            last = {"entity": f"item:{entities - 1}", "attribute": "field0", "value": entities - 1}
            assert rig.decide("world-0", reliesOn=[last])["status"] == "allowed"
            took = successor.logged("took a partition")[-1]
            click.echo(
                f"After {how}: first decision in {time.monotonic() - started:.1f} s, of which {took['seconds']:.2f} s "
                f"to take over ({cpu_seconds(successor) - cpu:.2f} s of CPU, {took['records']:,} records read)"
            )
            active, successor = successor, start(str(number)) if how == "kill -9" else None


if __name__ == "__main__":
    main()
