"""Scores text in processes of low priority, so that neither the GIL nor the CPU is taken from text-free decisions."""

import asyncio
import contextlib
import logging
import sys
from asyncio.subprocess import PIPE, Process
from typing import Self

import orjson

from phigate.models.text import TextRequest, TextScores

log = logging.getLogger(__name__)

# Long enough for the first request, which may have to fetch the model.
TIMEOUT_SECONDS = 180.0


class TextPool:
    """A process starts when it is first needed, so a fleet that sends no text never loads a model."""

    def __init__(self, size: int = 1) -> None:
        self._scorers = [_Scorer() for _ in range(size)]
        self._idle = list(self._scorers)
        self._turn = asyncio.Semaphore(size)

    async def score(self, request: TextRequest) -> TextScores:
        """Never raises: scores with an `error` block the action."""
        async with self._turn:
            scorer = self._idle.pop()
            try:
                return await scorer.score(request)
            finally:
                self._idle.append(scorer)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for scorer in self._scorers:
            if process := scorer.discard():
                await process.wait()


class _Scorer:
    def __init__(self) -> None:
        self._process: Process | None = None

    async def score(self, request: TextRequest) -> TextScores:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await self._ask(request)
        except (OSError, ValueError, TypeError) as error:
            self.discard()
            log.error("the text scorer failed", extra={"error": repr(error)})
            cause = "took too long" if isinstance(error, TimeoutError) else "stopped"
            return TextScores(error=f"the text scorer {cause}")
        except asyncio.CancelledError:
            # Its late reply would be taken for the next request's.
            self.discard()
            raise

    def discard(self) -> Process | None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
        return process

    async def _ask(self, request: TextRequest) -> TextScores:
        if self._process is None or self._process.returncode is not None:
            program = (sys.executable, "-P", "-m", "phigate.text.process")
            self._process = await asyncio.create_subprocess_exec(*program, stdin=PIPE, stdout=PIPE)
            log.info("started a text scorer", extra={"pid": self._process.pid})
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(orjson.dumps(tuple(request), option=orjson.OPT_APPEND_NEWLINE))
        return TextScores(*orjson.loads(await self._process.stdout.readline()))
