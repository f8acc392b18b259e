"""The Python client: one interface over Kafka, HTTP or a gate in this process. docs/integration.md describes it."""

from phigate.streams.client.attempt import Attempt
from phigate.streams.client.blocking import Gate
from phigate.streams.client.errors import AlreadyRan, Blocked, GateUnavailable, NoDecision, NotAllowed
from phigate.streams.client.feed import Feed
from phigate.streams.client.gate import AsyncGate

__all__ = [
    "AlreadyRan",
    "AsyncGate",
    "Attempt",
    "Blocked",
    "Feed",
    "Gate",
    "GateUnavailable",
    "NoDecision",
    "NotAllowed",
]
