"""Real Kafka with no worker, so that each test decides what the client hears and when."""

import asyncio
import json
import subprocess
import sys
import time

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewPartitions

from phigate.client import AlreadyRan, AsyncGate, Gate, GateUnavailable, NoDecision, kafka
from phigate.models.errors import EventError
from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine
from phigate.streams.kafka import Connection, partition_of
from tests.client_fixtures import an_hour_ago

PARTITIONS = 2


def allow(action, **changes):
    """The decision that a worker would give."""
    outputs = Engine(Policy()).step(parse_event(json.dumps({**action, **changes}).encode()), time.time())
    return next(output.body for output in outputs if output.topic == "decisions")


async def publish(topics, world, *bodies, partitions=PARTITIONS):
    async with AIOKafkaProducer(**topics.connection.client_options()) as producer:
        for body in bodies:
            await producer.send_and_wait(topics.names.decisions, body, world.encode(), partition_of(world, partitions))


@pytest.fixture
def no_worker(topics):
    topics.create(PARTITIONS)
    return topics


async def test_after_silence_the_same_event_is_sent_again(no_worker):
    async with AsyncGate.kafka(no_worker.connection, world="w", timeout=60) as gate:
        waiting = asyncio.create_task(gate.propose("deploy"))
        first, second, *_ = await asyncio.to_thread(no_worker.read, "events", 2)
        await publish(no_worker, "w", allow(first))
        assert await waiting
    assert first == second
    assert "deadline" in first


def test_at_its_deadline_it_fails_closed_and_reports_failure(no_worker):
    with Gate.kafka(no_worker.connection, timeout=60) as gate:
        hurried = gate.scoped()
        hurried.timeout = 0.5
        with pytest.raises(NoDecision, match="a worker running"), hurried.attempt("deploy", action_id="d"):
            pytest.fail("it ran")
    outcome = no_worker.read("events")[-1]
    assert (outcome["type"], outcome["action"], outcome["ok"]) == ("outcome", "d", False)


async def test_only_a_decision_with_its_world_id_and_digest_is_taken(no_worker):
    async with AsyncGate.kafka(no_worker.connection, world="w", timeout=60) as gate:
        waiting = asyncio.create_task(gate.propose("pay", {"amount": 900}, action_id="p"))
        action = (await asyncio.to_thread(no_worker.read, "events", 1))[0]
        others = [allow(action, args={"amount": 9}), allow(action, id="q"), allow(action, world="other")]
        own = json.dumps({**json.loads(allow(action)), "status": "blocked", "addedLater": 1}).encode()
        await publish(no_worker, "w", b"{", b"[]", None, *others, own)
        assert (await waiting).status == "blocked"


async def test_a_cancelled_wait_is_reported_as_failure(no_worker):
    async with AsyncGate.kafka(no_worker.connection, timeout=60) as gate:
        waiting = asyncio.create_task(gate.propose("deploy"))
        await asyncio.to_thread(no_worker.read, "events", 1)
        waiting.cancel()
    events = await asyncio.to_thread(no_worker.read, "events")
    assert (events[-1]["action"], events[-1]["ok"]) == (events[0]["id"], False)


async def test_a_retry_does_not_use_the_late_allow_that_its_first_try_gave_back(no_worker):
    async with AsyncGate.kafka(no_worker.connection, world="w", timeout=60) as gate:
        deploy = gate.guard(asyncio.sleep, name="deploy", action_id="d")
        first = asyncio.create_task(deploy(0))
        action = (await asyncio.to_thread(no_worker.read, "events", 1))[0]
        first.cancel()
        retry = asyncio.create_task(deploy(0))
        await publish(no_worker, "w", allow(action))
        with pytest.raises(AlreadyRan, match="failed before"):
            await retry


async def test_a_repeat_that_gives_up_does_not_undo_the_allow_that_is_in_use(no_worker):
    async with AsyncGate.kafka(no_worker.connection, world="w", timeout=60) as gate:
        first = asyncio.create_task(gate.propose("deploy", action_id="d"))
        await publish(no_worker, "w", allow((await asyncio.to_thread(no_worker.read, "events", 1))[0]))
        assert await first
        hurried = gate.scoped()
        hurried.timeout = 0.01
        with pytest.raises(NoDecision):
            await hurried.propose("deploy", action_id="d")
    assert {event["type"] for event in await asyncio.to_thread(no_worker.read, "events")} == {"action"}


