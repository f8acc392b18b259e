"""A worker on a broker of its own, which fails it in one way after another."""

import pytest

from phigate.streams.broker import LocalBroker, free_port
from phigate.streams.kafka import Connection
from tests.kafka_fixtures import wait_until
from tests.streams.worker.events import deploy


@pytest.fixture
def brokers(tmp_path):
    """The same node at two addresses. At the first, its transaction coordinator needs more brokers than there are."""
    first = LocalBroker(tmp_path / "kafka", config={"transaction.state.log.replication.factor": "3"})
    moved = LocalBroker(first.data, free_port())
    yield first, moved
    first.kill()
    moved.kill()


def test_each_outage_is_named_and_the_worker_follows_its_broker_to_a_new_address(brokers, start_worker):
    first, moved = brokers
    first.start()
    worker = start_worker("--http=0", connection=Connection(f"{first.address},{moved.address}"), wait=False)

    def not_ready_for(cause):
        status, body = worker.request("/readyz")
        return status == 503 and cause in body

    needs = "it needs as many brokers as transaction.state.log.replication.factor"
    wait_until(lambda: not_ready_for(needs), "the coordinator to be blamed")
    worker.wait_for_log("waiting for Kafka")

    first.stop()
    moved.start()
    worker.wait_ready()
    assert '"allowed"' in worker.request("/v1/actions?timeout=60", deploy("moved"))[1]
    assert worker.metrics()["phigate_lag_events"] == 0

    moved.kill()
    wait_until(lambda: not_ready_for("for Kafka"), "the outage to show")
    metrics = worker.metrics()
    assert (metrics["phigate_ready"], metrics["phigate_kafka_stall_seconds"] > 4) == (0, True)
    assert "phigate_lag_events" not in metrics
    assert worker.request("/healthz")[0] == 200
    status, body = worker.request("/v1/actions?timeout=0.2", deploy("lost"))
    assert status in (503, 504)
    assert "s for Kafka" in body
