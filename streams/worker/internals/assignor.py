"""Faust's assignor, with placement.py in place of its algorithm, which knows nothing of how warm a standby is."""

from collections.abc import Callable
from typing import Any

from faust.assignor.client_assignment import ClientAssignment, ClientMetadata
from faust.assignor.partition_assignor import PartitionAssignor

from phigate.streams.kafka import Topics
from phigate.streams.worker.placement import Holding, place


class Assignor(PartitionAssignor):
    """A member tells the leader what it holds in `external_topic_distribution`, which only Faust's router reads."""

    topics: Topics
    partitions: int
    holding: Callable[[], Holding]
    on_disk: Callable[[], set[int]]
    _told = Holding()

    @property
    def has_warmed_up(self) -> bool:
        """Whether another rebalance could give this worker a partition that was kept from it."""
        held = self.holding()
        return held.standby <= held.warm and bool(held.standby & held.heavy - self._told.warm)

    @property
    def _metadata(self) -> ClientMetadata:
        self._told, metadata = self.holding()._replace(on_disk=self.on_disk()), super()._metadata
        metadata.external_topic_distribution = {"": {name: sorted(it) for name, it in self._told._asdict().items()}}
        return metadata

    def _perform_assignment(self, cluster: Any, member_metadata: Any) -> Any:
        members = {member: self._get_client_metadata(metadata) for member, metadata in member_metadata.items()}
        self._update_member_urls(members)
        told = {member: metadata.external_topic_distribution.get("", {}) for member, metadata in members.items()}
        held = {member: Holding(**{name: set(it) for name, it in sets.items()}) for member, sets in told.items()}
        names = self.topics.events, self.topics.changelog
        assignments = {
            member: ClientAssignment(
                actives={name: sorted(new.active) for name in names},
                standbys={name: sorted(new.standby) for name in names},
            )
            for member, new in place(held, self.partitions, self.replicas).items()
        }
        return self._protocol_assignments(assignments, {}, {}, dict.fromkeys(names, 0))
