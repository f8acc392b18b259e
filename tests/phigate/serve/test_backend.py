"""The backend and its folder in this process, where a test can hold up the disk or the text scorer."""

import asyncio
import shutil
import threading
from contextlib import asynccontextmanager

import orjson
import pytest

from phigate.models.errors import StateError
from phigate.models.text import TextScores
from phigate.models.wire import parse_event
from phigate.serve.backend import FolderBackend
from phigate.serve.folder import LOG_NAME, GateFolder
from phigate.serve.log import LogFileReader, LogRecord
from phigate.web.admission import Admitted
from phigate.web.log import LogReplaced


class SlowScorer:
    def __init__(self):
        self.asked, self.go_on = asyncio.Event(), asyncio.Event()

    def expect(self, _):
        pass

    async def score(self, _):
        self.asked.set()
        await self.go_on.wait()
        return TextScores()


@asynccontextmanager
async def running(path, scorer=None):
    with GateFolder(path) as folder:
        task = asyncio.create_task((backend := FolderBackend(folder, scorer, None)).run())
        try:
            yield backend, folder
        finally:
            task.cancel()
            await asyncio.wait([task])


def event(kind, id, world="w", **fields):
    raw = orjson.dumps({"type": kind, "world": world, "id": id, **fields})
    return Admitted(parse_event(raw), raw)


def action(id, world="w", **fields):
    return event("action", id, world, session="s", agent="a", name="note", **fields)


async def decision(backend, id, world="w"):
    return orjson.loads(await backend.ask(0, "decision", {"world": world, "action": id}))


async def test_nothing_of_a_step_is_shown_before_it_is_on_disk(tmp_path):
    async with running(tmp_path) as (backend, folder), backend.follow(["decisions"], ["w"]) as published:
        disk = threading.Event()
        held = asyncio.create_task(folder.with_log(lambda _: disk.wait()))
        shown = [
            asyncio.create_task(c) for c in (backend.send([action("a")]), decision(backend, "a"), published.next())
        ]
        done, _ = await asyncio.wait(shown, timeout=0.2)
        disk.set()
        assert not done
        assert (await asyncio.gather(*shown, held))[1]["status"] == "allowed"


async def test_text_holds_up_only_its_own_world_and_keeps_its_order_when_the_sender_hangs_up(tmp_path):
    async with running(tmp_path, scorer := SlowScorer()) as (backend, _):
        sending = asyncio.create_task(backend.send([action("thought", reasoning="So it is safe.", lease=60)]))
        await scorer.asked.wait()
        sending.cancel()
        withdrawing = asyncio.create_task(backend.send([event("outcome", "o", action="thought", ok=False)]))
        await backend.send([action("plain", "other")])
        assert not withdrawing.done()
        scorer.go_on.set()
        await withdrawing
        assert (await decision(backend, "thought"))["outcome"]["ok"] is False


async def test_time_passes_in_an_idle_world(tmp_path):
    async with running(tmp_path) as (backend, _), backend.follow(["alerts"], ["w"]) as alerts:
        await backend.send([action("a", lease=0.01, effects=[{"op": "set", "entity": "e:1", "attributes": {"x": 1}}])])
        while orjson.loads((await alerts.next()).body)["kind"] != "lease":
            pass


async def test_a_store_that_lost_its_last_writes_is_brought_up_to_date_from_the_log(tmp_path, monkeypatch):
    async with running(tmp_path) as (backend, folder):
        monkeypatch.setattr("phigate.serve.folder._SYNC_SECONDS", 3600)
        monkeypatch.setattr(folder.store, "write", lambda _: None)
        await backend.send([action("a")])
    async with running(tmp_path) as (backend, _):
        assert (await decision(backend, "a"))["status"] == "allowed"


@pytest.mark.parametrize(
    ("harm", "told"),
    [
        (lambda path: shutil.rmtree(path / "state"), "do not belong together"),
        (lambda path: (path / LOG_NAME).unlink(), "do not belong together"),
        (lambda path: (path / LOG_NAME).write_bytes(b"not a database" * 100), "cannot use the gate's log"),
        (lambda path: (path / "state" / "CURRENT").unlink(), "is damaged"),
    ],
)
async def test_a_folder_that_has_lost_a_part_is_refused(tmp_path, harm, told):
    for name in "ab":
        async with running(tmp_path) as (backend, _):
            await backend.send([action(name)])
    harm(tmp_path)
    with pytest.raises(StateError, match=told), GateFolder(tmp_path):
        pass


async def test_retention_leaves_the_policies_and_the_index_is_told_what_it_missed(tmp_path):
    with GateFolder(tmp_path) as folder:
        old = [LogRecord("events", 1, b"policy", lasting=True), LogRecord("events", 2, b"old")]
        folder.log.commit([*old, LogRecord("decisions", 9, b"new")])
        folder.log.drop_before(5)
        stretch = await (reader := LogFileReader(tmp_path / LOG_NAME)).read(None)
        assert ([record.body for record in stretch.records], stretch.lost_before) == ([b"policy", b"new"], 2)
        assert await reader.read(stretch.cursor) == ([], stretch.cursor, True, None)
        with pytest.raises(LogReplaced):
            await reader.read(["another log", 0])
