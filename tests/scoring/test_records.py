import contextlib
import hashlib
import os
import random
import subprocess
import sys
from pathlib import Path

import orjson
import pytest

from phigate.models.errors import EventError, StateError
from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine
from phigate.scoring.state import worlds
from phigate.scoring.state.savepoint import savepoint
from phigate.scoring.state.store import DictStore, write
from tests.scoring.random_logs import RandomLog, random_policy, to_bytes


def busy_log(seed, count):
    """A random log, with the approvals and policy changes that the reference leaves out."""
    log, rng = RandomLog(seed), random.Random(seed)
    for event, now in log.events(count):
        yield parse_event(to_bytes(event)), now
        extra = None
        if rng.random() < 0.05:
            extra = {"type": "approve", "action": log.actions[-1], "by": "operator"}
        elif rng.random() < 0.02:
            policy = random_policy(rng.random()) | {"forkAfter": rng.choice([5, 100]), "retention": {"ids": 1800}}
            policy |= {"sources": {"web": rng.random()}, "budgetPer": rng.choice(["agent", "session"])}
            extra = {"type": "policy", "world": rng.choice("w*"), "policy": policy}
        if extra:
            yield parse_event(orjson.dumps({"world": "w", "id": event["id"] + "+"} | extra)), now


def new_engine(seed):
    return Engine(Policy.model_validate(random_policy(seed)))


def restore(engine, records):
    for key, value in records:
        engine.load(key, value)
    engine.restored()
    return engine


@pytest.mark.parametrize("seed", range(12))
def test_an_engine_rebuilt_from_its_records_goes_on_byte_for_byte(seed):
    rng, store = random.Random(seed), {}
    steady, restarted = new_engine(seed), new_engine(seed)
    for event, now in busy_log(seed, 400):
        assert restarted.step(event, now) == steady.step(event, now), event
        if rng.random() < 0.05:
            store.update(restarted.drain())
            restarted = restore(new_engine(seed), rng.sample(list(store.items()), len(store)))
            assert {key: value for key, value in store.items() if value} == dict(steady.dump())


@pytest.mark.parametrize("seed", range(8))
def test_a_standby_that_follows_the_store_takes_over_byte_for_byte(seed):
    rng, steady, store = random.Random(seed), new_engine(seed), DictStore()
    active, standby = (Engine(steady.policy, store=store) for _ in range(2))
    for event, now in busy_log(seed, 300):
        assert active.step(event, now) == steady.step(event, now), event
        if rng.random() < 0.3:
            write(store, changes := active.drain())
            active.settle(active.worlds.drains)
            standby.follow([key for key, _ in changes], now)
            standby.worlds.find("w")
            if rng.random() < 0.3:
                active, standby = standby, active


@pytest.mark.parametrize("seed", range(3))
def test_leaving_memory_changes_nothing_that_a_world_decides(seed, monkeypatch):
    steady, evicting, loads = new_engine(seed), new_engine(seed), 0
    monkeypatch.setattr(worlds, "IDLE_SECONDS", 0)
    for event, now in busy_log(seed, 200):
        loads += "w" not in evicting.worlds.resident
        assert evicting.step(event, now) == steady.step(event, now), event
        evicting.drain()
    assert loads > 190


@pytest.mark.parametrize("seed", range(6))
def test_what_is_tried_under_a_savepoint_leaves_no_trace(seed):
    rng, plain, trying = random.Random(seed), new_engine(seed), new_engine(seed)
    log = [(event, now) for event, now in busy_log(seed, 300) if event.type not in ("policy", "tick")]
    for number, (event, now) in enumerate(log):
        assert trying.step(event, now) == plain.step(event, now), event
        if "w" in trying.worlds and rng.random() < 0.3:
            with savepoint(world := trying.worlds["w"]):
                for other, _ in log[number + 1 : number + rng.randint(2, 12)]:
                    world.step += 1
                    with contextlib.suppress(EventError):
                        trying._apply(world, other, None, [])
    assert dict(trying.dump()) == dict(plain.dump())


@pytest.mark.parametrize("seed", range(6))
def test_ticks_never_change_a_decision(seed):
    plain, ticked = new_engine(seed), new_engine(seed)
    tick, last = parse_event(b'{"type":"tick","world":"w","id":"t"}'), 0
    for event, now in busy_log(seed, 400):
        ticked.step(tick, (last + now) / 2 if last else now)
        decisions = [[o for o in engine.step(event, now) if o.topic == "decisions"] for engine in (plain, ticked)]
        assert decisions[0] == decisions[1]
        last = now


def fingerprint():
    digest = hashlib.sha256()
    for seed in range(4):
        engine = new_engine(seed)
        for event, now in busy_log(seed, 400):
            digest.update(b"".join(output.body for output in engine.step(event, now)))
        digest.update(repr(sorted(engine.dump())).encode())
    return digest.hexdigest()


def test_another_process_with_other_hashes_gives_the_same_bytes():
    command = [sys.executable, "-c", "from tests.scoring.test_records import fingerprint; print(fingerprint())"]
    other = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "7"}, cwd=Path(__file__).parents[2])
    assert other.decode().strip() == fingerprint()


@pytest.mark.parametrize("seed", range(3))
def test_preparing_events_changes_no_output_and_no_record(seed):
    plain, prepared, log = new_engine(seed), new_engine(seed), list(busy_log(seed, 200))
    for number, (event, now) in enumerate(log):
        if number % 30 == 0:
            prepared.prepare([coming for coming, _ in log[number : number + 20]])
        assert prepared.step(event, now) == plain.step(event, now)
    assert list(prepared.dump()) == list(plain.dump())


def test_a_newer_format_is_refused():
    with pytest.raises(StateError, match="has format 3, and this release reads up to 2"):
        Engine().load(b'["w","world"]', b"[3,0,0,0,null]")
