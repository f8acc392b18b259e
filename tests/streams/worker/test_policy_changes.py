import asyncio

from phigate.models.policy.file import parse_policy
from phigate.streams.kafka.provisioning import KINDS
from phigate.streams.worker.internals.cluster import Cluster
from phigate.streams.worker.shared_settings import SharedSettings
from tests.streams.worker.events import RIGHT, at_most, deploy, policy_event, statuses

KEY = {"PHIGATE_OPERATOR_KEY": "a-key-that-only-operators-have"}


def test_environment_variables_apply_without_a_policy_file(topics, start_worker):
    start_worker(env={"ACTION_BUDGET": "2.5"})
    topics.send(deploy("first"))
    assert topics.decisions("first")["first"]["budgetLeft"] == 2.5


def test_the_policy_in_force_is_the_last_that_a_changed_file_or_an_operator_gave(topics, start_worker):
    def in_force(action):
        topics.send(deploy(action), deploy(f"{action}-right", RIGHT))
        decisions = topics.decisions(action, f"{action}-right")
        assert decisions[action]["policyVersion"] == decisions[f"{action}-right"]["policyVersion"]
        return {parse_policy(at_most(n)).version: n for n in (1, 2, 3)}[decisions[action]["policyVersion"]]

    topics.create()
    topics.send(deploy("early"), deploy("early-too"))
    worker = start_worker(policy=at_most(1), env=KEY)
    assert statuses(topics, "early", "early-too") == ["allowed", "blocked"]

    topics.send(policy_event(at_most(2)), {**policy_event(at_most(2)), "policy": {"epsilon": "wide"}})
    assert in_force("after-unsigned-and-invalid") == 1

    topics.send(policy_event(at_most(2), KEY["PHIGATE_OPERATOR_KEY"]))
    assert in_force("after-push") == 2

    assert worker.stop() == 0
    start_worker(policy="# only a comment is new" + at_most(1), env=KEY)
    assert in_force("after-restart") == 2

    start_worker(policy=at_most(3), env=KEY, name="second")
    assert in_force("after-edit") == 3


def test_a_policy_that_the_gate_refuses_stops_its_worker_and_is_pushed_at_the_next_start(topics, start_worker):
    start_worker(policy="mode: shadow" + at_most(1), env=KEY)
    keyless = start_worker(policy=at_most(1), name="second", wait=False)
    assert keyless.wait() != 0
    assert "refused this worker's policy" in keyless.log
    assert "operator key" in keyless.log
    assert not keyless.logged("ready")

    start_worker(policy=at_most(1), env=KEY, name="second")
    topics.send(deploy("first"), deploy("second"))
    assert statuses(topics, "first", "second") == ["allowed", "blocked"]


def test_a_rollback_undoes_a_push_whose_worker_ended_before_it_was_confirmed(topics, start_worker):
    async def push_and_end():
        cluster = Cluster(topics.connection, map(topics.names.name, KINDS))
        await cluster.start()
        await SharedSettings(cluster, topics.names, 2, None).join(parse_policy(at_most(2)))
        await cluster.stop()

    assert start_worker(policy=at_most(1)).stop() == 0
    asyncio.run(push_and_end())
    start_worker(policy=at_most(1))
    topics.send(deploy("first"), deploy("second"))
    assert statuses(topics, "first", "second") == ["allowed", "blocked"]


def test_a_rollback_undoes_a_push_that_only_some_partitions_applied(topics, start_worker):
    new_key = {"PHIGATE_OPERATOR_KEY": "the-key-that-replaces-the-first"}
    old = start_worker(policy=at_most(1), env=KEY)
    new = start_worker(policy=at_most(1), env=new_key, name="second")
    new.wait_for_log("took a partition")
    pushing = start_worker(policy=at_most(2), env=new_key, name="third", wait=False)
    assert pushing.wait() != 0
    assert "on 1 of 2 partitions, and applied it on the others" in pushing.log
    assert (old.stop(), new.stop()) == (0, 0)

    start_worker(policy=at_most(1), env=new_key)
    topics.send(deploy("left"), deploy("left-too"), deploy("right", RIGHT), deploy("right-too", RIGHT))
    assert statuses(topics, "left", "left-too", "right", "right-too") == ["allowed", "blocked"] * 2


def test_a_worker_that_finds_the_settings_lost_says_that_its_file_is_pushed_again(topics, start_worker):
    lost = "the settings topic was lost, so this worker's policy replaces any that an operator pushed"
    first = start_worker(policy=at_most(1))
    topics.administer(lambda admin: admin.delete_topics([topics.names.settings]))
    first.wait_for_log("a topic was deleted, and has been created again empty")
    assert not first.logged(lost)
    assert start_worker(policy=at_most(1), name="second").logged(lost)
