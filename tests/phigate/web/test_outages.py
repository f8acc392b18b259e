from tests.kafka_fixtures import wait_until
from tests.phigate.web.gates import POLICY, Http, claim, deploy, url_of, world_on


def test_no_decision_in_time_is_an_error_and_the_retry_gets_it(start_worker):
    options = ("--session-timeout", 120)
    asked = start_worker("--http", "127.0.0.1:0", *options, policy=POLICY, name="a", wait=False)
    silent = start_worker("--http", "off", *options, policy=POLICY, name="b", wait=False)
    gate = Http(url_of(asked))
    silent.wait_for_log("took a partition")
    asked.wait_ready()
    wait_until(
        lambda: all(len(worker.logged("assigned")[-1]["partitions"]) == 1 for worker in (asked, silent)),
        "the workers to share",
    )
    [own] = asked.logged("assigned")[-1]["partitions"]
    world = world_on(1 - own)
    gate.send(claim(world, source="monitor"))
    assert gate.read("world", world=world)["world"] == world
    assert not silent.logged("serving HTTP")

    silent.pause()
    action = deploy(world, agent="ann")
    late = gate.post("/v1/actions", action, timeout=0.3)
    assert (late.status, list(late.body)) == (504, ["error"])
    silent.resume()
    assert gate.propose(action)["status"] == "allowed"

    with gate.stream(world=world, topic="alerts") as stream:
        assert asked.stop() == 0
        assert list(stream) == []
