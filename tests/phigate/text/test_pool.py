import asyncio

import pytest

from phigate.models.text import TextRequest, TextScores
from phigate.text import pool
from phigate.text.pool import TextPool
from phigate.text.scores import score_text

GOAL = "Cancel the customer's flight reservation"
LONG = TextRequest(None, "think", "The disk is full. " * 200)


def call(number):
    return TextRequest(GOAL, f"cancel_reservation {number} {'now ' * (number % 7)}")


class HeldProcess:
    """Stands in for a process, so that a test sees each batch and decides when it ends."""

    def __init__(self):
        self.batches = asyncio.Queue()

    async def score(self, _, requests):
        self.batches.put_nowait((requests, reply := asyncio.get_running_loop().create_future()))
        return [await reply] * len(requests)

    async def close(self):
        pass


@pytest.fixture
async def held(monkeypatch):
    process = HeldProcess()
    monkeypatch.setattr(pool, "TextProcess", lambda _: process)
    async with TextPool() as text:
        yield text, process.batches


async def test_a_batch_gives_each_text_the_scores_that_it_has_alone():
    requests = [call(n)._replace(drift_model=model) for n in range(20) for model in ("encoder", "static")]
    async with TextPool() as text:
        for request in requests[10:]:
            text.expect(request)
        assert await asyncio.gather(*map(text.score, requests)) == [score_text(request) for request in requests]


async def test_texts_that_come_together_share_a_batch_and_a_lone_one_waits_for_none(held):
    text, batches = held
    text.expect(call(0))
    assert (await batches.get())[0] == [call(0)]
    for number in (1, 2, 2):
        text.expect(call(number))
    requests, reply = await batches.get()
    assert requests == [call(1), call(2)]
    reply.set_result(TextScores(0.5))
    assert [await text.score(call(number)) for number in (1, 2, 2)] == [TextScores(0.5)] * 3
    assert batches.empty()


async def test_an_awaited_text_overtakes_those_that_are_only_expected(held):
    text, batches = held
    for number in range(1000):
        text.expect(call(number))
    (_, first), _ = await batches.get(), await batches.get()
    waiting = asyncio.create_task(text.score(call(999)))
    first.set_result(TextScores(0.1))
    requests, reply = await batches.get()
    reply.set_result(TextScores(0.9))
    assert (requests[0], await waiting) == (call(999), TextScores(0.9))


@pytest.mark.parametrize("short", [call(1), TextRequest(GOAL, "cancel", "The fare is refundable.")])
async def test_long_reasoning_holds_up_no_short_text(held, short):
    text, batches = held
    text.expect(LONG)
    text.expect(LONG._replace(description="again"))
    await batches.get()
    text.expect(short)
    assert (await batches.get())[0] == [short]


async def test_a_text_that_failed_before_its_turn_is_scored_again(held):
    text, batches = held
    text.expect(call(1))
    (await batches.get())[1].set_result(TextScores(error="the text scorer stopped"))
    await asyncio.sleep(0)
    waiting = asyncio.create_task(text.score(call(1)))
    (await batches.get())[1].set_result(TextScores(0.5))
    assert await waiting == TextScores(0.5)


async def test_expected_texts_take_a_bounded_amount_of_memory(monkeypatch, held):
    _, batches = held
    monkeypatch.setattr(pool, "_KEPT_CHARACTERS", 2_500)
    async with TextPool() as text:
        for number in range(10):
            text.expect(call(number))
        assert (await batches.get())[0] == [call(0), call(1)]
