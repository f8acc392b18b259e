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
