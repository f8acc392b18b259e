import pytest

from phigate.web.refusal import Refusal
from phigate.web.subscriptions import BACKLOG_BYTES, Published, Subscription, Switchboard


async def test_a_reader_that_falls_behind_is_cut_off_and_skips_nothing():
    subscription, body = Subscription(), bytes(BACKLOG_BYTES // 2 + 1)
    for key in ("1", "2", "3"):
        subscription.deliver(Published("topic", key, body))
    assert (await subscription.next()).key == "1"
    subscription.deliver(Published("topic", "4", b""))
    assert (await subscription.next()).key == "2"
    with pytest.raises(Refusal, match="behind"):
        await subscription.next()


async def test_each_listener_gets_its_own_messages_once():
    board = Switchboard()
    messages = [
        ("alerts", "w", b"{}"),
        ("decisions", "other", b'{"action":"a"}'),
        ("decisions", "w", b'{"action":"b"}'),
        ("decisions", "w", b'{"action":"a"}'),
    ]
    async with (
        board.follow(["decisions"], ["w"], "a") as action,
        board.follow(["decisions"], ["w"]) as world,
        board.follow(["decisions", "alerts"], ["*", "w"]) as everything,
    ):
        board.publish(messages)
    board.publish(messages)
    for subscription, expected in ((action, messages[3:]), (world, messages[2:]), (everything, messages)):
        subscription.end("over")
        assert [await subscription.next() for _ in expected] == expected
        with pytest.raises(Refusal, match="over"):
            await subscription.next()
