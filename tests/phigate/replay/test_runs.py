import json

import pytest

from phigate.models.errors import InputError
from phigate.replay import run_events


def calls(*ids, arguments="{}"):
    made = [{"id": id, "type": "function", "function": {"name": "t", "arguments": arguments}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": made}


def answer(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def events_of(*messages):
    return run_events({"id": "r", "messages": list(messages)})


def results(*messages):
    return {event["action"]: event["result"] for event in events_of(*messages) if event["type"] == "outcome"}


def test_a_run_is_its_own_world_and_session_with_calls_counted_from_zero():
    actions = events_of({"role": "user", "content": "hi"}, calls("a", arguments='{"n": 1}'), calls("b"))
    assert [(a["id"], a["world"], a["session"], a["args"]) for a in actions] == [
        ("r/0", "r", "r", {"n": 1}),
        ("r/1", "r", "r", {}),
    ]


def test_what_the_user_said_comes_in_pieces_that_an_event_can_hold():
    said = "word " * 10_000
    events = run_events({"messages": [{"role": "user", "content": said}, calls("a")]}, messages=True)
    assert [event["id"] for event in events] == ["run/message-0", "run/message-1", "run/0"]
    assert events[0]["text"].endswith(" ") and events[0]["text"] + events[1]["text"] == said


def test_parallel_calls_are_all_proposed_before_their_answers_in_any_order():
    messages = calls("a", "b"), answer("b", "2"), answer("a", "1")
    assert [event["type"] for event in events_of(*messages)] == ["action", "action", "outcome", "outcome"]
    assert results(*messages) == {"r/0": 1, "r/1": 2}


def test_a_repeated_id_is_paired_with_the_nearest_call():
    assert results(calls("a"), calls("a", "a"), answer("a", "1"), answer("a", "2")) == {"r/1": 1, "r/2": 2}


def test_the_older_function_call_form_is_read():
    call = {"role": "assistant", "function_call": {"name": "t", "arguments": ""}}
    assert results(call, {"role": "function", "name": "t", "content": "1"}) == {"r/0": 1}


def test_an_answer_to_no_call_is_ignored():
    assert events_of(answer("a", "1")) == []


@pytest.mark.parametrize(
    ("content", "ok", "result"),
    [
        ('{"a": 1}', True, {"a": 1}),
        ("done", True, "done"),
        ("", True, ""),
        (None, True, None),
        ({"a": 1}, True, {"a": 1}),
        ([{"type": "text", "text": '{"a":'}, {"type": "text", "text": " 1}"}], True, {"a": 1}),
        ("1" * 30, True, "1" * 30),
        ("NaN", True, "NaN"),
        ("No Error", True, "No Error"),
        ("Error: not found", False, "Error: not found"),
        (" error: not found", False, " error: not found"),
    ],
)
def test_a_tool_message_is_the_calls_outcome(content, ok, result):
    outcome = events_of(calls("a"), answer("a", content))[1]
    assert (outcome["ok"], outcome["result"]) == (ok, result)


@pytest.mark.parametrize("arguments", ['{"n": ', "[1]", '{"n": NaN}', "[" * 40 + "]" * 40])
def test_bad_arguments_keep_their_number_and_lose_no_later_call(arguments):
    assert results(calls("a", arguments=arguments), answer("a", "1"), calls("b"), answer("b", "2")) == {"r/1": 2}


def test_content_too_deep_to_send_is_still_an_outcome():
    deep = json.loads("[" * 300 + "]" * 300)
    assert events_of(calls("a"), answer("a", deep))[1]["ok"] is True


@pytest.mark.parametrize(
    "run",
    [
        [],
        {"id": "r"},
        {"id": [], "messages": []},
        {"id": "r", "messages": ["hi"]},
        {"id": "r", "messages": [{"role": "assistant", "tool_calls": "t"}]},
    ],
)
def test_a_malformed_run_is_refused(run):
    with pytest.raises(InputError):
        run_events(run)
