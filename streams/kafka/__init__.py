"""What every part that talks to Kafka shares: the connection, the topics and a way to send events."""

from phigate.streams.kafka.connection import Connection, KafkaUnavailable
from phigate.streams.kafka.provisioning import ensure_topics
from phigate.streams.kafka.sender import EventSender
from phigate.streams.kafka.topics import Topics, partition_of

__all__ = ["Connection", "EventSender", "KafkaUnavailable", "Topics", "ensure_topics", "partition_of"]
