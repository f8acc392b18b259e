"""Decides recorded events with no Kafka: event logs, OpenAI chat runs and a policy's test cases."""

from phigate.replay.entries import Entry, read_events
from phigate.replay.openai import read_runs, run_events
from phigate.replay.player import BadLine, Flip, Player, compare, replay

__all__ = ["BadLine", "Entry", "Flip", "Player", "compare", "read_events", "read_runs", "replay", "run_events"]
