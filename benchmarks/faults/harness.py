"""Sends a workload through several workers while things are done to them and to their brokers."""

import asyncio
import os
import random
import time
from typing import NamedTuple

from benchmarks.faults.brokers import Brokers
from benchmarks.faults.checker import Verdict, check
from benchmarks.faults.traffic import Traffic
from benchmarks.faults.workers import PARTITIONS, POLICY, Workers
from benchmarks.faults.workload import Workload
from phigate.models.policy.file import load_policy
from tests.kafka_fixtures import GateTopics

WORKER_FAULTS = ("kill_worker", "stop_worker", "pause_worker", "replace_worker", "delete_store", "fill_worker_disk")
BROKER_FAULTS = ("kill_leader", "stop_leader", "freeze_leader", "fill_leader_disk", "quota")
FAULTS = (*WORKER_FAULTS, *BROKER_FAULTS)


class Fault(NamedTuple):
    kind: str
    stall: float
    """The longest that an action waited for its decision, from the fault's start until all was whole again."""
    stall_after_move: float | None
    """How long after Kafka had moved a lost broker's leaders the last action from before was decided."""
    load: float
    """The machine's load average."""


class Run(NamedTuple):
    verdict: Verdict
    faults: list[Fault]
    fenced: int
    standby_takeovers: int


def run(cluster, connection, folder, *, rate, worlds, workers, faults, seed, without=None, report=lambda fault: None):
    """`cluster` is a `LocalCluster`, or None if the faults leave the brokers alone."""
    fleet = Workers(connection, folder, random.Random(seed), without)
    try:
        fleet.start(*(f"worker-{number}" for number in range(workers)))
        traffic = Traffic(connection, Workload(seed, worlds).records(), rate)
        done = asyncio.run(_drive(cluster, fleet, traffic, faults, report))
        fleet.stop(*fleet.running)
    finally:
        for worker in fleet.started:
            worker.kill()
    verdict = check(GateTopics(connection), load_policy(POLICY), PARTITIONS)
    return Run(verdict, done, len(fleet.logged("fenced by another worker")), fleet.standby_takeovers())


async def _drive(cluster, fleet, traffic, faults, report):
    def settle():
        asyncio.run_coroutine_threadsafe(traffic.settle(), loop).result()

    loop, done = asyncio.get_running_loop(), []
    brokers = cluster and Brokers(cluster, fleet.connection, fleet.random, settle)
    async with traffic:
        await traffic.burst_sent.wait()
        for kind in faults:
            await asyncio.to_thread(fleet.wait_for_standbys)
            await traffic.settle()
            traffic.take_timings()
            await asyncio.sleep(fleet.random.uniform(0.3, 0.9))
            # Just after a burst, so that the fault meets commits on their way.
            await traffic.burst_sent.wait()
            await asyncio.sleep(fleet.random.uniform(0, 0.04))
            started = time.monotonic()
            await asyncio.to_thread(getattr(fleet if kind in WORKER_FAULTS else brokers, kind))
            await traffic.settle()
            fleet.require_alive()
            moved_at = brokers.moved_at if brokers and (brokers.moved_at or 0) > started else None
            done.append(_measure(kind, traffic.take_timings(), moved_at))
            report(done[-1])
        await traffic.finish()
    return done


def _measure(kind, timings, moved_at):
    stall = max(decided - sent for sent, decided in timings)
    after_move = moved_at and max(0.0, *(decided - moved_at for sent, decided in timings if sent <= moved_at))
    return Fault(kind, stall, after_move, os.getloadavg()[0])
