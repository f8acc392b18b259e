"""When to look at each world next, so that finding the worlds that want a tick does not scan the others."""

from heapq import heapify, heappop, heappush


class Schedule:
    """A time for each name."""

    def __init__(self) -> None:
        self._times: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []
        """Also holds times that have since been replaced."""

    def __contains__(self, name: str) -> bool:
        return name in self._times

    def __getitem__(self, name: str) -> float:
        return self._times[name]

    def __setitem__(self, name: str, time: float) -> None:
        self._times[name] = time
        heappush(self._heap, (time, name))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = [(time, name) for name, time in self._times.items()]
            heapify(self._heap)

    def no_later_than(self, name: str, time: float) -> None:
        """Brings a name's time forward, if it is later."""
        if name not in self._times or time < self._times[name]:
            self[name] = time

    def cancel(self, name: str) -> None:
        """Takes a name out."""
        self._times.pop(name, None)

    def take(self, now: float, limit: int) -> dict[str, float]:
        """Takes out up to `limit` names whose time has come, with their times, earliest first."""
        taken: dict[str, float] = {}
        while self._heap and self._heap[0][0] <= now and len(taken) < limit:
            time, name = heappop(self._heap)
            if self._times.get(name) == time:
                taken[name] = self._times.pop(name)
        return taken
