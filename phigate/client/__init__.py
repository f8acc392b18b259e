"""The Python client: one interface over Kafka, HTTP or a gate in this process. docs/integration.md describes it."""

from phigate.client.attempt import Attempt
from phigate.client.blocking import Gate
from phigate.client.errors import AlreadyRan, Blocked, GateUnavailable, NoDecision, NotAllowed
from phigate.client.feed import Feed
from phigate.client.gate import AsyncGate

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
