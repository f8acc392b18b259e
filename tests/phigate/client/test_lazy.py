"""Work that goes on after the guarded function has returned, or its caller has left."""

import asyncio
import contextlib
import functools
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from phigate.client import AsyncGate, NotAllowed
from phigate.models.errors import InputError


def logged(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        return function(*args, **kwargs)

    return call


def upload(error):
    yield "starting"
    if error:
        raise error("upstream")
    yield "done"


async def upload_async(error):
    for item in upload(error):
        yield item


ENDINGS = [(None, True), (RuntimeError, False), (TimeoutError, None)]


@pytest.mark.parametrize(("error", "ok"), ENDINGS)
def test_a_generator_behind_a_decorator_is_guarded_to_its_end(local_gate, outcomes, error, ok):
    items = local_gate.guard(logged(upload), args={})(error)
    assert next(items) == "starting"
    assert outcomes.empty()
    with pytest.raises(error) if error else contextlib.nullcontext():
        assert list(items) == ["done"]
    assert outcomes.get_nowait().ok is ok


@pytest.mark.parametrize(("error", "ok"), ENDINGS)
async def test_so_is_an_async_generator(local_gate, outcomes, error, ok):
    items = local_gate.guard(logged(upload_async), args={})(error)
    assert await anext(items) == "starting"
    assert outcomes.empty()
    with pytest.raises(error) if error else contextlib.nullcontext():
        assert [item async for item in items] == ["done"]
    assert outcomes.get_nowait().ok is ok


@pytest.mark.parametrize("wrap", [lambda items: map(str, items), itertools.chain], ids=["map", "itertools"])
def test_so_is_one_that_a_decorator_hides_in_another_iterator(local_gate, outcomes, wrap):
    items = local_gate.guard(lambda: wrap(upload(RuntimeError)), name="upload")()
    assert next(items) == "starting"
    assert outcomes.empty()
    with pytest.raises(RuntimeError):
        next(items)
    assert outcomes.get_nowait().ok is False


@pytest.mark.parametrize("taken", [0, 1])
def test_a_generator_that_is_dropped_is_unknown(local_gate, outcomes, taken):
    items = local_gate.guard(logged(upload))(None)
    assert [next(items) for _ in range(taken)] == ["starting"] * taken
    del items
    assert outcomes.get(timeout=30).ok is None


@pytest.mark.parametrize("tool", [manager := contextlib.contextmanager(upload), lambda error: manager(error)])
def test_a_generator_made_into_a_context_manager_is_refused(local_gate, outcomes, tool):
    with pytest.raises(InputError, match="generator"):
        local_gate.guard(tool, name="upload")(None)
    assert outcomes.get_nowait().ok is False


def test_a_future_is_reported_when_it_is_done(local_gate, outcomes):
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        local_gate.guard(lambda: pool.submit(release.wait, 30), name="note")()
        assert outcomes.empty()
        release.set()
    assert outcomes.get(timeout=30).result is True


async def test_a_thread_that_outlives_its_cancelled_caller_reports_what_happened():
    started, release = threading.Event(), threading.Event()

    def pay():
        started.set()
        release.wait(30)
        return "paid"

    async with AsyncGate.local(timeout=60) as gate:

        async def call():
            async with gate.attempt("pay", action_id="p") as attempt:
                await asyncio.to_thread(attempt.watch(pay))

        async def outcome():
            return (await gate.propose("pay", action_id="p", lease=300)).outcome

        caller = asyncio.create_task(call())
        await asyncio.to_thread(started.wait, 30)
        caller.cancel()
        await asyncio.wait([caller])
        assert await outcome() is None
        release.set()
        async with asyncio.timeout(30):
            while (ended := await outcome()) is None:  # noqa: ASYNC110 - the report is sent in the background
                await asyncio.sleep(0.001)
        assert (ended.ok, ended.result) == (True, "paid")


def test_watched_work_cannot_begin_once_its_attempt_has_ended(local_gate):
    with local_gate.attempt("note") as attempt:
        late = attempt.watch(lambda: pytest.fail("it ran"))
    with pytest.raises(NotAllowed):
        late()


def test_a_retry_that_fails_does_not_take_back_a_try_that_timed_out(local_gate, outcomes):
    with local_gate.attempt("note") as attempt:
        for error in (TimeoutError, KeyError):
            with pytest.raises(error):
                attempt.watch(lambda error: list(upload(error)))(error)
    assert outcomes.get_nowait().ok is None
