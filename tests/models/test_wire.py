from datetime import UTC, datetime

import orjson
import pytest

from phigate.models.wire import InvalidEvent, digest, encode_event, parse_event

ACTION = {"type": "action", "world": "w", "id": "1", "session": "s", "agent": "a", "name": "n"}
LINK = {"op": "link", "from": "a:1", "relation": "REQUIRES", "to": "b:1"}


def parse(**fields):
    return parse_event(orjson.dumps(ACTION | fields))


@pytest.mark.parametrize(
    "at",
    [
        "2026-01-05T10:00:00Z",
        "2026-01-05t10:00:00z",
        "2026-01-05 10:00:00+00:00",
        "2026-01-05T11:00:00.000000000+0100",
        "2026-01-05 05:00:00 -0500",
        "20260105T100000Z",
        "2026-01-05 10:00:00 UTC",
        "2026-01-05 10:00",
    ],
)
def test_spellings_of_a_time_mean_the_same(at):
    assert parse(at=at).at == datetime(2026, 1, 5, 10, tzinfo=UTC)


def test_letter_case_in_enums_and_a_bom_do_not_matter():
    shouted = ACTION | {"type": "Action", "effects": [LINK | {"op": "LINK", "relation": "requires"}]}
    assert parse_event(b"\xef\xbb\xbf" + orjson.dumps(shouted) + b"\r\n") == parse(effects=[LINK])


def test_the_digest_is_that_of_the_content_and_never_changes():
    assert digest(parse()) == digest(parse(at="2026-01-05T10:00:00Z", effects=[], lease=0, sender="a"))
    assert digest(parse(args={"a": 1, "b": 2})) == digest(parse(args={"b": 2, "a": 1}))
    assert digest(parse(args={"a": 1})) != digest(parse(args={"a": True}))
    assert digest(parse(effects=[LINK])) != digest(parse(effects=[LINK | {"op": "unlink"}]))
    assert digest(parse()) == "e45fe79549513f5aae1780a0e91438c6"


def test_the_context_is_part_of_the_digest_and_the_trace_and_the_wait_are_not():
    assert digest(parse(traceparent="00-0af7-b7ad-01", waitUntil="2026-01-05T10:00:00Z", context={})) == digest(parse())
    assert digest(parse(context={"cwd": "/"})) != digest(parse())


def test_a_plan_comes_back_from_its_bytes_with_the_ops_of_its_effects():
    plan = {"type": "plan", "world": "w", "id": "1", "session": "s", "agent": "a"}
    event = parse_event(orjson.dumps(plan | {"steps": [{"name": "n", "effects": [LINK | {"op": "unlink"}]}]}))
    assert parse_event(encode_event(event)) == event


def test_believing_null_differs_from_believing_nothing():
    belief = {"entity": "a:1", "attribute": "x"}
    events = [parse(reliesOn=[belief]), parse(reliesOn=[belief | {"value": None}])]
    assert digest(events[0]) != digest(events[1])
    assert [parse_event(encode_event(event)) for event in events] == events


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("self.a +", "not valid CEL"),
        ("other.a", "undeclared reference"),
        ("1 + 1", "not true or false"),
        ("[self.s + self.s].all(a, [a + a].all(b, [b + b].all(c, c != '')))", "2 loops"),
    ],
)
def test_an_edge_condition_is_checked_on_arrival(when, cause):
    with pytest.raises(InvalidEvent, match=rf"effects\[0\].when: .*{cause}"):
        parse(effects=[LINK | {"when": when}])
