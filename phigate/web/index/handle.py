"""The index as the routes use it: it starts the writing process, and runs queries on threads."""

import asyncio
import contextlib
import fcntl
import itertools
import logging
import pickle
import sqlite3
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import orjson

from phigate.web.index.process import Assignment, Report, is_damage
from phigate.web.index.writer import Bounds
from phigate.web.log import LogReader
from phigate.web.refusal import Refusal

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
CATCH_UP_SECONDS = 0.5
OPEN_SECONDS = 10.0
QUERY_SECONDS = 10.0
RESTART_SECONDS = 5.0
_PROGRAM = "from phigate.web.index.process import main; main()"


class Index:
    def __init__(self, source: LogReader, folder: Path, bounds: Bounds) -> None:
        self.as_of: float | None = None
        """The last time at which the index is known to have held all of the log."""
        self._source = source
        self._folder = folder
        self._bounds = bounds
        self._path = Path()
        self._process: asyncio.subprocess.Process | None = None
        self._is_open = False
        self._is_damaged = False
        self._trouble: str | None = None
        self._reported = asyncio.Condition()
        self._threads = ThreadPoolExecutor(2, "index")

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Trouble with the index is logged and shown on its routes. It never stops the gate."""
        keeper = asyncio.create_task(self._keep_forever())
        try:
            yield
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def catch_up(self, seconds: float = CATCH_UP_SECONDS) -> None:
        """Waits, for so long at most, until the index holds all that is in the log now."""
        now = time.time()
        if self._is_open and self._process is not None and self._process.stdin is not None:
            self._process.stdin.write(b"!")
        await self._until(lambda: (self.as_of or 0) >= now, seconds)

    async def query(
        self, query: Callable[Concatenate[sqlite3.Connection, P], T], *args: P.args, **options: P.kwargs
    ) -> T:
        """Runs a function of the database, which sees one state of it throughout. Raises Refusal."""
        await self._until(lambda: self._is_open or self._trouble is not None, OPEN_SECONDS)
        if not self._is_open:
            raise _unavailable(self._trouble or "it is still being opened")

        def run() -> T:
            with _reading(self._path) as database:
                return query(database, *args, **options)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, run)
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
                raise _unavailable(f"the query took over {QUERY_SECONDS:g} s; narrow it to a shorter time") from None
            if is_damage(error) and self._process is not None and self._process.stdin is not None:
                self._is_damaged = True
                self._process.stdin.close()
            raise _unavailable(str(error)) from None

    async def _until(self, holds: Callable[[], bool], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._reported:
                await self._reported.wait_for(holds)

    async def _keep_forever(self) -> None:
        while True:
            try:
                with _own_file(self._folder) as self._path:
                    await self._run_process()
                    if self._is_damaged:
                        log.warning("rebuilding the desk's index", extra={"cause": self._trouble})
                        self.as_of, self._trouble, self._is_damaged = None, None, False
                        await asyncio.to_thread(_discard, self._path)
                        continue
            except OSError as error:
                self._trouble = f"{error.filename or self._folder}: {error.strerror}"
            log.error("the desk's index has stopped", extra={"error": self._trouble})
            await self._take(Report(error=self._trouble or "its process ended"))
            await asyncio.sleep(RESTART_SECONDS)

    async def _run_process(self) -> None:
        pipe = asyncio.subprocess.PIPE
        # -P keeps the working folder, where anything may lie, off the path.
        process = await asyncio.create_subprocess_exec(sys.executable, "-P", "-c", _PROGRAM, stdin=pipe, stdout=pipe)
        assert process.stdin is not None and process.stdout is not None
        try:
            self._process = process
            process.stdin.write(pickle.dumps(Assignment(self._source, self._path, self._bounds)))
            async for line in process.stdout:
                await self._take(Report(*orjson.loads(line)))
        finally:
            self._is_open = False
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _take(self, report: Report) -> None:
        self._is_open, self._trouble = report.error is None, report.error
        self._is_damaged |= report.discard
        self.as_of = report.as_of or self.as_of
        if not report.discard:
            async with self._reported:
                self._reported.notify_all()


@contextlib.contextmanager
def _own_file(folder: Path) -> Iterator[Path]:
    """The first file that no other worker is using, since two on one machine may share their folder."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for number in itertools.count():
        with (folder / f"{number}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder / f"{number}.sqlite"
            return


def _discard(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        until = time.monotonic() + QUERY_SECONDS
        # Each check takes the interpreter's lock from the event loop, so they are far apart.
        database.set_progress_handler(lambda: time.monotonic() > until, 5_000_000)
        database.execute("BEGIN")
        yield database


def _unavailable(cause: str) -> Refusal:
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, f"the desk's index cannot answer: {cause}")
