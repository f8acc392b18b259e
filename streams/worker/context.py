"""What a worker's partitions share."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from phigate.models.messages import Output
from phigate.models.text import TextScorer
from phigate.streams.kafka import Topics
from phigate.streams.kafka.topics import TopicShape
from phigate.streams.worker.internals.cluster import Cluster
from phigate.streams.worker.internals.faust_app import FaustApp
from phigate.streams.worker.shared_settings import SharedSettings

Listener = Callable[[Sequence[Output], float | None], None]
"""Takes a commit's outputs, and the seconds that its slowest decision took from the log to being published."""


@dataclass(frozen=True)
class Context:
    cluster: Cluster
    app: FaustApp
    topics: Topics
    shapes: Mapping[str, TopicShape]
    shared_settings: SharedSettings
    text: TextScorer
    operator_key: str | None
    data: Path
    counters: Counter[str]
    on_published: Listener
    taking_over: set[int] = field(default_factory=set)
    """The partitions that the group has just made active here, and that do not decide yet."""
    one_suspect: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while an event is stepped alone, so that its crash is not blamed on another partition's event too."""

    @property
    def partitions(self) -> int:
        return self.shapes[self.topics.events].partitions

    def snapshot(self, number: int) -> Path:
        return self.data / self.topics.prefix / f"{number}.snapshot"
