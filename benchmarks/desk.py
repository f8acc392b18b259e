"""python -m benchmarks.desk: how fast the desk answers over a large fleet, and what it costs the decisions.

One worker on a real broker first decides the fleet's history. Each question is then timed over HTTP. Last, the same
traffic runs in turns without the desk (its index's process is suspended, and nothing polls) and with it (the index
follows, and three operators each keep a page open).
"""

import asyncio
import contextlib
import os
import statistics
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import click
import orjson
import psutil
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks.speed.workload import POLICY, Workload, encoded
from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection, EventSender, Topics
from tests.kafka_fixtures import WorkerProcess

PARTITIONS = 4
WAITING = 200
REPEATS = 10
BURST = 20_000
STEADY_RATE, STEADY_SECONDS = 500, 10
QUESTIONS = {
    "Queue": "queue",
    "Queue, 100 entries": "queue?limit=100",
    "Fleet": "fleet",
    "Search, no filter": "search",
    "Search by agent and status": "search?agent=agent-3&status=blocked",
    "Search by rule": "search?reason=service-load",
    "Search that reads all and finds none": "search?tool=reconfigure&status=allowed&reason=constraint",
    "Rule counts": "rules",
}
OPEN_PAGES = ("queue", "fleet", "search?status=blocked")


class Fleet:
    """A worker with its traffic and its operators."""

    def __init__(self, worker, workload, sender, consumer, http):
        self.worker = psutil.Process(worker.process.pid)
        self.workload, self._sender, self._consumer, self._http = workload, sender, consumer, http

    def cpu_seconds(self):
        return sum(self.worker.cpu_times()[:2])

    async def send(self, events):
        await asyncio.gather(*[await self._sender.enqueue(world, raw) for world, _, raw in events])

    async def decided(self, count=0):
        """The number of decisions, once there are so many."""
        while (total := sum((await self._consumer.end_offsets(self._consumer.assignment())).values())) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return total

    async def ask(self, question):
        async with self._http.get(f"/v1/{question}", raise_for_status=True) as reply:
            return await reply.json()

    async def indexed(self):
        now = datetime.now(UTC)
        while not (at := (await self.ask("attention"))["coverage"]["asOf"]) or datetime.fromisoformat(at) < now:  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    async def fill(self, decisions):
        await self.send(encoded(self.workload.setup()))
        worlds, until = self.workload.worlds, (datetime.now(UTC) + timedelta(hours=2)).isoformat()
        for start in range(0, decisions, BURST):
            numbers = range(start, min(decisions, start + BURST))
            await self.send(encoded(self.workload.action(worlds[n % len(worlds)]) for n in numbers))
        too_dear = [{"op": "set", "entity": "service:0", "attributes": {"cost": 5000}}]
        waits = {"effects": too_dear, "waitUntil": until}
        await self.send(encoded(self.workload.action(worlds[n % len(worlds)]) | waits for n in range(WAITING)))
        await self.decided(decisions + WAITING)
        await self.indexed()
        queue, fleet = await self.ask("queue"), await self.ask("fleet")
        assert (queue["waitingCount"], fleet["total"]) == (WAITING, len(worlds))

    @contextlib.asynccontextmanager
    async def desk(self, is_open):
        async def watch(page):
            while True:
                await asyncio.gather(self.ask(page), self.ask("attention"))
                await asyncio.sleep(1)

        await self.indexed()
        [index] = [child for child in self.worker.children() if "phigate.web.index" in " ".join(child.cmdline())]
        if not is_open:
            index.suspend()
        try:
            async with asyncio.TaskGroup() as group:
                operators = [group.create_task(watch(page)) for page in OPEN_PAGES if is_open]
                yield
                for operator in operators:
                    operator.cancel()
        finally:
            index.resume()

    async def burst(self):
        """Events a second from a backlog, and the worker's CPU microseconds for each."""
        events, before = encoded(self.workload.events(BURST)), await self.decided()
        self.worker.suspend()
        try:
            await self.send(events)
        finally:
            self.worker.resume()
        began, cpu = time.perf_counter(), self.cpu_seconds()
        await self.decided(before + sum(action is not None for _, action, _ in events))
        return BURST / (time.perf_counter() - began), (self.cpu_seconds() - cpu) / BURST * 1e6

    async def steady(self):
        """The median and the 99th percentile, in milliseconds, from when an action is due until its decision."""
        events = encoded(self.workload.events(STEADY_RATE * STEADY_SECONDS))
        await self._consumer.seek_to_end()
        began = time.perf_counter()
        due = {action: began + n / STEADY_RATE for n, (_, action, _) in enumerate(events) if action}

        async def send():
            for n, (world, _, raw) in enumerate(events):
                await asyncio.sleep(began + n / STEADY_RATE - time.perf_counter())
                await self._sender.enqueue(world, raw)

        sending, waits = asyncio.create_task(send()), []
        while due:
            action = orjson.loads((await self._consumer.getone()).value)["action"]
            waits.append(1000 * (time.perf_counter() - due.pop(action)))
        await sending
        return statistics.median(waits), statistics.quantiles(waits, n=100)[-1]


