"""`phigate`, with one of its protections patched out, to show that the checker notices.

python -m benchmarks.faults.unprotected PROTECTION worker ...
"""

import sys
import time

from phigate.cli import main
from phigate.streams.worker.changelog import Changelog
from phigate.streams.worker.internals.batches import build_batch


def without_fencing():
    """A worker that has lost its partition goes on writing to the changelog."""

    async def append(self, entries, batch=None):
        self._replica.apply(entries, await self._write(build_batch(entries)) + len(entries), time.time())

    Changelog._append = append


def without_atomic_commits():
    """State is flushed on a timer, apart from the position and the decisions, as in a plain stream processor."""
    commit = Changelog.commit

    async def commit_state_late(self, entries):
        since, held = vars(self).setdefault("held", (time.monotonic(), []))
        held += [entry for entry in entries if entry[0].startswith(b"[")]
        flushed = vars(self).pop("held")[1] if time.monotonic() - since > 2 else []
        await commit(self, [*flushed, *(entry for entry in entries if entry[0].startswith(b"#"))])

    Changelog.commit = commit_state_late


PROTECTIONS = {"fencing": without_fencing, "atomic-commits": without_atomic_commits}

if __name__ == "__main__":
    PROTECTIONS[sys.argv.pop(1)]()
    main()
