"""`phigate alerts` on real Kafka."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import asynccontextmanager, suppress

import pytest
import standardwebhooks
from aiokafka import AIOKafkaProducer

from phigate.alerts import Relay, RelaySettings, Webhook
from phigate.streams.kafka import KafkaUnavailable, Topics, ensure_topics
from tests.kafka_fixtures import PATIENCE, wait_until
from tests.phigate.alerts.samples import Receiver, alert, change

SECRET = "whsec_" + "c2VjcmV0" * 4


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


async def publish(connection, *alerts, age=0):
    await ensure_topics(connection, 2)
    async with AIOKafkaProducer(**connection.client_options()) as producer:
        for one in alerts:
            value = one if isinstance(one, bytes) else one.model_dump_json().encode()
            written = int((time.time() - age) * 1000)
            await producer.send(Topics(connection.prefix).alerts, value, partition=0, timestamp_ms=written)


@asynccontextmanager
async def relaying(connection, receiver, **settings):
    task = asyncio.create_task(Relay(Webhook(receiver.url), RelaySettings(connection, **settings)).run())
    try:
        yield lambda last: asyncio.to_thread(receiver.ids_up_to, last)
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def ids(*alerts):
    return [one.id for one in alerts]


async def test_failures_are_retried_in_order_and_repeats_and_rubbish_are_dropped(connection, receiver):
    receiver.script = [(500, {}), (400, {})]
    old, first, second = alert(), alert(), alert()
    await publish(connection, old, age=7200)
    await publish(connection, first, b"not JSON", first, b"{}", second)
    async with relaying(connection, receiver) as delivered:
        assert await delivered(second) == ids(first, second)
    assert len({request.headers["webhook-id"] for request in receiver.requests[:3]}) == 1


async def test_a_restart_repeats_nothing_and_still_delivers_the_recovery_that_waited(connection, receiver):
    flaps = [change(*pair) for pair in [("healthy", "monitor"), ("monitor", "healthy")] * 10]
    before, after = alert(), alert()
    await publish(connection, *flaps, before)
    async with relaying(connection, receiver) as delivered:
        assert await delivered(before) == ids(flaps[0], before)
    await publish(connection, before, after)
    async with relaying(connection, receiver) as delivered:
        assert await delivered(after) == ids(flaps[0], before, after)
    async with relaying(connection, receiver, settle=0.5) as delivered:
        assert await delivered(flaps[-1]) == ids(flaps[0], before, after, flaps[-1])


async def test_a_second_relay_shares_the_work_and_takes_over(connection, receiver):
    first, second, third = alert(), alert(), alert()
    await publish(connection, first)
    async with relaying(connection, receiver) as delivered:
        await delivered(first)
        async with relaying(connection, receiver):
            await publish(connection, second)
            await delivered(second)
        await publish(connection, third)
        assert await delivered(third) == ids(first, second, third)


async def test_give_up_after_lets_the_next_alert_through(connection, receiver):
    receiver.script = [(400, {})]
    await publish(connection, alert(), second := alert())
    async with relaying(connection, receiver, give_up_after=0) as delivered:
        assert await delivered(second) == ids(second)


async def test_a_missing_topic_is_named(connection, receiver):
    with pytest.raises(KafkaUnavailable, match=r"no topic .*\.alerts"):
        await Relay(Webhook(receiver.url), RelaySettings(connection)).run()


def test_a_workers_alerts_reach_each_webhook_signed_though_one_is_down(connection, topics, start_worker, receiver):
    start_worker(policy="constraints: [{id: no-fire, severity: critical, kind: room, never: self.fire}]")
    claim = {"type": "claim", "world": "acme", "entity": "room:1", "source": "sensor"}
    topics.send(*({**claim, "id": f"c{n}", "attributes": {"fire": n == 0}} for n in range(2)))

    def run_until(condition):
        where = ["--broker", connection.broker, "--prefix", connection.prefix, "--settle", "0.2"]
        env = {**os.environ, "PHIGATE_WEBHOOK": f"{down.url} {receiver.url}", "PHIGATE_WEBHOOK_SECRET": SECRET}
        with subprocess.Popen([sys.executable, "-m", "phigate", "alerts", *where], env=env, stderr=-1) as process:
            try:
                wait_until(condition, "the deliveries")
            finally:
                process.terminate()
            log = process.communicate(timeout=PATIENCE)[1].decode()
        assert process.returncode == 0, log
        return log

    with Receiver() as down:
        down.status = 503
        log = run_until(lambda: len(receiver.accepted) == 3 and len(down.requests) > 1)
        down.status = 200
        run_until(lambda: len(down.accepted) == 3)
    told = [(one["kind"], one["band"]) for one in receiver.accepted]
    assert told == [("violation", "pause"), ("band", "pause"), ("band", "healthy")]
    assert down.accepted == receiver.accepted
    assert "HTTP 503" in log
    assert "s3cret" not in log
    for request in receiver.requests:
        standardwebhooks.Webhook(SECRET).verify(request.body, request.headers)


async def test_a_password_in_netrc_is_not_sent_to_a_receiver(connection, receiver, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password made-up\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    await publish(connection, one := alert())
    async with relaying(connection, receiver) as delivered:
        await delivered(one)
    assert "Authorization" not in receiver.requests[0].headers


async def test_it_goes_on_when_the_topic_is_deleted_and_created_again(connection, topics, receiver):
    before, after = [alert() for _ in range(3)], alert()
    await publish(connection, *before)
    async with relaying(connection, receiver) as delivered:
        await delivered(before[-1])
        await asyncio.to_thread(topics.administer, lambda admin: admin.delete_topics([topics.names.alerts]))
        await publish(connection, after)
        assert await delivered(after) == ids(*before, after)
