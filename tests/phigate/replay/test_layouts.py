import io
import json

import pytest
from openai.types.chat import ChatCompletion
from openai.types.responses import Response

from phigate.models.wire import InvalidEvent
from phigate.replay import read_documents, read_log
from tests.phigate.replay import recordings
from tests.phigate.replay.recordings import RECORDINGS, SAID

SAVINGS = {
    "lines": lambda documents: "\n".join(map(json.dumps, documents)),
    "array": json.dumps,
    "indented array": lambda documents: json.dumps(documents, indent=2, ensure_ascii=False),
    "indented": lambda documents: "\ufeff" + "\r\n".join(json.dumps(d, indent="\t") for d in documents),
}
STORY = [
    ("message", SAID),
    ("get_order", {"order": 7}),
    (True, {"price": 40}),
    ("refund", {"order": 7, "amount": 900}),
    (False, "Error: over the price"),
]


def entries(*documents):
    text = documents[0] if isinstance(documents[0], str) else SAVINGS["lines"](documents)
    return list(read_log(read_documents(io.BytesIO(text.encode()))))


def gist(entry):
    if isinstance(event := entry.event, InvalidEvent):
        return f"line {entry.line}: {event}"
    if event.type == "outcome":
        return event.ok, event.result
    return ("message", event.text) if event.type == "message" else (event.name, event.args)


def story(*documents):
    return [gist(entry) for entry in entries(*documents)]


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("recording", RECORDINGS)
def test_every_layout_tells_the_same_story(recording, saving):
    assert story(SAVINGS[saving](recording())) == STORY


def test_spans_give_the_agent_and_the_times():
    read = entries(recordings.console_output())
    assert [gist(entry) for entry in read] == STORY
    assert read[1].event.agent == "clerk"
    assert 1e9 < read[0].now < read[1].now <= read[2].now < read[3].now


def test_a_tools_span_without_its_result_leaves_what_it_observes_unknown():
    span = {"traceId": "t", "spanId": "s", "name": "execute_tool get_order", "attributes": []}
    _, outcome = entries(span)
    assert (outcome.event.ok, outcome.event.incomplete) == (True, True)


def test_a_span_that_names_a_tool_and_no_operation_is_a_call():
    attributes = {"gen_ai.tool.name": "refund", "gen_ai.tool.call.arguments": '{"order": 7}'}
    assert story({"traceId": "t", "name": "running tool", "attributes": attributes})[0] == ("refund", {"order": 7})


def test_a_span_whose_messages_were_cut_loses_no_other_of_its_batch():
    (batch,) = recordings.otlp_tools_alone()
    cut = {"traceId": "t", "attributes": [{"key": "gen_ai.input.messages", "value": {"stringValue": '[{"role'}}]}
    batch["resourceSpans"][0]["scopeSpans"][0]["spans"].insert(0, cut)
    error, *told = story(batch)
    assert error.startswith("line 1: not a span") and told == STORY


@pytest.mark.parametrize(
    "broken",
    [
        {"type": "ai", "content": "", "tool_calls": "t"},
        {"type": "user", "sessionId": "s", "message": {"role": "assistant", "tool_calls": 3}},
        {"resourceSpans": 3},
        {"messages": [{"role": 3}]},
    ],
)
def test_a_broken_first_document_loses_no_other(broken):
    error, *told = story(broken, *recordings.openai_chat())
    assert error.startswith("line 1: ") and told == STORY


def test_runs_with_no_id_are_worlds_of_their_own():
    run = recordings.openai_chat()[0]["messages"]
    assert {entry.event.world for entry in entries(run, run, {"messages": run})} == {"run-1", "run-2", "run-3"}


def test_a_run_with_no_id_passes_over_a_name_that_is_taken():
    (run,) = recordings.openai_chat()
    assert {entry.event.world for entry in entries(run | {"id": "run-2"}, run)} == {"run-2", "run-3"}


def test_responses_that_name_the_one_before_are_one_run():
    said, _, get, got, _, refund, refused = recordings.responses_items()

    def exchange(id, previous, sent, output):
        reply = Response.construct(id=id, object="response", previous_response_id=previous, output=output)
        return {"request": {"input": [sent]}, "response": reply.to_dict(warnings=False)}

    other = exchange("x", None, {"role": "user", "content": "hello"}, [])
    log = exchange("a", None, said, [get]), other, exchange("b", "a", got, [refund]), exchange("c", "b", refused, [])
    assert story(*log) == [*STORY, ("message", "hello")]
    assert [entry.event.world for entry in entries(*log)] == [*["run-1"] * 5, "run-2"]


