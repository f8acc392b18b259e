"""A process that scores text, as its parent sees it. phigate.text.child is the other end of the pipes."""

import asyncio
import contextlib
import itertools
import logging
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence

import orjson

from phigate.models.text import TextRequest, TextScores

log = logging.getLogger(__name__)

# Long enough for the first request, which may have to fetch a model.
TIMEOUT_SECONDS = 180.0
_LONGEST_REPLY = 16 << 20

_Replies = dict[int, asyncio.Future[list[TextScores]]]


class TextProcess:
    """Starts at the first batch, and again at the first batch after it has failed."""

    def __init__(self, niceness: int) -> None:
        self._niceness = niceness
        self._starting = asyncio.Lock()
        self._process: Process | None = None
        self._readers: set[asyncio.Task[None]] = set()
        self._replies: _Replies = {}
        self._serial = itertools.count()

    async def score(self, thread: str, requests: Sequence[TextRequest]) -> list[TextScores]:
        """Batches that name the same `thread` run one after another. Never raises: the scores carry the error."""
        process = None
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                process, number = await self._started(), next(self._serial)
                assert process.stdin
                batch = number, thread, [tuple(request) for request in requests]
                process.stdin.write(orjson.dumps(batch, option=orjson.OPT_APPEND_NEWLINE))
                self._replies[number] = asyncio.get_running_loop().create_future()
                return await self._replies[number]
        except Exception as error:
            self._discard(process)
            log.error("the text scorer failed", extra={"error": repr(error)})
            cause = "took too long" if isinstance(error, TimeoutError) else "stopped"
            return [TextScores(error=f"the text scorer {cause}")] * len(requests)

    async def close(self) -> None:
        self._discard(self._process)
        await asyncio.gather(*self._readers)

    async def _started(self) -> Process:
        async with self._starting:
            if self._process is None or self._process.returncode is not None:
                program = (sys.executable, "-P", "-m", "phigate.text.child", str(self._niceness))
                process = await asyncio.create_subprocess_exec(*program, stdin=PIPE, stdout=PIPE, limit=_LONGEST_REPLY)
                log.info("started a text scorer", extra={"pid": process.pid})
                self._process, self._replies = process, {}
                self._readers.add(reader := asyncio.create_task(self._read(process, self._replies)))
                reader.add_done_callback(self._readers.discard)
            return self._process

    async def _read(self, process: Process, replies: _Replies) -> None:
        assert process.stdout
        with contextlib.suppress(OSError, ValueError):  # a reply that was cut off
            async for line in process.stdout:
                number, results = orjson.loads(line)
                if not (reply := replies.pop(number)).done():
                    reply.set_result([TextScores(*scores) for scores in results])
        self._discard(process)
        for reply in replies.values():
            if not reply.done():
                reply.set_exception(ChildProcessError("it ended before its reply"))
        await process.wait()

    def _discard(self, process: Process | None) -> None:
        if process is self._process:
            self._process = None
        if process is not None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