async def test_when_decisions_gains_partitions_waits_and_subscriptions_follow_their_worlds(no_worker):
    def moving(old, new):
        return next(w for w in map(str, range(999)) if (partition_of(w, PARTITIONS), partition_of(w, 5)) == (old, new))

    to_a_new, to_an_old = moving(0, 4), moving(0, 1)
    async with AsyncGate.kafka(no_worker.connection, world=to_a_new, timeout=60) as gate, gate.decisions() as feed:
        waiting = [asyncio.create_task(gate.scoped(world=world).propose("deploy")) for world in (to_a_new, to_an_old)]
        await asyncio.to_thread(no_worker.records, "events", lambda records: len({r.key for r in records}) == 2)
        grown = {no_worker.names.decisions: NewPartitions(5)}
        await asyncio.to_thread(no_worker.administer, lambda admin: admin.create_partitions(grown))
        for action in await asyncio.to_thread(no_worker.read, "events"):
            await publish(no_worker, action["world"], allow(action), partitions=5)
        assert all(await asyncio.gather(*waiting))
        assert (await anext(feed)).world == to_a_new


async def test_a_default_policy_is_not_confirmed_by_one_partition_while_another_refuses_it(no_worker):
    async with AsyncGate.kafka(no_worker.connection, timeout=60) as gate:
        setting = asyncio.create_task(gate.set_policy(Policy(), all_worlds=True))
        event = parse_event(json.dumps((await asyncio.to_thread(no_worker.read, "events", 1))[0]).encode())
        async with AIOKafkaProducer(**no_worker.connection.client_options()) as producer:
            for engine in (Engine(), Engine(operator_key="only this worker has one")):
                topic, world, body = engine.step(event, time.time())[-1]
                await producer.send_and_wait(no_worker.names.name(topic), body, world.encode(), partition_of(world, 2))
        with pytest.raises(EventError, match="must be signed"):
            await setting


LAST_CALL = """
import sys
from phigate.client import Gate
from phigate.streams.kafka import Connection

hurried = Gate.kafka(Connection(*sys.argv[1:]), timeout=60).scoped()
hurried.timeout = 0.001
hurried.propose("deploy")
"""


def test_a_program_that_ends_without_closing_still_reports(no_worker):
    by_name = no_worker.connection.broker.replace("127.0.0.1", "localhost")
    ended = subprocess.run([sys.executable, "-c", LAST_CALL, by_name, no_worker.connection.prefix], capture_output=True)
    assert b"NoDecision" in ended.stderr.splitlines()[-1]
    assert no_worker.read("events")[-1]["ok"] is False


def test_missing_topics_are_named_and_not_created(connection):
    with Gate.kafka(connection, timeout=60) as gate, pytest.raises(GateUnavailable, match="phigate worker"):
        gate.decisions().__enter__()


def test_a_broker_that_is_down_fails_closed_and_says_where(unused_tcp_port):
    with Gate.kafka(Connection(f"127.0.0.1:{unused_tcp_port}"), timeout=0.5) as gate:
        with pytest.raises(NoDecision, match=f"cannot connect to Kafka at 127.0.0.1:{unused_tcp_port}"):
            gate.propose("deploy")
        with pytest.raises(GateUnavailable):
            gate.claim("order:1", {"status": "open"})


def test_a_new_client_finds_its_worlds_coherence(shared_worker):
    with Gate.kafka(shared_worker.broker, world="known-before", timeout=60) as first, first.coherence() as updates:
        first.claim("order:1", {"status": "open"}, observed_at=an_hour_ago())
        next(updates)
    with Gate.kafka(shared_worker.broker, world="known-before", timeout=60) as second:
        assert "Stale claims: 1" in second.prompt_context()


def test_past_its_single_readers_a_client_follows_the_remaining_partitions_together(shared_worker, monkeypatch):
    monkeypatch.setattr(kafka, "SINGLE_READERS", 0)
    with Gate.kafka(shared_worker.broker, timeout=60) as gate:
        assert all(gate.scoped(world=f"many-{number}").propose("note") for number in range(8))
