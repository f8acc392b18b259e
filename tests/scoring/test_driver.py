import random

import orjson
import pytest

from phigate.models.policy.model import Policy
from phigate.scoring import step
from phigate.scoring.driver import Capacity, Driver, parse
from phigate.scoring.engine import Engine
from phigate.scoring.state.store import StoreError
from tests.scoring.fleet import POLICY, deploy, put
from tests.scoring.test_records import busy_log, new_engine


@pytest.fixture
def failing(monkeypatch):
    """The errors to raise once an event is applied, by its id."""
    errors, apply = {}, step.apply

    def faulty(world, event, *rest):
        result = apply(world, event, *rest)
        if event.id in errors:
            raise errors[event.id]
        return result

    monkeypatch.setattr(step, "apply", faulty)
    return errors


def act(driver, id, *effects):
    event = {"type": "action", "world": "w", "id": id, "session": id, "agent": "a", "name": "work", "effects": effects}
    return driver.step(parse(raw := orjson.dumps(event)), 1000.0, raw=raw)


def statuses(outputs):
    return [orjson.loads(body)["status"] for topic, _, body in outputs if topic == "decisions"]


@pytest.mark.parametrize("seed", range(4))
def test_a_step_that_fails_half_way_is_refused_and_the_rest_go_on_as_if_it_had_not_come(seed, failing):
    rng, log, steady = random.Random(seed), list(busy_log(seed, 200)), new_engine(seed)
    failing.update((event.id, RuntimeError()) for event, _ in log if event.type != "tick" and rng.random() < 0.05)
    driver, given, drained = Driver(new_engine(seed)), [], []
    for event, now in log:
        given += (outputs := driver.step(event, now))
        if event.id not in failing or b"the gate failed" not in b"".join(output.body for output in outputs):
            assert outputs == steady.step(event, now)
        else:
            assert statuses(outputs) == (["blocked"] if event.type == "action" else [])
        if rng.random() < 0.05:
            drained += driver.drain().outputs
    assert driver.failures
    assert drained + driver.drain().outputs == given
    assert list(driver.engine.dump()) == list(steady.dump())


def test_the_driver_of_a_gate_in_memory_recovers_too(failing):
    failing["broken"] = RuntimeError()
    driver = Driver.in_memory(Policy.model_validate(POLICY))
    outputs = [*act(driver, "broken", deploy(1)), *act(driver, "next", deploy(2)), *act(driver, "last", deploy(3))]
    assert statuses(outputs) == ["blocked", "allowed", "blocked"]


def test_an_event_whose_state_is_too_large_to_store_is_refused_before_its_allow_is_handed_over():
    driver = Driver(Engine(Policy.model_validate(POLICY)), Capacity(output=50_000, record=5_000))
    act(driver, "before", put("note:1", text="short"))
    act(driver, "large", deploy(1), put("note:2", text="long" * 2_000))
    act(driver, "after", deploy(2))
    changes, outputs, _ = driver.drain()
    assert statuses(outputs) == ["allowed", "blocked", "allowed"]
    assert not any(b"note:2" in key for key, _ in changes)


def test_a_fault_of_the_store_is_not_blamed_on_the_event(failing):
    failing["any"] = StoreError("full")
    with pytest.raises(StoreError):
        act(Driver.in_memory(), "any")
