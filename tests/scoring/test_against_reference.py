from dataclasses import asdict

import orjson
import pytest

from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.coherence import entity_coherence
from phigate.scoring.engine import Engine
from tests.scoring.random_logs import CONDITIONS, CONSTRAINTS, RandomLog, random_policy, to_bytes
from tests.scoring.reference import Reference


def assert_close(found, expected, place):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_close(found[key], value, f"{place}.{key}")
    elif isinstance(expected, str):
        assert found == expected, place
    else:
        assert abs(found - expected) <= 1e-9, f"{place}: {found} is not {expected}"


@pytest.mark.parametrize("seed", range(30))
def test_incremental_scores_equal_a_from_scratch_computation(seed):
    policy = random_policy(seed)
    constraints = [spec | {"share": share, "cap": spec.get("atMost", 0)} for spec, share in CONSTRAINTS]
    engine, reference = Engine(Policy.model_validate(policy), stored=False), Reference(policy, constraints, CONDITIONS)
    for event, now in RandomLog(seed, doubt=seed % 2 == 0).events(250):
        outputs = engine.step(parse_event(to_bytes(event)), now)
        decision = next((orjson.loads(output.body) for output in outputs if output.topic == "decisions"), None)
        expected = reference.apply(event, now, decision)
        if expected is not None:
            assert_close(decision, expected, event["id"])
            for entity in list(engine.worlds["w"].entities)[:2]:
                found, (score, terms, _) = (
                    entity_coherence(engine.worlds["w"], entity),
                    reference.coherence(None, entity),
                )
                assert_close(asdict(found), terms | {"score": score}, f"{event['id']} {entity}")
