"""The core's records in RocksDB: one database for each log, with a column family for each table.

It needs no Kafka. A worker keeps one for each partition, and `phigate serve` one for everything.
"""

import re
import shutil
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from functools import cache
from heapq import merge
from pathlib import Path
from weakref import WeakSet

import rocksdict

from phigate.scoring.state.records import KINDS
from phigate.scoring.state.store import Change, DamagedStore, StoreError

TABLES = {
    "worlds": "each world's claims, edges, branches, policy and open undos, and the directory of worlds",
    "ids": "the ids that were seen, the decision on each action, and the undos that hold nothing",
    "sessions": "sessions, and agents' budgets",
    "rules": "what the rules across calls remember, and halts",
    "expiry": "the other tables' records in the order in which they expire",
    "checkpoints": "how far the log is applied, and the outbox",
}
BLOCK_CACHE_BYTES = 96 << 20
"""For all the databases of a process, their indexes and filters included."""
WRITE_BUFFER_BYTES = 16 << 20
"""For each database."""

# The kinds that are not named here are those of the rules. Which table holds a kind is part of the folder's format.
_TABLE_OF_KIND = {
    **dict.fromkeys((*(kind.encode() for kind in KINDS), b"worlds", b"default"), "worlds"),
    **dict.fromkeys((b"id", b"id/step", b"resting undo"), "ids"),
    **dict.fromkeys((b"session", b"agent"), "sessions"),
    b"expiry": "expiry",
}
_MARK = b"%016x"
_KIND = re.compile(rb'\["(?:[^"\\]++|\\.)*+","([^"]*+)"').match
# RocksDB's errors come as plain exceptions, so only their text tells a damaged folder from a full or read-only one.
_DAMAGE = re.compile("Corruption|No such file or directory|Invalid argument|Not implemented")

Scan = Generator[tuple[bytes, bytes], None, None]


def table_of(key: bytes) -> str:
    """The name of the table that holds a key."""
    found = _KIND(key)
    return "checkpoints" if found is None else _TABLE_OF_KIND.get(found[1], "rules")


