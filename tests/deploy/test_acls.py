"""deploy/kafka/acls.sh, on a real broker with its authorizer on."""

import argparse
import asyncio
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import GroupAuthorizationFailedError, TopicAuthorizationFailedError
from confluent_kafka import TopicCollection
from confluent_kafka import admin as kafka

from phigate.alerts import Relay, RelaySettings, Webhook
from phigate.client import AsyncGate
from phigate.streams.broker import LocalBroker
from phigate.streams.broker.local import free_port
from phigate.streams.kafka import Connection, KafkaUnavailable, Topics, ensure_topics
from tests.kafka_fixtures import PATIENCE, WorkerProcess, wait_until
from tests.phigate.alerts.samples import Receiver

SCRIPT = Path(__file__).parents[2] / "deploy" / "kafka" / "acls.sh"
TOPICS = Topics("gate")
OUTPUTS = {"decisions", "coherence", "alerts", "rejects"}
KINDS = {"events", "changelog", "settings", "queries", *OUTPUTS}
READS_AND_WRITES = {
    "agent": ({"decisions", "coherence"}, {"events"}),
    "monitor": (set(), {"events"}),
    "viewer": (OUTPUTS, set()),
    "operator": ({"events", "queries", *OUTPUTS}, {"events", "queries"}),
    "alerts": ({"alerts"}, set()),
    "scaler": (set(), set()),
}
ROLES = ["worker", *READS_AND_WRITES]
RESOURCES = {"topic": "TOPIC", "group": "GROUP", "transactional_id": "TRANSACTIONAL_ID"}


def bindings(role):
    """The ACLs that the script asks Kafka's tool for. We send them ourselves, as each run of it takes seconds."""
    env = {**os.environ, "KAFKA_ACLS": "echo", "PHIGATE_PREFIX": TOPICS.prefix}
    parser = argparse.ArgumentParser()
    parser.add_argument("--add", action="store_true", required=True)
    parser.add_argument("--allow-principal")
    parser.add_argument("--resource-pattern-type", default="literal")
    for option in ("operation", *RESOURCES):
        parser.add_argument(f"--{option.replace('_', '-')}", action="append", default=[])
    for line in subprocess.check_output([SCRIPT, role, f"User:{role}"], env=env, text=True).splitlines():
        call = parser.parse_args(line.split())
        for operation in (name.upper().replace("CONFIGS", "_CONFIGS") for name in call.operation):
            for option, kind in RESOURCES.items():
                for name in getattr(call, option):
                    pattern = call.resource_pattern_type
                    yield kafka.AclBinding(kind, name, pattern, call.allow_principal, "*", operation, "ALLOW")


def grant(broker, wanted):
    admin = kafka.AdminClient({"bootstrap.servers": broker.address})
    for created in admin.create_acls(list(wanted)).values():
        created.result(PATIENCE)
    every = kafka.AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")
    wait_until(lambda: len(admin.describe_acls(every).result(PATIENCE)) == len(wanted), "the ACLs")


async def workers_offsets(connection):
    admin = AIOKafkaAdminClient(**connection.client_options())
    try:
        await admin.start()
        return await admin.list_consumer_group_offsets(TOPICS.group)
    finally:
        await admin.close()


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    """login(role) -> Connection, to a gate whose worker has only the worker's ACLs."""
    folder, port = tmp_path_factory.mktemp("acls"), free_port()
    users = " ".join(f'user_{role}="secret"' for role in ROLES)
    config = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
        ),
    }

    def login(role):
        return Connection(f"127.0.0.1:{port}", TOPICS.prefix, role, "secret")

    with LocalBroker(folder, config=config, listeners={"SASL_PLAINTEXT": port}) as broker:
        grant(broker, {binding for role in ROLES for binding in bindings(role)})
        (policy := folder / "policy.yaml").write_text(
            "constraints: [{id: f, severity: critical, kind: a, never: self.f}]"
        )
        env = {"PHIGATE_SASL_USERNAME": "worker", "PHIGATE_SASL_PASSWORD": "secret"}
        worker = WorkerProcess(login("worker"), folder, "--partitions=1", "--http=0", "--policy", policy, env=env)
        try:
            worker.wait_ready()
            yield login
        finally:
            worker.kill()
            print(worker.log)


async def test_each_role_can_do_its_job(login, monkeypatch):
    async with AsyncGate.kafka(login("monitor"), world="acme", agent="sensor") as monitor:
        await monitor.claim("a:1", {"f": True})
    async with AsyncGate.kafka(login("agent"), world="acme", agent="bot", timeout=PATIENCE) as agent:
        assert (await agent.propose("look")).band == "pause"

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as receiver:
        relay = asyncio.create_task(Relay(Webhook(receiver.url), RelaySettings(login("alerts"))).run())
        await asyncio.to_thread(wait_until, lambda: len(receiver.accepted) == 2 or relay.done(), "two alerts")
        assert relay.cancel()
        await asyncio.wait([relay])

    events = TopicPartition(TOPICS.events, 0)
    async with AIOKafkaConsumer(**login("scaler").client_options()) as scaler:
        assert (await scaler.end_offsets([events]))[events] >= 2
    await asyncio.to_thread(wait_until, lambda: events in asyncio.run(workers_offsets(login("scaler"))), "the lag")


@pytest.mark.parametrize("role", READS_AND_WRITES)
def test_a_role_reads_and_writes_only_its_own_topics(login, role):
    where = {"bootstrap.servers": login(role).broker, "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    admin = kafka.AdminClient({**where, "sasl.username": role, "sasl.password": "secret"})
    described = admin.describe_topics(TopicCollection([*map(TOPICS.name, KINDS)]), include_authorized_operations=True)
    may = {
        name.removeprefix("gate."): {operation.name for operation in topic.result().authorized_operations}
        for name, topic in described.items()
        if topic.exception(PATIENCE) is None
    }
    reads, writes = ({kind for kind in may if operation in may[kind]} for operation in ("READ", "WRITE"))
    assert (reads, writes) == READS_AND_WRITES[role]
    assert set().union(*may.values()) <= {"READ", "WRITE", "DESCRIBE"}


async def test_an_agent_cannot_publish_a_decision_or_reach_the_workers_group(login):
    options = login("agent").client_options()
    async with AIOKafkaProducer(**options) as producer:
        with pytest.raises(TopicAuthorizationFailedError):
            await producer.send_and_wait(TOPICS.decisions, b"{}")
    with pytest.raises(GroupAuthorizationFailedError):
        await workers_offsets(login("agent"))


async def test_a_worker_has_no_rights_on_a_gate_whose_prefix_starts_with_its_own(login):
    with pytest.raises(KafkaUnavailable, match=r"cannot create the topic gate\.staging\.events"):
        await ensure_topics(replace(login("worker"), prefix="gate.staging"))


async def test_a_relay_without_its_group_stops_and_says_why(login):
    with Receiver() as receiver, pytest.raises(KafkaUnavailable, match="GroupAuthorizationFailed"):
        await asyncio.wait_for(Relay(Webhook(receiver.url), RelaySettings(login("viewer"))).run(), PATIENCE)
