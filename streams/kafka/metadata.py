"""The Metadata request in version 10, the first that gives each topic's id. aiokafka stops at version 5."""

import base64
from io import BytesIO
from typing import Any

from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4, MetadataResponse_v4
from aiokafka.protocol.types import (
    AbstractType,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Schema,
    TaggedFields,
)

_NO_ID = bytes(16)
_STRING = CompactString("utf-8")
_TAGS = ("tags", TaggedFields)


class _Uuid(AbstractType[bytes]):  # type: ignore[misc]
    @classmethod
    def encode(cls, value: bytes) -> bytes:
        return value

    @classmethod
    def decode(cls, data: BytesIO) -> bytes:
        return data.read(16)


class _Response10(Response):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    _PARTITIONS = CompactArray(
        ("error_code", Int16),
        ("partition", Int32),
        ("leader", Int32),
        ("leader_epoch", Int32),
        ("replicas", CompactArray(Int32)),
        ("isr", CompactArray(Int32)),
        ("offline_replicas", CompactArray(Int32)),
        _TAGS,
    )
    _TOPICS = CompactArray(
        ("error_code", Int16),
        ("topic", _STRING),
        ("topic_id", _Uuid),
        ("is_internal", Boolean),
        ("partitions", _PARTITIONS),
        ("authorized_operations", Int32),
        _TAGS,
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", CompactArray(("node_id", Int32), ("host", _STRING), ("port", Int32), ("rack", _STRING), _TAGS)),
        ("cluster_id", _STRING),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("authorized_operations", Int32),
        _TAGS,
    )


class _Request10(RequestStruct):  # type: ignore[misc]
    API_KEY = 3
    API_VERSION = 10
    FLEXIBLE_VERSION = True
    RESPONSE_TYPE = _Response10
    SCHEMA = Schema(
        ("topics", CompactArray(("topic_id", _Uuid), ("topic", _STRING), _TAGS)),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        _TAGS,
    )


class MetadataRequest(Request[MetadataRequest_v4 | _Request10]):  # type: ignore[misc]
    """For the named topics, or all. It never lets the broker create one, which would get the wrong settings."""

    API_KEY = 3

    def __init__(self, topics: list[str] | None) -> None:
        self._topics = topics

    def build(self, request_struct_class: Any) -> Any:
        if request_struct_class is not _Request10:
            return request_struct_class(self._topics, False)
        topics: list[Any] | None = None if self._topics is None else [(_NO_ID, topic, {}) for topic in self._topics]
        return _Request10(topics, False, False, False, {})


def split_ids(reply: Any) -> tuple[Any, dict[str, str]]:
    """The reply in a version that aiokafka reads, and the topics' ids as Kafka's tools print them."""
    if not isinstance(reply, _Response10):
        return reply, {}
    topics: list[tuple[Any, ...]] = []
    ids = {}
    for code, name, topic_id, internal, partitions, *_ in reply.topics:
        led = [(error, number, leader, replicas, isr) for error, number, leader, _, replicas, isr, *_ in partitions]
        topics.append((code, name, internal, led))
        if topic_id != _NO_ID:
            ids[name] = base64.urlsafe_b64encode(topic_id).decode().rstrip("=")
    brokers = [(node, host, port, rack) for node, host, port, rack, _ in reply.brokers]
    return MetadataResponse_v4(reply.throttle_time_ms, brokers, reply.cluster_id, reply.controller_id, topics), ids
