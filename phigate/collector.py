"""The garbage collector's settings for a process whose heap is mostly world state."""

import gc


def tame_collector() -> None:
    """World state holds no cycles, so a collection only pauses decisions to look at it. Call it once, after imports.

    Young objects are looked at often, so that each pause is short, and the whole heap seldom.
    """
    gc.freeze()
    gc.set_threshold(500, 1, 5_000)
