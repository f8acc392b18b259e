"""The gate's topics: their names, which partition a world lives on, and how they are created and checked."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import TopicAlreadyExistsError, for_code
from aiokafka.partitioner import murmur2

from phigate.models.errors import StateError
from phigate.streams.kafka.connection import Connection, KafkaUnavailable

DEFAULT_PARTITIONS = 6
MAX_BATCH_BYTES = 8_000_000
TOMBSTONE_SECONDS = 24 * 3600
OUTPUT_KINDS = ("decisions", "coherence", "alerts", "rejects")

_ROOMY = {"max.message.bytes": str(MAX_BATCH_BYTES)}
_USUAL = {"max.message.bytes": "1000000"}
_COMPACTED = {**_ROOMY, "cleanup.policy": "compact", "delete.retention.ms": str(TOMBSTONE_SECONDS * 1000)}
# What the guarantees rest on, so a topic that someone else created is checked against it.
_REQUIRED = {
    "events": {**_USUAL, "message.timestamp.type": "LogAppendTime", "cleanup.policy": "delete"},
    **dict.fromkeys(OUTPUT_KINDS, _USUAL),
    "changelog": _COMPACTED,
    "settings": {**_USUAL, "cleanup.policy": "compact"},
    "queries": _USUAL,
}
_PREFERRED = {
    "events": {"max.message.bytes": "1048588"},
    **dict.fromkeys(OUTPUT_KINDS, _ROOMY),
    "queries": {**_ROOMY, "retention.ms": "600000", "segment.ms": "600000"},
    # Compaction skips the newest segment, so short segments keep recovery short.
    "changelog": {"segment.bytes": str(64 << 20), "segment.ms": str(3600 * 1000)},
}
_FIXED_PARTITIONS = {"settings": 1, "queries": 2}


class TopicShape(NamedTuple):
    partitions: int
    max_batch_bytes: int


@dataclass(frozen=True)
class Topics:
    """The topic names of the gate with this prefix."""

    prefix: str = "phigate"

    def name(self, kind: str) -> str:
        return f"{self.prefix}.{kind}"

    @property
    def events(self) -> str:
        return self.name("events")

    @property
    def decisions(self) -> str:
        return self.name("decisions")

    @property
    def coherence(self) -> str:
        return self.name("coherence")

    @property
    def alerts(self) -> str:
        return self.name("alerts")

    @property
    def rejects(self) -> str:
        return self.name("rejects")

    @property
    def changelog(self) -> str:
        return self.name("changelog")

    @property
    def settings(self) -> str:
        return self.name("settings")

    @property
    def queries(self) -> str:
        return self.name("queries")

    @property
    def group(self) -> str:
        """The workers' consumer group. Its lag on `events` is the gate's backlog."""
        return self.name("workers")


@lru_cache(maxsize=65536)
def partition_of(world: str, partitions: int) -> int:
    """The partition that holds a world: murmur2 of its id, as Java clients compute it."""
    return int(murmur2(world.encode()) & 0x7FFFFFFF) % partitions


async def ensure_topics(
    connection: Connection, partitions: int | None = None, replication: int | None = None
) -> dict[str, TopicShape]:
    """Creates the topics that are missing, checks the others, and returns each one's shape by name.

    `partitions` and `replication` matter only for new topics. Replication defaults to 3, or the number of brokers.
    """
    topics = Topics(connection.prefix)
    async with _admin(connection) as admin:
        counts = await _partition_counts(admin, topics)
        replication = replication or min(3, len((await admin.describe_cluster())["brokers"]))
        # `events` comes first and alone: if two workers race, the others all follow the winner's count.
        if topics.events not in counts:
            counts = await _create(admin, topics, ["events"], partitions or DEFAULT_PARTITIONS, replication)
        if missing := [kind for kind in _REQUIRED if topics.name(kind) not in counts]:
            counts = await _create(admin, topics, missing, counts[topics.events], replication)
        configs = await _configs(admin, list(counts))
    for kind, needs in _REQUIRED.items():
        for setting, needed in needs.items():
            _check_config(topics.name(kind), setting, configs[topics.name(kind)].get(setting, needed), needed)
    return {
        name: TopicShape(count, int(configs[name].get("max.message.bytes", _USUAL["max.message.bytes"])))
        for name, count in counts.items()
    }


@asynccontextmanager
async def _admin(connection: Connection) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**connection.client_options(), request_timeout_ms=20_000)
    try:
        with connection.explaining_errors():
            await admin.start()
            yield admin
    finally:
        await admin.close()


async def _partition_counts(admin: AIOKafkaAdminClient, topics: Topics) -> dict[str, int]:
    # Asking for all topics, because asking for one by name can auto-create it with the wrong settings.
    ours = {topics.name(kind) for kind in _REQUIRED}
    return {t["topic"]: len(t["partitions"]) for t in await admin.describe_topics() if t["topic"] in ours}


async def _create(
    admin: AIOKafkaAdminClient, topics: Topics, kinds: list[str], partitions: int, replication: int
) -> dict[str, int]:
    durable = {"min.insync.replicas": "2"} if replication > 2 else {}
    wanted = [
        NewTopic(
            topics.name(kind),
            _FIXED_PARTITIONS.get(kind, partitions),
            replication,
            topic_configs={**_REQUIRED[kind], **_PREFERRED.get(kind, {}), **durable},
        )
        for kind in kinds
    ]
    for name, code, message in (await admin.create_topics(wanted)).topic_errors:
        if code not in (0, TopicAlreadyExistsError.errno):
            raise KafkaUnavailable(f"cannot create the topic {name}: {message or for_code(code).__name__}")
    for _ in range(600):
        counts = await _partition_counts(admin, topics)
        if all(counts.get(topic.name) for topic in wanted):
            return counts
        await asyncio.sleep(0.05)
    raise KafkaUnavailable(f"the topics of {topics.prefix!r} were created, but the brokers do not list them")


async def _configs(admin: AIOKafkaAdminClient, names: list[str]) -> dict[str, dict[str, str]]:
    configs = {}
    for reply in await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names]):
        for code, message, _, name, entries in reply.resources:
            if code:
                raise KafkaUnavailable(f"cannot read the settings of {name}: {message or for_code(code).__name__}")
            configs[name] = {setting: value for setting, value, *_ in entries}
    return configs


def _check_config(topic: str, setting: str, found: str, needed: str) -> None:
    if found == needed or (needed.isdigit() and int(found) > int(needed)):
        return
    raise StateError(
        f"the topic {topic} has {setting}={found}, and phigate needs {needed}{' or more' if needed.isdigit() else ''}: "
        f"kafka-configs.sh --alter --topic {topic} --add-config {setting}={needed}"
    )
