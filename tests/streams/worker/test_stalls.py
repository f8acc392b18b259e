from phigate.streams.worker.internals.stalls import LOOK_SECONDS, Stalls


def test_a_call_is_a_stall_only_after_five_seconds_in_which_the_worker_could_have_read_its_answer():
    stalls = Stalls()
    with stalls.waiting_for("events") as wait:
        wait.since -= 60
        stalls.look()
        assert stalls.longest() is None
        for _ in range(round(5 / LOOK_SECONDS)):
            stalls.look()
        assert stalls.longest().cause == "events: the broker does not answer"
    assert stalls.longest() is None
