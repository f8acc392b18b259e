"""The garbage collector's settings for a process whose heap is mostly world state."""

import gc


def tame_collector() -> None:
    """World state holds no cycles, so a collection only pauses decisions to look at it. Call it once, after imports.

    A batch of events makes tens of thousands of objects, which all end with its commit. So it takes more than that to
    start a collection, and the whole heap is looked at once in 5 million.
    """
    gc.freeze()
    gc.set_threshold(50_000, 1, 50)
