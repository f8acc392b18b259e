"""Apache Kafka on loopback, for development, tests and the demo."""

from phigate.streams.broker.cluster import LocalCluster
from phigate.streams.broker.local import LocalBroker, free_port

__all__ = ["LocalBroker", "LocalCluster", "free_port"]