class DiskStore:
    """With `sync`, a write is on the disk when it returns. Without, a crash of the machine may lose the last writes.

    Every method raises StoreError for a folder that cannot be used, and DamagedStore if its content is at fault. After
    one error all calls fail, so that nothing is decided on a store that missed a write or a read.
    """

    def __init__(self, path: Path, *, sync: bool = False) -> None:
        self.path = path
        self._failure: StoreError | None = None
        self._scans: WeakSet[Scan] = WeakSet()
        self._writing = rocksdict.WriteOptions()
        self._writing.sync = sync
        try:
            path.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise StoreError(f"cannot write to {path}: {error.strerror}") from None
        if not (path / "CURRENT").exists() and (any(path.glob("*.sst")) or any(path.glob("*.log"))):
            raise self._failed(Exception("Corruption: the file CURRENT is missing"))
        options = _options(sync=sync)
        try:
            self._database = rocksdict.Rdict(str(path), options, dict.fromkeys(TABLES, options))
            self.tables = {name: self._database.get_column_family(name) for name in TABLES}
            self._handles = {name: self._database.get_column_family_handle(name) for name in TABLES}
        except Exception as error:
            raise self._failed(error) from None
        try:
            self._writes = self._count_writes()
        except StoreError:
            self.close()
            raise

    def get(self, key: bytes) -> bytes | None:
        self.check()
        try:
            return self.tables[table_of(key)].get(key)
        except Exception as error:
            raise self._failed(error) from None

    def range(self, start: bytes, stop: bytes, *, reverse: bool = False) -> Iterator[tuple[bytes, bytes]]:
        first, last = _KIND(start), _KIND(stop)
        if first is not None and last is not None and first[0] == last[0]:
            return self._scan(table_of(start), start, stop, reverse)
        return merge(*(self._scan(name, start, stop, reverse) for name in TABLES), reverse=reverse)

    def write(self, changes: Iterable[Change]) -> None:
        """Applies all the changes or none, in order."""
        self.check()
        batch, handles = rocksdict.WriteBatch(raw_mode=True), self._handles
        put, delete = batch.put, batch.delete
        for key, value in changes:
            if value is None:
                delete(key, handles[table_of(key)])
            else:
                put(key, value, handles[table_of(key)])
        batch.delete(_MARK % self._writes) if self._writes else batch.put(_MARK % 0, b"")
        batch.put(_MARK % (self._writes + 1), b"")
        try:
            self._database.write(batch, self._writing)
        except Exception as error:
            raise self._failed(error) from None
        self._writes += 1

    def sync(self) -> None:
        """Returns once every write so far is on the disk."""
        self.check()
        try:
            self._database.flush_wal(True)
        except Exception as error:
            raise self._failed(error) from None

    def check(self) -> None:
        """Raises the error that the store has met, if any."""
        if self._failure is not None:
            raise self._failure

    def close(self) -> None:
        """Lets go of the folder. RocksDB keeps its lock for as long as any table or cursor is open."""
        self._failure = self._failure or StoreError(f"the store in {self.path} is closed")
        for scan in list(self._scans):
            scan.close()
        self._handles.clear()
        for table in (*self.tables.values(), self._database):
            with suppress(Exception):  # what it could not flush is in its write-ahead log
                table.close()
        self.tables.clear()

    def _count_writes(self) -> int:
        """RocksDB opens a manifest that was cut short, and lays its newest writes over a state that lacks earlier ones.

        So each write leaves a numbered mark, and takes away the one before it. Only mark 0 and the last remain.
        """
        marks = [int(key, 16) for key, _ in self._records(self._database, b"", b"\xff", False)]
        if len(marks) > 2 or (marks and marks[0] != 0):
            raise self._failed(Exception("Corruption: it holds later writes without the earlier ones"))
        return marks[-1] if marks else 0

    def _scan(self, table: str, start: bytes, stop: bytes, reverse: bool) -> Iterator[tuple[bytes, bytes]]:
        self.check()
        self._scans.add(scan := self._records(self.tables[table], start, stop, reverse))
        return scan

    def _records(self, table: rocksdict.Rdict, start: bytes, stop: bytes, reverse: bool) -> Scan:
        bounds = rocksdict.ReadOptions()
        bounds.set_iterate_upper_bound(stop)  # rocksdict ignores a lower bound
        cursor = table.iter(bounds)
        try:
            cursor.seek_to_last() if reverse else cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) >= start:
                yield key, cursor.value()
                cursor.prev() if reverse else cursor.next()
            cursor.status()  # a block that cannot be read ends the scan as the last record does
        except Exception as error:
            raise self._failed(error) from None
        finally:
            del cursor

    def _failed(self, error: Exception) -> StoreError:
        cause = " ".join(str(error).split())
        if "lock" in cause and "LOCK" in cause and "Permission denied" not in cause:
            self._failure = StoreError(f"{self.path} is in use by another process")
        elif _DAMAGE.search(cause):
            self._failure = DamagedStore(f"the state in {self.path} is damaged: {cause}")
        else:
            self._failure = StoreError(f"cannot write to {self.path}: {cause}")
        return self._failure


def erase(path: Path) -> None:
    """Deletes the folder of a store that is not open."""
    try:
        shutil.rmtree(path)
    except FileNotFoundError:
        pass
    except OSError as error:
        raise StoreError(f"cannot write to {path}: {error.strerror}") from None


@cache
def _block_cache() -> rocksdict.Cache:
    return rocksdict.Cache(BLOCK_CACHE_BYTES)


def _options(*, sync: bool) -> rocksdict.Options:
    blocks = rocksdict.BlockBasedOptions()
    blocks.set_block_cache(_block_cache())
    blocks.set_bloom_filter(10, False)  # every new id is a lookup that misses
    blocks.set_cache_index_and_filter_blocks(True)
    blocks.set_pin_l0_filter_and_index_blocks_in_cache(True)
    blocks.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    blocks.set_partition_filters(True)
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    options.set_block_based_table_factory(blocks)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_db_write_buffer_size(WRITE_BUFFER_BYTES)
    options.set_write_buffer_size(WRITE_BUFFER_BYTES)
    options.set_max_total_wal_size(4 * WRITE_BUFFER_BYTES)
    options.set_memtable_prefix_bloom_ratio(0.01)
    options.set_memtable_whole_key_filtering(True)
    options.set_max_open_files(256)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(4 << 20)
    # The tables reach their files together, so that even a lost write-ahead log leaves them at one moment.
    options.set_atomic_flush(True)
    modes = rocksdict.DBRecoveryMode
    options.set_wal_recovery_mode(modes.tolerate_corrupted_tail_records() if sync else modes.point_in_time())
    return options
