"""An event that kills its worker, with owners that die at random among those that it kills."""

import random

import pytest

from phigate.streams.worker import crashes
from phigate.streams.worker.checkpoints import Checkpoint
from tests.kafka_fixtures import wait_until
from tests.streams.worker.events import at_most, deploy


def own(checkpoint, end, dies_at):
    """One owner's steps after a crash. Returns its last checkpoint, and the offsets that it set aside."""
    suspects, offset, set_aside = crashes.Suspects(checkpoint, end), checkpoint.position, []
    while offset < end:
        stop = min(end, offset + (1 if suspects.alone(offset) else crashes.GROUP))
        stepping = suspects.announce(offset, stop)
        checkpoint = Checkpoint.decode(checkpoint._replace(position=offset, stepping=stepping).encode())
        if stepping.deaths >= crashes.DEATHS_TO_SET_ASIDE:
            set_aside.append(offset)
        elif any(offset <= it < stop for it in dies_at):
            return checkpoint, set_aside
        offset = stop
    return checkpoint._replace(position=end), set_aside


@pytest.mark.parametrize("seed", range(20))
def test_only_the_lethal_events_are_set_aside_and_each_kills_at_most_three_more_owners(seed):
    rng, checkpoint = random.Random(seed), Checkpoint("lineage", 1, 0, {}, [], released=False)
    lethal, set_aside, owners = sorted(rng.sample(range(1_000), 3)), [], 0
    unlucky = [rng.randrange(1_000)]
    while checkpoint.position < 1_000:
        checkpoint, more = own(checkpoint, 1_000, lethal + (unlucky if owners == seed % 6 else []))
        set_aside, owners = set_aside + more, owners + 1
    assert set_aside == lethal
    assert owners <= 3 * len(lethal) + 2


def test_an_action_that_kills_each_owner_is_blocked_and_the_others_are_decided(topics, start_worker):
    topics.create(1)
    topics.send(deploy("before", service="web"), deploy("lethal"), deploy("after"), deploy("late", service="web"))

    def start():
        options = {"program": ("-m", "tests.streams.worker.faulty_engine"), "wait": False}
        return start_worker("--partitions", 1, "--session-timeout", 1, "--http", "off", policy=at_most(1), **options)

    for _ in range(4):
        assert start().wait() == -9
    survivor = start()
    assert [(d["action"], d["status"]) for d in topics.read("decisions", 4) if d["action"] != "before"] == [
        ("lethal", "blocked"),
        ("after", "allowed"),
        ("late", "blocked"),
    ]
    assert "set aside" in topics.read("rejects", 1)[0]["reason"]
    wait_until(lambda: survivor.logged("setting aside an event"), "the log")
