"""Reads the snapshot files of format 1, so that the first start after an upgrade needs only the changelog's tail."""

import logging
from pathlib import Path
from typing import NamedTuple

from phigate.models.errors import StateError
from phigate.streams.worker.checkpoints import decode_versioned
from phigate.streams.worker.internals.batches import DamagedBatch, KeyValue, read_batches

log = logging.getLogger(__name__)

_TRAILER = b"#snapshot"


class Snapshot(NamedTuple):
    entries: list[KeyValue]
    end: int
    """The changelog's offset after the last record that it includes."""
    as_of: float


def read_snapshot(path: Path) -> Snapshot | None:
    try:
        *entries, (last, trailer) = read_batches(path.read_bytes())
        if last != _TRAILER or trailer is None:
            raise DamagedBatch
        fields = decode_versioned(trailer)
    except FileNotFoundError:
        return None
    except (OSError, DamagedBatch, ValueError, StateError):
        log.warning("ignoring a damaged snapshot", extra={"path": str(path)})
        return None
    return Snapshot(entries, fields["end"], fields["asOf"])
