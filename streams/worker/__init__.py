"""The worker: events in, decisions out, and no wrong allow or lost decision in between (docs/guarantees.md).

service ┬ partition ┬ replica ─── the tables on disk           follows the changelog, as a standby does all the time
        │           ├ recovery ── changelog                    fences the last owner, and catches up
        │           └ task ────┬─ sequencer ─ driver           read, step, commit, publish
        │                      └─ outbox, crashes
        └ placement                                            which worker is active on a partition, and which stand by
"""

from phigate.streams.worker.service import NotOwner, Worker, WorkerSettings

__all__ = ["NotOwner", "Worker", "WorkerSettings"]