async def time_questions(fleet):
    click.echo("| Question | Median, ms | Slowest, ms | Worker's CPU, ms |\n|---|---|---|---|")
    for name, question in QUESTIONS.items():
        times, cpu = [], fleet.cpu_seconds()
        for _ in range(REPEATS):
            await asyncio.sleep(0.2)
            began = time.perf_counter()
            await fleet.ask(question)
            times.append(1000 * (time.perf_counter() - began))
        cpu = 1000 * (fleet.cpu_seconds() - cpu) / REPEATS
        click.echo(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} | {cpu:.0f} |")


async def compare_decisions(fleet, rounds):
    names = ("Events/s from a backlog", "Worker's CPU, µs per event", "Latency p50, ms", "Latency p99, ms")
    samples = defaultdict(list)
    for number in range(rounds):
        for is_open in (False, True) if number % 2 else (True, False):
            async with fleet.desk(is_open):
                steady = await fleet.steady()
                for name, figure in zip(names, (*await fleet.burst(), *steady), strict=True):
                    samples[name, is_open].append(figure)
    click.echo("\n| Decisions | Without the desk | With it | Ratio (range) |\n|---|---|---|---|")
    for name in names:
        without, beside = samples[name, False], samples[name, True]
        ratios = [one / other for one, other in zip(beside, without, strict=True)]
        figures = f"{statistics.median(without):,.1f} | {statistics.median(beside):,.1f}"
        click.echo(f"| {name} | {figures} | {statistics.median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f}) |")


async def measure(connection, worker, worlds, decisions, rounds):
    async with (
        EventSender(connection) as sender,
        AIOKafkaConsumer(**connection.client_options()) as consumer,
        aiohttp.ClientSession(worker.wait_for_log("serving HTTP")["url"]) as http,
    ):
        consumer.assign([TopicPartition(Topics(connection.prefix).decisions, n) for n in range(PARTITIONS)])
        fleet = Fleet(worker, Workload(worlds, per_kind=4, hub_edges=4), sender, consumer, http)
        await fleet.fill(decisions)
        await time_questions(fleet)
        if rounds:
            await compare_decisions(fleet, rounds)


@click.command(context_settings={"show_default": True})
@click.option("--worlds", default=1000, type=click.IntRange(1))
@click.option("--decisions", default=100_000, type=click.IntRange(1))
@click.option("--rounds", default=5, type=click.IntRange(0), help="Turns with and without the desk.")
def main(worlds, decisions, rounds):
    """Keep the machine otherwise idle."""
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "kafka")) as broker:
        (policy := Path(folder, "policy.yaml")).write_bytes(orjson.dumps(POLICY))
        options = ("--policy", policy, "--partitions", PARTITIONS, "--session-timeout", 120, "--http", "127.0.0.1:0")
        worker = WorkerProcess(connection := Connection(broker.address), Path(folder, "worker"), *options)
        try:
            uvloop.run(measure(connection, worker.wait_ready(), worlds, decisions, rounds))
        finally:
            worker.kill()
    click.echo(f"\n{worlds:,} worlds, {decisions:,} decisions, {rounds} rounds, {os.cpu_count()} cores.")


if __name__ == "__main__":
    main()
