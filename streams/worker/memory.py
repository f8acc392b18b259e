"""The garbage collector's settings for a process whose heap is mostly world state."""

import gc


def tame_collector() -> None:
    """World state holds no cycles, so a collection only pauses decisions to look at it. Call it once, after imports."""
    gc.freeze()
    gc.set_threshold(10_000, 10, 100)
