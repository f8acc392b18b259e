"""Creates the gate's topics, and checks that they have the settings that the guarantees rest on."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from phigate.models.errors import StateError
from phigate.streams.kafka.clients import Admin
from phigate.streams.kafka.connection import Connection, KafkaUnavailable
from phigate.streams.kafka.topics import (
    DEFAULT_PARTITIONS,
    MAX_BATCH_BYTES,
    OUTPUT_KINDS,
    TOMBSTONE_SECONDS,
    Topics,
    TopicShape,
)

SAFE_REPLICAS = 3
_PATIENCE_SECONDS = 60.0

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
KINDS = tuple(_REQUIRED)
_FIXED_PARTITIONS = {"settings": 1, "queries": 2}


class _Layout(NamedTuple):
    partitions: int
    replicas: int


async def ensure_topics(
    connection: Connection, partitions: int | None = None, replication: int | None = None
) -> dict[str, TopicShape]:
    """Creates the topics that are missing, checks the others, and returns each one's shape by name.

    `partitions` and `replication` matter only for new topics. Replication defaults to 3, or to the number of brokers
    in a smaller cluster. A broker that is down counts.
    """
    topics, deadline = Topics(connection.prefix), time.monotonic() + _PATIENCE_SECONDS
    with connection.explaining_errors():
        async with Admin(connection, request_timeout_ms=20_000) as admin:
            while True:
                try:
                    return await _ensure(admin, topics, partitions or DEFAULT_PARTITIONS, replication)
                except errors.KafkaError as error:
                    # Each broker hears of a new topic in its own time, whichever worker created it.
                    if not _passes(error) or time.monotonic() > deadline:
                        raise
                await asyncio.sleep(0.05)


async def create_again(connection: Connection, kind: str, partitions: int, replication: int | None) -> None:
    """Creates one topic that has been deleted, unless another worker just has."""
    with connection.explaining_errors():
        async with Admin(connection, request_timeout_ms=20_000) as admin:
            await _create(admin, Topics(connection.prefix), [kind], partitions, replication)


async def _ensure(admin: Admin, topics: Topics, partitions: int, replication: int | None) -> dict[str, TopicShape]:
    layouts = await _layouts(admin, topics)
    # `events` comes first and alone: if two workers race, the others all follow the winner's count.
    if topics.events not in layouts:
        await _create(admin, topics, ["events"], partitions, replication)
        raise errors.UnknownTopicOrPartitionError(topics.events)
    if missing := [kind for kind in _REQUIRED if topics.name(kind) not in layouts]:
        await _create(admin, topics, missing, layouts[topics.events].partitions, replication)
        raise errors.UnknownTopicOrPartitionError(topics.name(missing[0]))
    configs = await _configs(admin, list(layouts))
    for kind, needs in _REQUIRED.items():
        for setting, needed in needs.items():
            _check_config(topics.name(kind), setting, configs[topics.name(kind)].get(setting, needed), needed)
    return {name: _shape(layout, {**_USUAL, **configs[name]}) for name, layout in layouts.items()}


def _passes(error: errors.KafkaError) -> bool:
    return bool(error.retriable or isinstance(error, errors.UnknownTopicOrPartitionError))


async def _layouts(admin: Admin, topics: Topics) -> dict[str, _Layout]:
    # Asking for all topics, because asking for one by name can auto-create it with the wrong settings.
    ours = {topics.name(kind) for kind in _REQUIRED}
    return {
        topic["topic"]: _Layout(len(partitions), min(len(partition["replicas"]) for partition in partitions))
        for topic in await admin.describe_topics()
        if topic["topic"] in ours and (partitions := topic["partitions"])
    }


async def _create(admin: Admin, topics: Topics, kinds: list[str], partitions: int, replication: int | None) -> None:
    """Metadata omits a broker that is down, but the controller still places replicas on it. So it is asked first."""
    for replicas in [replication] if replication else range(SAFE_REPLICAS, 0, -1):
        wanted = [_new_topic(topics, kind, partitions, replicas) for kind in kinds]
        failures = [
            (name, errors.for_code(code)(name), message)
            for name, code, message in (await admin.create_topics(wanted)).topic_errors
            if code not in (0, errors.TopicAlreadyExistsError.errno)
        ]
        if not failures:
            return
        name, error, message = failures[0]
        if _passes(error):
            raise error
        if not isinstance(error, errors.InvalidReplicationFactorError):
            break
    raise KafkaUnavailable(f"cannot create the topic {name}: {message or type(error).__name__}")


def _new_topic(topics: Topics, kind: str, partitions: int, replicas: int) -> NewTopic:
    durable = {"min.insync.replicas": "2"} if replicas >= SAFE_REPLICAS else {}
    configs = {**_REQUIRED[kind], **_PREFERRED.get(kind, {}), **durable}
    return NewTopic(topics.name(kind), _FIXED_PARTITIONS.get(kind, partitions), replicas, topic_configs=configs)


async def _configs(admin: Admin, names: list[str]) -> dict[str, dict[str, str]]:
    configs = {}
    for reply in await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names]):
        for code, message, _, name, entries in reply.resources:
            if code:
                if _passes(error := errors.for_code(code)(name)):
                    raise error
                raise KafkaUnavailable(f"cannot read the settings of {name}: {message or type(error).__name__}")
            configs[name] = {setting: value for setting, value, *_ in entries}
    return configs


def _shape(layout: _Layout, config: Mapping[str, str]) -> TopicShape:
    return TopicShape(layout.partitions, int(config["max.message.bytes"]), _weakness(layout.replicas, config))


def _weakness(replicas: int, config: Mapping[str, str]) -> str | None:
    if replicas < SAFE_REPLICAS:
        return f"replication factor {replicas}"
    if config.get("min.insync.replicas") == "1":
        return "min.insync.replicas=1"
    if config.get("unclean.leader.election.enable") == "true":
        return "unclean.leader.election.enable=true"
    return None


def _check_config(topic: str, setting: str, found: str, needed: str) -> None:
    if found == needed or (needed.isdigit() and int(found) > int(needed)):
        return
    raise StateError(
        f"the topic {topic} has {setting}={found}, and phigate needs {needed}{' or more' if needed.isdigit() else ''}: "
        f"kafka-configs.sh --alter --topic {topic} --add-config {setting}={needed}"
    )
