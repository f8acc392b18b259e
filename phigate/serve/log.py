"""The log of the gate in one process: a SQLite file that does the work of Kafka's topics.

A commit is one synced transaction, with the events that were stepped, the messages that they gave, and the state that
they changed. The changes stay only until the store has them on disk, so they are the tail that a restart applies.
"""

import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from phigate.models.errors import StateError
from phigate.web.log import Logged, LogReplaced, LogTopic, Stretch

if TYPE_CHECKING:
    from phigate.scoring.state.store import Change

FORMAT = 2
_SCHEMA = """
CREATE TABLE records (offset INTEGER PRIMARY KEY, topic TEXT, at REAL, body BLOB, lasting INTEGER);
CREATE INDEX alerts ON records (offset) WHERE topic = 'alerts';
CREATE TABLE changes (end INTEGER, key BLOB, value BLOB);
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB) WITHOUT ROWID;
"""
_STRETCH_BYTES = 4 << 20
_RECORDS_AT_ONCE = 2000


class LogRecord(NamedTuple):
    """An event or a message. Retention leaves one that is `lasting`, such as a policy, which a replay needs."""

    topic: LogTopic
    at: float
    body: bytes
    lasting: bool = False


class Dropped(NamedTuple):
    """How far retention has come: the offset after the last record that it looked at, and that record's time."""

    end: int = 0
    at: float = 0.0


class LogFile:
    """For one thread at a time. Every method raises StateError if the file is damaged, read-only or cannot grow."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self._path = path
        with self._explaining():
            address = f"{path.absolute().as_uri()}?mode={'rwc' if writable else 'ro'}"
            self._db = sqlite3.connect(address, uri=True, check_same_thread=False)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise StateError(f"{path} has format {found}, and this release reads up to {FORMAT}: upgrade phigate")
            if writable:
                self._prepare(new=not found)
        self.identity: str = self.note("identity")
        """Tells this log from an earlier one in the same place."""

    def close(self) -> None:
        self._db.close()

    @property
    def end(self) -> int:
        """The offset that the next record gets."""
        return int(self.note("end") or 0)

    @property
    def dropped(self) -> Dropped:
        return Dropped(*self.note("dropped") or ())

    def note(self, name: str) -> Any:
        """JSON data that was stored under this name, or None."""
        with self._explaining():
            found = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return found and orjson.loads(found[0])

    def commit(
        self, records: Sequence[LogRecord] = (), changes: "Sequence[Change]" = (), notes: dict[str, Any] | None = None
    ) -> int:
        """Returns the new `end` once all of it is on disk. Changes come with at least one record."""
        start = self.end
        end = start + len(records)
        with self._explaining(), self._db:
            rows = [(offset, *record) for offset, record in enumerate(records, start)]
            self._db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
            self._db.executemany("INSERT INTO changes VALUES (?, ?, ?)", [(end, *change) for change in changes])
            self._put({"end": end, **(notes or {})})
        return end

    def changes_after(self, end: int) -> "list[Change] | None":
        """What brings a store that holds the log up to `end` up to date. None if some of that is gone."""
        if not (self.note("stored") or 0) <= end <= self.end:
            return None
        with self._explaining():
            return self._db.execute("SELECT key, value FROM changes WHERE end > ? ORDER BY rowid", [end]).fetchall()

    def drop_changes(self) -> None:
        """For when the store has them all on disk."""
        with self._explaining(), self._db:
            self._db.execute("DELETE FROM changes")
            self._put({"stored": self.end})

    def drop_before(self, cutoff: float) -> bool:
        """Drops some of the oldest records that are older than this. Returns whether more may be left."""
        start = self.dropped.end
        with self._explaining(), self._db:
            query = "SELECT at FROM records WHERE offset >= ? ORDER BY offset LIMIT ?"
            times = [at for (at,) in self._db.execute(query, [start, _RECORDS_AT_ONCE])]
            if count := next((place for place, at in enumerate(times) if at >= cutoff), len(times)):
                query = "DELETE FROM records WHERE offset >= ? AND offset < ? AND NOT lasting"
                self._db.execute(query, [start, start + count])
                self._put({"dropped": [start + count, times[count - 1]]})
        return count == _RECORDS_AT_ONCE

    def records(self, start: int = 0) -> Iterator[tuple[int, Logged]]:
        """Each record from this offset on, as the log stood when the first was read."""
        query = "SELECT offset, topic, at, body FROM records WHERE offset >= ? ORDER BY offset"
        with self._explaining(), closing(self._db.execute(query, [start])) as rows:
            for offset, *record in rows:
                yield offset, Logged(*record)

    def alerts(self, start: int, since: float = 0) -> list[tuple[bytes, float, int]]:
        """The body, time and offset of the next few alerts."""
        query = "SELECT body, at, offset FROM records WHERE topic = 'alerts' AND offset >= ? AND at >= ?"
        with self._explaining(), closing(self._db.execute(f"{query} ORDER BY offset", [start, since])) as rows:
            return rows.fetchmany(_RECORDS_AT_ONCE)

    def _prepare(self, new: bool) -> None:
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA journal_size_limit = 67108864;"
        )
        with self._db:
            if new:
                self._db.executescript(f"BEGIN; {_SCHEMA} PRAGMA user_version = {FORMAT};")
                self._put({"identity": uuid.uuid4().hex})

    def _put(self, notes: dict[str, Any]) -> None:
        rows = [(name, orjson.dumps(value)) for name, value in notes.items()]
        self._db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StateError(f"cannot use the gate's log {self._path}: {error}") from None


class LogFileReader:
    """The log for the desk's index. Its cursor is the log's identity and an offset."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: LogFile | None = None

    async def read(self, cursor: Any) -> Stretch:
        file = self._file = self._file or LogFile(self._path)
        identity, start = cursor or (file.identity, 0)
        if identity != file.identity or start > file.end:
            raise LogReplaced(f"{self._path} is not the log that was read before")
        records, size = [], 0
        lost_before = file.dropped.at if start < file.dropped.end else None
        for offset, record in file.records(start):
            records.append(record)
            start, size = offset + 1, size + len(record.body)
            if size > _STRETCH_BYTES:
                break
        else:
            start = max(start, file.dropped.end)
        return Stretch(records, [identity, start], size <= _STRETCH_BYTES, lost_before)
