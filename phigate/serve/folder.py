"""The folder of a gate in one process: its lock, its log, and the store that follows the log.

The log is synced at every commit, and the store only now and then. The store holds the log's offset beside its state,
so opening the folder applies the changes that the log has after that offset.
"""

import asyncio
import fcntl
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self, TypeVar

import orjson

from phigate.models.errors import InputError, StateError
from phigate.scoring.state.store import Change
from phigate.serve.log import FORMAT, LogFile, LogRecord
from phigate.streams.disk import DiskStore

T = TypeVar("T")

LOG_NAME = "log.sqlite"
_STORE_NAME = "state"
_POSITION = b"#log"
_SYNC_SECONDS = 5.0


def existing_log(folder: Path) -> Path:
    """The path of the log, for a command that must not begin a new gate."""
    if not (path := folder / LOG_NAME).is_file():
        raise InputError(f"{folder} is not a folder of `phigate serve`: give the same --data")
    return path


class GateFolder:
    """One process at a time opens it, with `with`. Raises StateError if it is in use, or cannot be trusted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._exits = ExitStack()
        self._synced_at = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as exits:
            self._lock(exits)
            self.log = LogFile(self.path / LOG_NAME, writable=True)
            exits.callback(self.log.close)
            self.store = DiskStore(self.path / _STORE_NAME)
            exits.callback(self.store.close)
            self._catch_up()
            self._thread = exits.enter_context(ThreadPoolExecutor(1, "phigate-log"))
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @property
    def moved_to(self) -> str | None:
        """The Kafka fleet that has taken the state over, in words."""
        fleet: str | None = self.log.note("movedTo")
        return fleet

    def note_move(self, fleet: str) -> None:
        self.log.commit(notes={"movedTo": fleet})

    def require_not_moved(self) -> None:
        if self.moved_to is not None:
            raise StateError(f"the state in {self.path} has moved to {self.moved_to}: use that, or give another --data")

    async def with_log(self, work: Callable[[LogFile], T]) -> T:
        """Runs in the log's one thread, so that the event loop never waits for the disk."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, self.log)

    async def commit(self, records: Sequence[LogRecord], changes: Sequence[Change]) -> None:
        """Returns once the log has both on disk, and the store has the changes. One commit runs at a time."""
        self._apply(changes, await self.with_log(lambda log: log.commit(records, changes)))
        if time.monotonic() - self._synced_at > _SYNC_SECONDS:
            self._synced_at = time.monotonic()
            await self.with_log(self._sync_store)

    def _lock(self, exits: ExitStack) -> None:
        """The system lifts the lock when the process ends, however it ends."""
        try:
            with suppress(FileExistsError):
                self.path.mkdir(mode=0o700, parents=True)
                # It is often inside a repository, and its log holds whatever tools were given.
                (self.path / ".gitignore").write_text("*\n")
            fcntl.flock(exits.enter_context((self.path / "lock").open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(
                f"{self.path} is in use by another `phigate serve`: stop it, or give another --data"
            ) from None
        except OSError as error:
            raise StateError(f"cannot write to {self.path}: {error.strerror}") from None

    def _catch_up(self) -> None:
        stored = self.store.get(_POSITION)
        _, identity, end = orjson.loads(stored) if stored else (FORMAT, self.log.identity, 0)
        if identity != self.log.identity or (changes := self.log.changes_after(end)) is None:
            raise StateError(
                f"in {self.path}, {_STORE_NAME} and {LOG_NAME} do not belong together, since one was deleted or "
                "replaced: restore both from one backup, or begin a new gate with another --data"
            )
        self._apply(changes, self.log.end)
        self._sync_store(self.log)

    def _apply(self, changes: Sequence[Change], end: int) -> None:
        self.store.write([*changes, (_POSITION, orjson.dumps([FORMAT, self.log.identity, end]))])

    def _sync_store(self, log: LogFile) -> None:
        self.store.sync()
        log.drop_changes()
