"""A mapping that forgets, so that a client which runs for months does not grow."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

ENTRIES = 10_000


class Recent(OrderedDict[K, V]):
    """Keeps the entries that were written last."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > ENTRIES:
            self.popitem(last=False)
