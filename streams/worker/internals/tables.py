"""The worker's Faust tables, on RocksDB. Every override of Faust's tables and stores is here.

Faust gives each table a database and a changelog of its own, and writes the two apart. A commit must reach all tables
and the offset in one batch, and only after Kafka's ack. So a partition has one database with a column family for each
table, and one changelog. Faust's tables read those column families, and never write.
"""

import asyncio
import fcntl
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import faust
from faust.stores import base, rocksdb
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.types import TP
from mode.utils.collections import LRUCache

from phigate.scoring.state.store import StoreError
from phigate.streams.disk import TABLES, DiskStore, erase

Assign = Callable[[set[int], set[int]], None]
"""Takes the partitions on which a worker is active, and those on which it is a standby."""


class _Store(rocksdb.Store):
    """Faust's would open a database with a block cache of 2 GiB on the first read, and never close it."""

    def __init__(self, table: Any) -> None:
        base.SerializedStore.__init__(self, "rocksdb://", table.app, table, table_name=table.name, loop=table.loop)
        self.use_rocksdict = True
        self._dbs = {}
        self._key_index = LRUCache(limit=table.app.conf.table_key_index_size)

    def _open_for_partition(self, partition: int) -> NoReturn:
        raise KeyError(f"partition {partition} is not on this worker")

    async def on_rebalance(self, *_: Any, **__: Any) -> None:
        """Each partition opens and closes its own database."""

    stop = on_rebalance


class ReadOnlyTable(faust.Table):  # type: ignore[type-arg]
    def _new_store(self) -> _Store:
        return _Store(self)

    def on_key_set(self, *_: Any) -> NoReturn:
        """Faust would send a changelog record of its own, outside the fenced commit."""
        raise TypeError(f"only a commit changes the table {self.name}")

    def on_key_del(self, key: Any) -> NoReturn:
        self.on_key_set(key)


class _Recovery(Recovery):
    """Faust's stops every partition while any one recovers."""

    assign: Assign

    async def on_rebalance(self, assigned: set[TP], *_: Any, **__: Any) -> None:
        changelogs = self.tables.changelog_topics
        active = {place.partition for place in assigned if place.topic not in changelogs}
        self.assign(active, {place.partition for place in assigned} - active)
        self.completed.set()
        self.app.on_rebalance_end()


class Manager(TableManager):
    assign: Assign

    async def on_start(self) -> None:
        # As Faust's, less a second of sleep.
        self._recovery = recovery = _Recovery(self.app, self, beacon=self.beacon, loop=self.loop)
        recovery.assign = self.assign
        await self._update_channels()


class StateTables:
    """Declares the tables on an app with this module's table and manager, and keeps their files under `folder`.

    Workers may be given the same folder. Each takes the first numbered subfolder that no other is using.
    """

    def __init__(self, app: faust.App, changelog: str, folder: Path, assign: Assign) -> None:
        assert isinstance(app.tables, Manager)
        app.tables.assign = assign
        topic = app.topic(changelog, acks=False)
        self._stores: dict[str, Any] = {}
        for name, meaning in TABLES.items():
            table = app.Table(name, help=meaning, changelog_topic=topic)
            self._stores[name] = table.data
            self._stores[name].key_serializer = self._stores[name].value_serializer = "raw"
        try:
            self.folder, self._lock = _free_subfolder(folder)
        except OSError as error:
            raise StoreError(f"cannot write to {folder}: {error.strerror}; give --data a writable folder") from None

    async def open(self, partition: int) -> DiskStore:
        disk = await asyncio.to_thread(DiskStore, self.folder / str(partition))
        for name, store in self._stores.items():
            store._dbs[partition] = disk.tables[name]
        return disk

    def close(self, partition: int, disk: DiskStore) -> None:
        for store in self._stores.values():
            del store._dbs[partition]
            store._key_index.clear()
        disk.close()

    def erase(self, partition: int) -> None:
        """Deletes the files of a partition that is not open."""
        erase(self.folder / str(partition))

    def on_disk(self) -> set[int]:
        """The partitions that have files, open or not."""
        return {int(path.name) for path in self.folder.glob("*") if path.name.isdecimal()}

    def sizes(self) -> dict[str, int]:
        """The bytes of each table's files, over the open partitions."""
        return {
            name: sum(database.property_int_value("rocksdb.total-sst-files-size") for database in store._dbs.values())
            for name, store in self._stores.items()
        }

    def release(self) -> None:
        self._lock.close()


def _free_subfolder(folder: Path) -> tuple[Path, Any]:
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    for number in itertools.count():
        lock = (folder / f"{number}.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
        else:
            return folder / str(number), lock
    raise AssertionError
