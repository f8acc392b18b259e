"""The worker: events in, decisions out, and no wrong allow or lost decision in between (docs/guarantees.md).

service ─ partition ─ recovery ─ changelog, snapshots       owning a partition, and getting its state back
                    └ tenure ─── sequencer ─ engine         read, step, commit, publish
                               └ outbox
"""

from phigate.streams.worker.service import NotOwner, Worker, WorkerSettings

__all__ = ["NotOwner", "Worker", "WorkerSettings"]
