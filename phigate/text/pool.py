"""Scores text in batches, in other processes, so that no decision waits for the GIL or for another kind of text.

There are three queues: calls that are only compared with their goal, short reasoning, and long reasoning. Calls have
processes of their own. Short and long reasoning are two threads of the other processes, and so share their models.

A queue never waits for a batch to fill. It sends what it has as soon as a process has room, so a batch is whatever came
while the last one ran. Texts that an action waits for go before those that are only expected.
"""

import asyncio
import heapq
import itertools
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

from cachetools import TTLCache

from phigate.models.text import TextRequest, TextScores
from phigate.text.process import TextProcess

# About 30 ms of work. An action that arrives behind a backlog waits for two batches at most.
BATCH_CHARACTERS = 1_500
LONG_CHARACTERS = 2_000
# The scores of a text that was expected, and is never asked for, are dropped after this long.
_KEPT_SECONDS = 600
_KEPT_CHARACTERS = 64 << 20
_SECONDS_A_CHARACTER = 1e-4
_REASONING_NICENESS = 10


@dataclass(eq=False)
class _Job:
    request: TextRequest
    expected: int = 0
    """How many actions have still to ask for it."""
    is_awaited: bool = False
    is_sent: bool = False
    scores: TextScores | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)


class TextPool:
    """A process starts when it is first needed, so a fleet that sends no text never loads a model.

    There are up to `size` processes for calls, and as many for reasoning and alternatives.
    """

    def __init__(self, size: int = 1) -> None:
        for_calls = [TextProcess(0) for _ in range(size)]
        for_reasoning = [TextProcess(_REASONING_NICENESS) for _ in range(size)]
        self._processes = for_calls + for_reasoning
        # A second batch of calls waits in the process, which would otherwise idle while this one's loop is busy.
        self._calls = _TextQueue("calls", for_calls, depth=2)
        self._short = _TextQueue("short", for_reasoning, depth=1)
        self._long = _TextQueue("long", for_reasoning, depth=1)
        self._jobs: TTLCache[TextRequest, _Job] = TTLCache(_KEPT_CHARACTERS, _KEPT_SECONDS, getsizeof=_size)

    def expect(self, request: TextRequest) -> None:
        """Starts on a text that will probably be asked for, unless too many such texts are kept already."""
        if (job := self._jobs.get(request)) is None:
            if self._jobs.currsize + _size(job := _Job(request)) > self._jobs.maxsize:
                return
            self._jobs[request] = job
            self._queue_for(request).add(job)
        job.expected += 1

    async def score(self, request: TextRequest) -> TextScores:
        """Never raises: scores with an `error` block the action."""
        if (job := self._jobs.get(request)) is not None:
            job.expected -= 1
            if not job.expected:
                self._jobs.pop(request, None)
        # A failure from before the action's turn may be over by now.
        if job is None or (job.scores is not None and job.scores.error is not None):
            job = _Job(request)
        if not job.is_sent and not job.is_awaited:
            job.is_awaited = True
            self._queue_for(request).add(job)
        await job.done.wait()
        assert job.scores is not None
        return job.scores

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for queue in (self._calls, self._short, self._long):
            queue.close()
        for process in self._processes:
            await process.close()

    def _queue_for(self, request: TextRequest) -> "_TextQueue":
        length = _reasoning_length(request)
        return self._calls if not length else self._short if length < LONG_CHARACTERS else self._long


class _TextQueue:
    """`depth` is how many of its batches one process may hold at a time."""

    def __init__(self, name: str, processes: list[TextProcess], depth: int) -> None:
        self._name = name
        self._batches = Counter(dict.fromkeys(processes, 0))
        self._depth = depth
        self._waiting: list[tuple[bool, float, int, _Job]] = []
        self._serial = itertools.count()
        self._running: set[asyncio.Task[None]] = set()
        self._send_soon: asyncio.Handle | None = None

    def add(self, job: _Job) -> None:
        """A shorter text overtakes a longer one that came only just before it."""
        due = time.monotonic() + _reasoning_length(job.request) * _SECONDS_A_CHARACTER
        heapq.heappush(self._waiting, (not job.is_awaited, due, next(self._serial), job))
        # After this turn of the loop, which may bring many more.
        self._send_soon = self._send_soon or asyncio.get_running_loop().call_soon(self._send)

    def close(self) -> None:
        self._waiting.clear()
        for task in self._running:
            task.cancel()

    def _send(self) -> None:
        self._send_soon = None
        while True:
            process = min(self._batches, key=self._batches.__getitem__)
            if self._batches[process] >= self._depth or not (batch := self._take()):
                return
            self._batches[process] += 1
            self._running.add(task := asyncio.create_task(self._run(process, batch)))
            task.add_done_callback(self._running.discard)

    def _take(self) -> list[_Job]:
        batch, work = [], 0
        while self._waiting and work < BATCH_CHARACTERS:
            job = heapq.heappop(self._waiting)[-1]
            if not job.is_sent:  # it stands in the queue twice if it was expected first, and then awaited
                job.is_sent = True
                batch.append(job)
                work += _work(job.request)
        return batch

    async def _run(self, process: TextProcess, batch: list[_Job]) -> None:
        results = await process.score(self._name, [job.request for job in batch])
        for job, scores in zip(batch, results, strict=True):
            job.scores = scores
            job.done.set()
        self._batches[process] -= 1
        self._send()


def _reasoning_length(request: TextRequest) -> int:
    return len(request.reasoning or "") + sum(len(answer) + 1 for answer in request.alternatives)


def _work(request: TextRequest) -> int:
    """How much of a batch it takes up. Reasoning gains nothing from company, so it goes alone."""
    if _reasoning_length(request):
        return BATCH_CHARACTERS
    return 1 + len(request.description) // (1 if request.drift_model == "encoder" else 16)


def _size(job: _Job) -> int:
    request = job.request
    return 1_000 + len(request.goal or "") + len(request.description) + _reasoning_length(request)
