"""A partition's state on local disk, so that a restart reads only the changelog's tail.

A snapshot holds only what the changelog has acknowledged, so it is never ahead. One that is missing, damaged, old or
from another changelog is ignored.
"""

import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from phigate.models.errors import StateError
from phigate.streams.kafka.topics import TOMBSTONE_SECONDS
from phigate.streams.worker.commits import COMMIT_KEY, decode_versioned, encode_versioned, in_batches
from phigate.streams.worker.internals.batches import DamagedBatch, KeyValue, build_batch, read_batches

log = logging.getLogger(__name__)

# An older snapshot could miss a deletion whose tombstone compaction has dropped.
MAX_AGE_SECONDS = TOMBSTONE_SECONDS / 2
_TRAILER = b"#snapshot"


class Snapshot(NamedTuple):
    image: dict[bytes, bytes]
    end: int
    """The changelog's offset after the last record that the image includes."""


def save_snapshot(path: Path, entries: Iterable[KeyValue], end: int, as_of: float) -> None:
    """`as_of` is a time before which no one else had written past `end`."""
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        for abandoned in path.parent.glob(f"{path.stem}.*.tmp"):
            abandoned.unlink(missing_ok=True)
        with draft.open("wb") as file:
            file.writelines(map(build_batch, in_batches(entries, 1 << 20)))
            file.write(build_batch([(_TRAILER, encode_versioned({"end": end, "asOf": as_of}))]))
        draft.replace(path)
    except OSError as error:
        log.warning("cannot save a snapshot", extra={"path": str(path), "error": error.strerror})


def load_snapshot(path: Path) -> Snapshot | None:
    try:
        image = {key: value for key, value in read_batches(path.read_bytes()) if value is not None}
        trailer = decode_versioned(image.pop(_TRAILER))
    except FileNotFoundError:
        return None
    except (OSError, DamagedBatch, KeyError, StateError):
        log.warning("ignoring a damaged snapshot", extra={"path": str(path)})
        return None
    fresh = 0 <= time.time() - trailer["asOf"] < MAX_AGE_SECONDS
    return Snapshot(image, trailer["end"]) if fresh and COMMIT_KEY in image else None
