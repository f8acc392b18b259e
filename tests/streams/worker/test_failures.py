import os
import signal
from collections import Counter

from benchmarks.faults import harness
from tests.kafka_fixtures import wait_until
from tests.streams.worker.events import LEFT, RIGHT, at_most, deploy, statuses, worlds_on

QUICK = ("--session-timeout", 3)


def test_sigterm_under_load_leaves_no_copy_and_the_restart_reads_only_the_tail(topics, start_worker):
    topics.create()
    topics.send(*(deploy(f"a{number}", service=f"s{number // 2}") for number in range(6_000)))
    worker = start_worker(policy=at_most(1))
    assert worker.stop() == 0
    worker = start_worker(policy=at_most(1))
    decisions = topics.read("decisions", 6_000)
    assert [d["action"] for d in decisions] == [f"a{number}" for number in range(6_000)]
    assert Counter(d["status"] for d in decisions) == {"allowed": 3_000, "blocked": 3_000}
    assert all(line["records"] < 5 for line in worker.logged("took a partition"))


def test_a_paused_worker_that_wakes_without_its_partitions_changes_nothing(topics, start_worker):
    paused = start_worker(*QUICK, policy=at_most(1), name="paused")
    paused.pause()
    topics.send(deploy("first", lease=600), deploy("right", RIGHT))
    successor = start_worker(*QUICK, policy=at_most(1))
    topics.send({"type": "outcome", "world": LEFT, "id": "failed", "action": "first", "ok": False}, deploy("second"))
    assert statuses(topics, "first", "right", "second") == ["allowed"] * 3

    # It wakes to a fetch that holds `first`, and allows it again in a state that the log has left behind.
    paused.resume()
    paused.wait_for_log("fenced by another worker")
    paused.wait_for_log("assigned", 2)
    assert successor.stop() == 0
    topics.send(deploy("third"))
    assert statuses(topics, "third") == ["blocked"]
    assert sorted(d["action"] for d in topics.read("decisions")) == ["first", "right", "second", "third"]


def test_an_event_that_breaks_the_engine_is_blocked_and_leaves_no_trace(topics, start_worker):
    topics.create()
    actions = [deploy("before", service="web"), deploy("explode"), deploy("bloat"), deploy("after")]
    topics.send(*actions, deploy("late", service="web"))
    start_worker(policy=at_most(1), program=("-m", "tests.streams.worker.faulty_engine"))
    assert [(d["action"], d["status"]) for d in topics.read("decisions", 5)] == [
        ("before", "allowed"),
        ("explode", "blocked"),
        ("bloat", "blocked"),
        ("after", "allowed"),
        ("late", "blocked"),
    ]
    assert [reject["id"] for reject in topics.read("rejects", 2)] == ["explode", "bloat"]


def test_a_world_that_waits_for_text_holds_up_no_other_and_survives_crashes(topics, start_worker):
    def with_goal(id):
        session = {"type": "session", "world": LEFT, "id": f"goal-{id}", "session": id, "goal": "Deploy the API"}
        return session, deploy(id, service=id, description="Deploy the API service")

    def stall_scorer(worker):
        os.kill(pid := worker.logged("started a text scorer")[-1]["pid"], signal.SIGSTOP)
        return pid

    neighbour = next(world for world in worlds_on(0) if world != LEFT)
    worker = start_worker(*QUICK, policy=at_most(1))
    topics.send(*with_goal("warm"))
    assert statuses(topics, "warm") == ["allowed"]

    scorer = stall_scorer(worker)
    try:
        topics.send(*with_goal("slow"), deploy("behind", service="slow"), deploy("other", neighbour))
        assert topics.decisions("other").keys() == {"warm", "other"}
        wait_until(lambda: b'"outboxes":[]' in last_commit(topics), "the outbox to be cleared")
        worker.kill()
    finally:
        os.kill(scorer, signal.SIGKILL)
    worker = start_worker(*QUICK, policy=at_most(1))
    assert statuses(topics, "slow", "behind") == ["allowed", "blocked"]
    assert [d["action"] for d in topics.read("decisions")] == ["warm", "other", "slow", "behind"]

    scorer = stall_scorer(worker)
    try:
        topics.send(*with_goal("doomed"), deploy("marker", neighbour))
        topics.decisions("marker")
    finally:
        os.kill(scorer, signal.SIGKILL)
    topics.send(*with_goal("revived"))
    assert statuses(topics, "doomed", "revived") == ["blocked", "allowed"]


def last_commit(topics):
    return [r.value for r in topics.records("changelog") if (r.partition, r.key) == (0, b"#commit")][-1]


def test_the_checker_fails_workers_whose_commits_are_not_atomic(connection, tmp_path):
    run = {"rate": 100, "worlds": 10, "workers": 1, "faults": ["kill_worker"], "seed": 1}
    assert harness.run(None, connection, tmp_path, without="atomic-commits", **run).verdict.state_unlike_replay > 0
