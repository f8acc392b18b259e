"""Events a second from a backlog: one worker, two workers, and a plain Faust agent.

The contender is suspended while the backlog is written, so the sender takes no CPU from it. The clock runs from a
tenth of the answers to the last one.
"""

import asyncio
import time

import psutil
from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks.speed.rig import PARTITIONS, Workers, running
from benchmarks.speed.workload import Workload, encoded
from phigate.streams.kafka import EventSender, Topics

CONTENDERS = {"plain Faust": "faust", "one worker": Workers(), "two workers": Workers(2)}


def measure(broker, folder, rounds=5, events=150_000, contenders=CONTENDERS):
    """By contender, events a second and CPU microseconds per event in each round."""
    workload = Workload()
    setup, backlog = encoded(workload.setup()), encoded(workload.events(events))
    samples = {name: {"rate": [], "cpu": []} for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            # The plain agent answers every event, and is given fewer so that each round takes about as long.
            mix = backlog[: events // 4] if contender == "faust" else backlog
            answers = len(mix) if contender == "faust" else sum(action is not None for _, action, _ in mix)
            rate, cpu = drain(contender, broker, folder, [] if contender == "faust" else setup, mix, answers)
            samples[name]["rate"].append(rate * len(mix) / answers)
            samples[name]["cpu"].append(cpu * answers / len(mix))
    return samples


def drain(contender, broker, folder, setup, backlog, answers):
    """Answers a second, and CPU microseconds per answer in the contender's processes and their children."""
    with running(contender, broker, folder) as (connection, pids):
        return asyncio.run(_drain(connection, [psutil.Process(pid) for pid in pids], setup, backlog, answers))


def _cpu_seconds(processes):
    return sum(sum(each.cpu_times()[:2]) for process in processes for each in (process, *process.children()))


async def _drain(connection, processes, setup, mix, answers):
    for process in processes:
        process.suspend()
    async with EventSender(connection) as sender:
        await asyncio.gather(*[await sender.enqueue(world, raw) for world, _, raw in setup + mix])
    places = [TopicPartition(Topics(connection.prefix).decisions, number) for number in range(PARTITIONS)]
    async with AIOKafkaConsumer(**connection.client_options()) as consumer:
        consumer.assign(places)

        async def reach(count):
            while (seen := sum((await consumer.end_offsets(places)).values())) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            return seen, time.perf_counter(), _cpu_seconds(processes)

        for process in processes:
            process.resume()
        first, last = await asyncio.wait_for(reach(answers // 10), 300), await asyncio.wait_for(reach(answers), 600)
    timed, seconds, cpu_seconds = (end - start for start, end in zip(first, last, strict=True))
    return timed / seconds, cpu_seconds / timed * 1e6
