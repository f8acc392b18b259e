import json
from base64 import b64decode

import pytest

from phigate.models.events import Claim
from phigate.models.policy.model import Policy
from phigate.models.wire import InvalidEvent, parse_event
from phigate.scoring.engine import Engine
from tests.scoring.fleet import Fleet, belief

SHORT = {"id": "long", "require": "size(args.password) > 10", "message": "${args.password} is too short"}


def test_a_reason_hides_an_argument_and_can_still_be_approved():
    fleet = Fleet(redact=["password"], tools={"work": {"rules": [SHORT]}})
    blocked = fleet.act(args={"password": "hunter2"})
    assert blocked.reasons[0].message == "[redacted] is too short"
    assert b"hunter2" not in fleet.engine.decision("w", blocked.action)
    assert fleet.approve(blocked).allowed


def test_a_reason_hides_the_stored_value_of_an_attribute():
    fleet = Fleet(redact=["password"])
    fleet.claim("user:1", password="stored-one")
    blocked = fleet.act(reliesOn=[belief("user:1", "password", value="believed-one")])
    assert blocked.reasons[0].message == 'password of user:1 is "[redacted]", not "[redacted]"'


def test_an_alert_hides_the_value_that_breaks_a_constraint():
    unique = {"id": "one", "severity": "critical", "kind": "user", "groupBy": "ssn", "atMost": 1}
    engine = Engine(Policy.model_validate({"redact": ["ssn"], "constraints": [unique]}))
    for name in ("user:1", "user:2"):
        out = engine.step(Claim(world="w", id=name, entity=name, attributes={"ssn": "078-05-1120"}, source="s"), 0.0)
    (alert,) = [output.body for output in out if b'"violation"' in output.body]
    assert b"[redacted]" in alert and b"078-05" not in alert


@pytest.mark.parametrize(
    "args",
    ['{"password": "hunter2"}, "lease": "hunter2"', '"{\\"password\\": \\"hunter2\\"}"', '{"password": "hunter2"'],
    ids=["quoted elsewhere", "JSON in a string", "not JSON"],
)
def test_a_refusal_hides_an_argument_and_keeps_the_bytes(args):
    raw = f'{{"type": "action", "world": "w", "id": "a", "session": "s", "agent": "a", "name": "t", "args": {args}}}'
    with pytest.raises(InvalidEvent) as refused:
        parse_event(raw.encode())
    reject, block = Engine(Policy(redact=["password"])).refuse(raw.encode(), refused.value, 0.0)
    assert b"hunter2" not in reject.body + block.body
    assert b64decode(json.loads(reject.body)["bytes"]).decode() == raw
