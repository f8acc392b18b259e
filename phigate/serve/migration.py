"""Moves the state of the gate in one process to a new Kafka fleet. Both keep the same records, so they are copied."""

from collections.abc import Iterator

import orjson

from phigate.models.events import EVERY_WORLD
from phigate.scoring.state.encoding import EVERYTHING
from phigate.scoring.state.store import Readable
from phigate.serve.folder import GateFolder
from phigate.streams.kafka import Connection, partition_of
from phigate.streams.worker.seeding import Seeding

# The world `*` keeps these kinds of record for other worlds, which the key names next.
_KEPT_FOR_OTHERS = ("worlds", "halt")


async def migrate(folder: GateFolder, connection: Connection, partitions: int | None, replication: int | None) -> None:
    """The folder is given up before workers may start, so that no two gates ever spend the same limits."""
    origin = f"{folder.log.identity}/{folder.log.end}"
    async with Seeding.open(connection, origin, partitions, replication) as seeding:
        if not (folder.moved_to and await seeding.has_begun()):
            folder.require_not_moved()
            await seeding.begin()
            for number in range(seeding.partitions):
                await seeding.write(number, _share_of(folder.store, number, seeding.partitions))
            folder.note_move(f"the gate {connection.prefix} at {connection.broker}")
        await seeding.finish()


def _share_of(store: Readable, number: int, partitions: int) -> Iterator[tuple[bytes, bytes]]:
    """A partition gets its own worlds, and a copy of what the fleet shares: the default policy, halts and limits."""
    for key, value in store.range(*EVERYTHING):
        world, kind, *rest = orjson.loads(key)
        if world == EVERY_WORLD and kind in _KEPT_FOR_OTHERS:
            world = rest[0]
        if world == EVERY_WORLD or partition_of(world, partitions) == number:
            yield key, value
