"""The process that keeps the index up with the log.

Its standard input brings a pickled `Assignment`, and then a byte whenever someone wants the index to catch up now. It
ends when that input does, so it cannot outlive its parent. It prints a `Report` as a line of JSON after each pass.
"""

import asyncio
import contextlib
import os
import pickle
import signal
import sqlite3
import sys
import time
from pathlib import Path
from typing import NamedTuple

import orjson

from phigate.models.errors import PhigateError
from phigate.web.index.writer import Bounds, IndexWriter
from phigate.web.log import LogReader, LogReplaced

IDLE_SECONDS = 2.0
# Larger transactions cost less for each record.
PAUSE_SECONDS = 0.1
TIDY_SECONDS = 60.0
TIDY_RECORDS = 50_000
# Where it competes with the worker for a core, it gets about a tenth.
NICENESS = 10


class Assignment(NamedTuple):
    log: LogReader
    path: Path
    bounds: Bounds


class Report(NamedTuple):
    """The index holds all that the log had at the time `as_of`; or else `error` says why the process ends."""

    as_of: float | None = None
    error: str | None = None
    discard: bool = False
    """Whether the file is of no further use."""


def is_damage(error: Exception) -> bool:
    """Whether rebuilding the file would help. It would not with a full disk, say."""
    return isinstance(error, sqlite3.DatabaseError) and not isinstance(error, sqlite3.OperationalError)


async def _follow(log: LogReader, writer: IndexWriter) -> None:
    wanted = asyncio.Event()
    asyncio.get_running_loop().add_reader(sys.stdin, _hear, wanted)
    cursor, tidied_at, untidy = writer.cursor, 0.0, 0
    _tell(Report())
    while True:
        wanted.clear()
        began = time.time()
        stretch = await log.read(cursor)
        if stretch.cursor != cursor:
            writer.write(stretch)
            cursor, untidy = stretch.cursor, untidy + len(stretch.records)
        if untidy > TIDY_RECORDS or began - tidied_at > TIDY_SECONDS:
            writer.tidy(began)
            tidied_at, untidy = began, 0
        if stretch.is_last:
            _tell(Report(as_of=began))
        if stretch.is_last or not stretch.records:
            await asyncio.sleep(PAUSE_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(wanted.wait(), IDLE_SECONDS)
        else:
            await asyncio.sleep(0)


def _hear(wanted: asyncio.Event) -> None:
    if not os.read(sys.stdin.fileno(), 4096):
        os._exit(0)
    wanted.set()


def _tell(report: Report) -> None:
    try:
        os.write(sys.stdout.fileno(), orjson.dumps(tuple(report), option=orjson.OPT_APPEND_NEWLINE))
    except BrokenPipeError:
        os._exit(0)


def main() -> None:
    # Ctrl-C reaches the whole process group, and the parent stops this process in its own time.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError):
        log, path, bounds = pickle.load(sys.stdin.buffer)
        try:
            writer = IndexWriter(path, bounds)
            os.nice(NICENESS)
            asyncio.run(_follow(log, writer))
        except (sqlite3.Error, PhigateError, OSError) as error:
            _tell(Report(error=str(error), discard=isinstance(error, LogReplaced) or is_damage(error)))
            os._exit(1)
