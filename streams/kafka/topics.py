"""The gate's topics: their names, and which partition a world lives on."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from aiokafka.partitioner import murmur2

DEFAULT_PARTITIONS = 6
MAX_BATCH_BYTES = 8_000_000
TOMBSTONE_SECONDS = 24 * 3600
OUTPUT_KINDS = ("decisions", "coherence", "alerts", "rejects")


class TopicShape(NamedTuple):
    partitions: int
    max_batch_bytes: int
    weakness: str | None = None
    """Why losing one broker could lose its records or stop writes to it."""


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
