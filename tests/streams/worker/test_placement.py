import random

import pytest

from phigate.streams.worker.placement import Holding, place


def settled(roles, warming=()):
    """What workers hold some time after a rebalance. Every partition is heavy."""
    return {
        name: Holding(active, standby, warm := active | (set() if name in warming else standby), warm)
        for name, (active, standby, *_) in roles.items()
    }


def steady(workers, partitions, standbys):
    for _ in range(4):
        workers = settled(place(workers, partitions, standbys))
    return workers


@pytest.mark.parametrize("seed", range(40))
def test_through_joins_and_losses_partitions_go_only_to_warm_workers_and_end_up_evenly_spread(seed):
    rng = random.Random(seed)
    partitions, standbys = rng.randint(1, 13), rng.randint(1, 2)
    workers = steady({"first": Holding(), "second": Holding()}, partitions, standbys)
    for number in range(8):
        if len(workers) > 2 and rng.random() < 0.4:
            del workers[rng.choice(sorted(workers))]
        else:
            workers[f"{rng.random()}-{number}"] = Holding()
        roles = place(workers, partitions, standbys)
        assert sorted(number for held in roles.values() for number in held.active) == list(range(partitions))
        assert all(held.active <= workers[name].warm for name, held in roles.items())
        workers = steady(settled(roles), partitions, standbys)
        loads = [len(held.active) for held in workers.values()]
        assert max(loads) - min(loads) <= 1
        for partition in range(partitions):
            following = [held for held in workers.values() if partition in held.standby - held.active]
            assert len(following) == min(standbys, len(workers) - 1)
        assert settled(place(workers, partitions, standbys)) == workers


def test_with_no_standbys_a_new_worker_still_warms_up_before_it_takes_a_heavy_partition():
    roles = place({"old": Holding({0, 1}, set(), {0, 1}, {0, 1}), "new": Holding()}, 2, standbys=0)
    assert roles == {"old": Holding({0, 1}, set()), "new": Holding(set(), {0})}
    assert place(settled(roles, warming=["new"]), 2, 0) == roles
    assert place(settled(roles), 2, 0) == {"old": Holding({1}, set()), "new": Holding({0}, set())}


def test_a_light_partition_moves_at_once():
    roles = place({"old": Holding({0, 1}, set(), {0, 1}), "new": Holding()}, 2, standbys=1)
    assert roles == {"old": Holding({1}, {0}), "new": Holding({0}, {1})}


@pytest.mark.parametrize("seed", range(20))
def test_after_a_restart_of_all_workers_each_partition_goes_to_the_one_that_has_its_tables(seed):
    rng = random.Random(seed)
    before = place({f"{rng.random()}": Holding() for _ in range(rng.randint(2, 5))}, count := rng.randint(2, 13), 0)
    restarted = {f"{rng.random()}": Holding(on_disk=held.active) for held in before.values()}
    assert all(held.active == restarted[name].on_disk for name, held in place(restarted, count, 0).items())
