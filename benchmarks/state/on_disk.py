"""An engine on real tables, without Kafka."""

import tempfile
from pathlib import Path

from phigate.models.policy.model import Policy
from phigate.scoring.engine import Engine
from phigate.streams.disk import DiskStore


class EngineOnDisk(Engine):
    """Its folder goes with it."""

    def __init__(self, policy):
        self._folder = tempfile.TemporaryDirectory()
        self.store = DiskStore(Path(self._folder.name))
        super().__init__(Policy.model_validate(policy), store=self.store)

    def commit(self):
        self.store.write(self.drain())
        self.settle(self.worlds.drains)
