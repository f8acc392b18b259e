"""Decides recorded events with no Kafka: event logs, agents' runs in the layouts that people have, and test cases."""

from phigate.replay.documents import read_documents
from phigate.replay.entries import Entry
from phigate.replay.layouts import read_log, run_events
from phigate.replay.player import BadLine, Flip, Player, compare, replay

__all__ = ["BadLine", "Entry", "Flip", "Player", "compare", "read_documents", "read_log", "replay", "run_events"]
