"""From action to decision as the sender sees it: at 500 events a second, and at 100 guarded calls with a goal.

The load is open-loop: events leave at Poisson times fixed beforehand, and a latency counts from the time at which its
action was due, so a stall cannot hide the events behind it. With text, ten other worlds on the same partitions also
send actions with 20 steps of reasoning, none of them twice, and only the text-free actions are counted.
"""

import asyncio
import gc
import itertools
import random
import time
from collections import defaultdict

import numpy as np
import orjson
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks.speed.calls import SESSIONS_AT_ONCE, GuardedCalls
from benchmarks.speed.rig import PARTITIONS, Workers, running
from benchmarks.speed.workload import Workload, encoded
from phigate.streams.kafka import EventSender, Topics

RATE = 500
TEXT_RATE = 5
WARM_UP_SECONDS = 6
CALL_RATE = 100
CONTENDERS = {"echo": ("echo", False), "worker": (Workers(), False), "worker with text": (Workers(), True)}
CONTENDERS_WITH_GOALS = {
    "echo and embed": "echo-and-embed",
    "with a goal": Workers(),
    "static model": Workers(settings={"driftModel": "static"}),
}


def measure(broker, folder, rounds=5, seconds=20):
    """By contender, the p50 and p99 in milliseconds of each round."""

    def trials(seed):
        for name, (contender, with_text) in CONTENDERS.items():
            workload = Workload(seed=seed)
            setup = encoded([*workload.setup(), *map(workload.action, workload.worlds)])
            yield name, contender, setup, _schedule(workload, WARM_UP_SECONDS + seconds, with_text)

    return _percentiles(broker, folder, rounds, trials)


def measure_with_goals(broker, folder, data, rounds=5, seconds=20):
    """The same for guarded calls. The first sessions open before the clock starts, which also loads the model."""

    def trials(seed):
        traffic = GuardedCalls(data, SESSIONS_AT_ONCE + CALL_RATE * (WARM_UP_SECONDS + seconds), seed=seed)
        first, rest = traffic.calls[:SESSIONS_AT_ONCE], traffic.calls[SESSIONS_AT_ONCE:]
        setup, rng = encoded(itertools.chain(traffic.setup, *first)), random.Random(0)
        calls = zip(itertools.accumulate(rng.expovariate(CALL_RATE) for _ in rest), rest, strict=True)
        schedule = [(due, *event, due > WARM_UP_SECONDS) for due, call in calls for event in encoded(call)]
        for name, contender in CONTENDERS_WITH_GOALS.items():
            yield name, contender, setup, schedule

    return _percentiles(broker, folder, rounds, trials)


def _percentiles(broker, folder, rounds, trials):
    samples = defaultdict(lambda: {"p50": [], "p99": []})
    # Round 0 is not counted: the broker's Java code is still being compiled.
    for seed in range(rounds + 1):
        for name, contender, setup, schedule in trials(seed):
            with running(contender, broker, folder) as (connection, _):
                latencies = uvloop.run(_drive(connection, setup, schedule))
            for label, value in zip(("p50", "p99"), np.percentile(latencies, [50, 99]), strict=True):
                samples[name][label].append(value * 1000)
    return {name: {label: values[1:] for label, values in figures.items()} for name, figures in samples.items()}


def _schedule(workload, seconds, with_text):
    """(when, world, action id, bytes, whether it counts), in order."""
    rng = random.Random(0)

    def times(rate):
        return itertools.accumulate(rng.expovariate(rate) for _ in range(rate * seconds))

    mix = zip(times(RATE), encoded(workload.events(RATE * seconds)), strict=True)
    schedule = [(due, *event, due > WARM_UP_SECONDS) for due, event in mix]
    for due in times(TEXT_RATE) if with_text else ():
        action = workload.event("action", f"thinker-{rng.randrange(10)}", session="s", agent="a", name="scale")
        schedule.append((due, *encoded([action | {"reasoning": _reasoning(rng)}])[0], False))
    return sorted(schedule)


def _reasoning(rng):
    steps, total = [], rng.randrange(100, 9000)
    for number in range(1, 21):
        queue, more = rng.randrange(10**5), rng.randrange(10, 900)
        steps.append(
            f"Step {number}: Queue {queue} holds {more} jobs, so the backlog is {total} + {more} = {total + more}."
        )
        total += more
    return "\n".join(steps)


async def _drive(connection, setup, schedule):
    answered = {}
    consumer = AIOKafkaConsumer(**connection.client_options(), auto_offset_reset="earliest")
    async with consumer, EventSender(connection) as sender:
        consumer.assign([TopicPartition(Topics(connection.prefix).decisions, n) for n in range(PARTITIONS)])

        async def listen():
            async for record in consumer:
                answer = orjson.loads(record.value)
                answered.setdefault(answer.get("action") or answer["id"], time.perf_counter())

        async def all_answered(actions):
            async with asyncio.timeout(120):
                while not answered.keys() >= actions - {None}:  # noqa: ASYNC110
                    await asyncio.sleep(0.1)

        listener = asyncio.create_task(listen())
        await asyncio.gather(*[await sender.enqueue(world, raw) for world, _, raw in setup])
        await all_answered({action for _, action, _ in setup})
        gc.collect()
        gc.disable()
        started = time.perf_counter()
        for due, world, _, raw, _ in schedule:
            await asyncio.sleep(started + due - time.perf_counter())
            await sender.enqueue(world, raw)
        await all_answered({action for _, _, action, _, _ in schedule})
        gc.enable()
        listener.cancel()
    return [answered[action] - started - due for due, _, action, _, counts in schedule if action and counts]
