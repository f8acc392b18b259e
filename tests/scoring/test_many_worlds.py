"""No one call goes through all the worlds of a log, however large they are."""

import json

import pytest

from phigate.scoring.state import worlds
from phigate.web.readings import READINGS
from tests.scoring.fleet import Fleet, deploy, put

NAMES = [f"w{number}" for number in range(6)]
STRICT = {"constraints": [{"id": "low", "severity": "critical", "kind": "job", "never": "self.a0 > 0"}]}


@pytest.fixture(autouse=True)
def room_for_two_worlds(monkeypatch):
    monkeypatch.setattr(worlds, "SIZE_AT_ONCE", 16)


def fill(fleet, name, size=8):
    fleet.claim("job:1", options={"world": name}, **{f"a{number}": 1 for number in range(size)})


def filled(size=8):
    fleet = Fleet()
    for name in NAMES:
        fill(fleet, name, size)
    return fleet


def restart(fleet):
    fleet.engine.drain()
    fleet.engine.restored()


def send_due_ticks(fleet):
    names = fleet.engine.due(fleet.now)
    for name in names:
        fleet.send("tick", world=name)
    return names


def violated(fleet):
    return [alert.world for alert in fleet.alerts if alert.kind == "violation"]


@pytest.mark.parametrize(("size", "at_once"), [(2, 6), (8, 2), (100, 1)])
def test_after_a_restart_each_look_for_ticks_loads_as_many_worlds_as_fit(size, at_once):
    restart(fleet := filled(size))
    fleet.now += 100
    for done in range(0, len(NAMES), at_once):
        assert send_due_ticks(fleet) == NAMES[done : done + at_once]
        assert len(fleet.engine.worlds.resident) == done + at_once


def test_a_lease_in_memory_does_not_wait_for_the_worlds_that_must_be_loaded():
    restart(fleet := filled())
    fleet.act(deploy(1), lease=60)
    fleet.now += 100
    assert send_due_ticks(fleet) == ["w0", "w1", "w"]


def test_a_new_default_reaches_as_many_worlds_as_fit_in_its_step_and_in_each_round_of_ticks():
    fleet = filled()
    fleet.send("policy", world="*", policy=STRICT)
    for done in (2, 4, 6):
        assert violated(fleet) == NAMES[:done]
        send_due_ticks(fleet)


def test_a_world_that_a_new_default_has_not_reached_meets_it_before_its_next_event():
    fleet = filled()
    fleet.send("policy", world="*", policy=STRICT)
    assert "w5" not in violated(fleet)
    assert fleet.act(put("job:2", a0=1), world="w5").reasons[0].rule == "low"


def test_which_worlds_a_new_default_reaches_depends_neither_on_drains_nor_on_memory():
    runs = []
    for between in (lambda _: None, lambda fleet: fleet.engine.drain(), restart):
        fleet = filled(size=2)
        fill(fleet, "w1", 20)
        fleet.engine.drain()
        fill(fleet, "w0", 8)
        fleet.send("delete", world="w1", entity="job:1")
        fill(fleet, "w2", 20)
        between(fleet)
        runs.append((fleet.send("policy", world="*", policy=STRICT), dict(fleet.engine.dump())))
        assert violated(fleet) == ["w0", "w3", "w4", "w5"]
    assert runs[0] == runs[1] == runs[2]


def test_a_world_that_has_yet_to_take_up_a_new_default_is_shown_and_redacted_by_it():
    fleet = filled()
    fleet.send("policy", world="*", policy={"mode": "shadow", "redact": ["a0"]})
    assert fleet.engine.worlds["w5"].policy.mode == "enforce"
    assert json.loads(READINGS["policy"](fleet.engine, "w5"))["mode"] == "shadow"
    shown = [READINGS["entity"](fleet.engine, name, "job:1") for name in ("w0", "w5")]
    assert [b"redacted" in view for view in shown] == [True, True]
