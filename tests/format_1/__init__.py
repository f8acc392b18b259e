"""What a worker of the release of format 1 stored: its topics, and a snapshot from before the changelog's tail."""

import json
from pathlib import Path

SNAPSHOT = Path(__file__).with_name("0.snapshot")


def records(kind):
    """A topic's keys and values, in order."""
    rows = map(json.loads, Path(__file__).with_name(f"{kind}.jsonl").read_text().splitlines())
    return [tuple(None if part is None else part.encode("latin-1") for part in row) for row in rows]
