"""What an event costs in a world of 1,000,000 claims beside one of 1,000, and the memory that a claim takes.

The cost is CPU time to parse, step and store the changed records, with the worker's garbage collector settings. The
large world's hub has 10,000 edges and the small one's 20. One event in fifty changes the hub.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import orjson
import psutil

from benchmarks.speed.workload import ATTRIBUTES, KINDS, POLICY, START, Workload, encoded
from benchmarks.state.on_disk import EngineOnDisk
from phigate.collector import tame_collector
from phigate.models.wire import parse_event

WORLDS = {"1,000 claims": (1_000, 20), "1,000,000 claims": (1_000_000, 10_000)}
_BATCH = 200
_state = {}


def measure(rounds=7, events=20_000):
    """Microseconds per event in each round by world, bytes per claim by an entity's claims, and bytes per event."""
    pools = {name: _process() for name in WORLDS}
    for name, pool in pools.items():
        pool.submit(_build, *WORLDS[name]).result()
    costs = {name: [] for name in WORLDS}
    for _ in range(rounds):
        for name, pool in pools.items():
            costs[name].append(pool.submit(_cost, events).result())
    for pool in pools.values():
        pool.shutdown()
    memory = {}
    for attributes in (1, ATTRIBUTES):
        with _process() as pool:
            memory[attributes] = pool.submit(_bytes_per_claim, attributes).result()
    with _process() as pool:
        return costs, memory, pool.submit(_bytes_per_event).result()


def _process():
    """Each world has a heap of its own."""
    return ProcessPoolExecutor(1, get_context("spawn"), tame_collector)


def _run(engine, raws, clock):
    for number, raw in enumerate(raws, 1):
        engine.step(parse_event(raw), START + clock + number / 5000, None, raw)
        if number % _BATCH == 0:
            engine.commit()


def _build(claims, hub_edges):
    workload = Workload(1, claims // ATTRIBUTES // len(KINDS), hub_edges)
    _state.update(workload=workload, engine=EngineOnDisk(POLICY))
    _run(_state["engine"], map(orjson.dumps, workload.setup()), 0)


def _cost(events):
    clock = _state["workload"].count / 5000
    raws = [raw for _, _, raw in encoded(_state["workload"].events(events))]
    started = time.process_time()
    _run(_state["engine"], raws, clock)
    return (time.process_time() - started) / events * 1e6


def _bytes_per_claim(attributes, claims=300_000):
    """Resident memory, with the ledgers of the 20 constraints and the tables' buffers."""
    workload, engine = Workload(1, claims // attributes // len(KINDS), 0), EngineOnDisk(POLICY)
    events = (e | {"attributes": {"cost": 0}} if attributes == 1 else e for e in workload.setup())
    before = psutil.Process().memory_info().rss
    _run(engine, map(orjson.dumps, events), 0)
    return (psutil.Process().memory_info().rss - before) / engine.worlds["world-0"].attribute_count


def _bytes_per_event(events=200_000):
    """What the mix leaves in memory, which is mostly the tables' buffers as they fill."""
    workload, engine = Workload(), EngineOnDisk(POLICY)
    _run(engine, map(orjson.dumps, workload.setup()), 0)
    before = psutil.Process().memory_info().rss
    _run(engine, map(orjson.dumps, workload.events(events)), 10)
    return (psutil.Process().memory_info().rss - before) / events