def test_a_reply_as_the_api_gives_it_is_read_beside_its_request():
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    choice = {"index": 0, "finish_reason": "tool_calls", "message": {"role": "assistant", "tool_calls": [call]}}
    reply = ChatCompletion(id="x", object="chat.completion", created=1, model="m", choices=[choice]).model_dump()
    assert story({"request": {"messages": [{"role": "user", "content": "go"}]}, "response": reply}) == [
        ("message", "go"),
        ("refund", {}),
    ]


def test_the_tools_that_openai_runs_itself_are_calls_too():
    output = [
        {"type": "mcp_call", "id": "1", "server_label": "s", "name": "pay", "arguments": '{"n": 1}', "error": "no"},
        {"type": "web_search_call", "id": "2", "status": "completed", "action": {"type": "search", "query": "q"}},
        {"type": "custom_tool_call", "call_id": "3", "name": "sql", "input": "select 1"},
    ]
    reply = Response.construct(id="resp_1", object="response", output=output).to_dict(warnings=False)
    assert story(reply) == [
        *(("pay", {"n": 1}), (False, "no")),
        *(("web_search", {"type": "search", "query": "q"}), (True, None)),
        ("sql", {"input": "select 1"}),
    ]


@pytest.mark.parametrize(
    "document",
    [
        {"contents": [{"role": "model", "parts": [{"functionCall": {"name": "t", "args": {}}}]}]},
        {"role": "model", "parts": [{"functionCall": {"name": "t", "args": {}}}]},
        {"messages": [{"role": "assistant", "content": [{"toolUse": {"name": "t", "input": {}}}]}]},
        {"messages": [{"role": "assistant", "content": [{"type": "tool-call", "toolName": "t"}]}]},
        {"messages": [{"role": "assistant", "content": '<tool_call>\n{"name": "t"}</tool_call>'}]},
        {"messages": [{"role": "assistant", "steps": ["t"]}, {"role": "tool", "content": "done"}]},
        {"messages": [], "toolCalls": [{"name": "t"}]},
        {"type": "tool_use", "sessionId": "s", "tool": "t"},
        {"type": "result", "tool_calls": [{"name": "t"}]},
        {"messages": [{"role": "assistant", "parts": [{"type": "tool-refund", "toolCallId": "c", "input": {}}]}]},
        {"role": "assistant", "tool": "refund", "arguments": {}},
        {"resourceSpans": [{"instrumentationLibrarySpans": [{"spans": [{"name": "execute_tool t"}]}]}]},
        {"conversations": [{"from": "function_call", "value": "t"}]},
        "tool,args\nrefund,900",
    ],
)
def test_a_call_in_an_unknown_layout_is_one_error_that_names_the_known_ones(document):
    (error,) = story(document)
    assert error.startswith("line 1: ") and "Anthropic messages" in error and "\n" not in error


def test_spans_that_show_no_call_are_an_error():
    (error,) = story({"traceId": "t", "name": "refund", "attributes": {"tool.name": "refund"}})
    assert "no span is an execute_tool span" in error


def test_a_conversation_without_calls_is_no_error():
    assert story({"messages": [{"role": "assistant", "content": 'Write "tool_calls": [{"a": 1}]'}]}) == []


def test_a_broken_item_of_an_array_loses_no_other():
    runs = [{"id": name} | recordings.openai_chat()[0] for name in "abc"]
    text = json.dumps(runs, indent=2).replace('"id": "b",', '"id": "b"')
    read = entries(text)
    (error,) = [gist(entry) for entry in read if isinstance(entry.event, InvalidEvent)]
    broken = len(text.partition('"b"')[0].splitlines())
    assert f"line {broken + 1}, column" in error
    assert {entry.event.world for entry in read} == {"a", None, "c"}


@pytest.mark.parametrize("cut", [2, 30])
def test_an_array_that_was_cut_off_keeps_its_whole_items_and_says_so(cut):
    told = story(json.dumps(recordings.openai_chat() * 2, indent=2)[:-cut])
    assert told[:5] == STORY and "not valid JSON" in told[-1]
