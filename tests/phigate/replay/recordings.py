"""One conversation, saved by each SDK in its own way. Each function returns the documents of a file."""

import io
import json

from anthropic.types import Message
from google.protobuf.json_format import MessageToDict
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseReasoningItem
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

SAID = "Refund order 7, s'il vous plaît"
# The id, tool, arguments, result and success of each call.
CALLS = [
    ("c1", "get_order", {"order": 7}, '{"price": 40}', True),
    ("c2", "refund", {"order": 7, "amount": 900}, "Error: over the price", False),
]


def openai_chat():
    messages = [{"role": "system", "content": "Be kind"}, {"role": "user", "content": [{"type": "text", "text": SAID}]}]
    for id, name, args, result, _ in CALLS:
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        messages.append(ChatCompletionMessage(role="assistant", tool_calls=[call]).model_dump())
        messages.append({"role": "tool", "tool_call_id": id, "content": result})
    return [{"model": "m", "messages": [*messages, ChatCompletionMessage(role="assistant", content="No").model_dump()]}]


def openai_responses():
    items = [{"role": "user", "content": [{"type": "input_text", "text": SAID}]}]
    for id, name, args, result, _ in CALLS:
        call = ResponseFunctionToolCall(type="function_call", call_id=id, name=name, arguments=json.dumps(args))
        items += [ResponseReasoningItem(type="reasoning", id="r", summary=[]).model_dump(), call.model_dump()]
        items.append({"type": "function_call_output", "call_id": id, "output": result})
    return [{"model": "m", "input": items}]


def responses_items():
    return openai_responses()[0]["input"]


def responses_conversation():
    return [{"items": responses_items()}]


def anthropic_messages():
    messages = [{"role": "user", "content": SAID}]
    for id, name, args, result, ok in CALLS:
        content = [{"type": "text", "text": "One moment"}, {"type": "tool_use", "id": id, "name": name, "input": args}]
        usage = {"input_tokens": 1, "output_tokens": 1}
        reply = Message(id="m", type="message", role="assistant", model="m", content=content, usage=usage)
        answer = {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": result}]}
        messages += [reply.model_dump(), {"role": "user", "content": [answer | {"is_error": not ok}]}]
    return [{"system": "Be kind", "messages": messages}]


def _langchain():
    messages = [SystemMessage("Be kind"), HumanMessage(SAID)]
    for id, name, args, result, ok in CALLS:
        block = {"type": "tool_use", "id": id, "name": name, "input": args}
        messages.append(AIMessage([block], tool_calls=[{"id": id, "name": name, "args": args}]))
        messages.append(ToolMessage(result, tool_call_id=id, status="success" if ok else "error"))
    return [*messages, AIMessage("No")]


def langchain_dicts():
    return messages_to_dict(_langchain())


def langchain_dumps():
    return [dumpd({"messages": _langchain()})]


def langchain_models():
    return [[message.model_dump() for message in _langchain()]]


def traced(*, tools=True, messages=True, exporter=None):
    """The spans of an agent, with its tools' spans, its model's messages, or both."""
    provider, kept = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter or kept))
    span = provider.get_tracer("agent").start_as_current_span
    history = [{"role": "user", "parts": [{"type": "text", "content": SAID}]}]

    def chat(part):
        reply = {"role": "assistant", "parts": [part]}
        shown = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
        with span("chat m", attributes={"gen_ai.operation.name": "chat"} | (shown if messages else {})):
            history.append(reply)

    with span("invoke_agent", attributes={"gen_ai.agent.name": "clerk", "gen_ai.input.messages": json.dumps(history)}):
        for id, name, args, result, ok in CALLS:
            chat({"type": "tool_call", "id": id, "name": name, "arguments": args})
            named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, "gen_ai.tool.call.id": id}
            content = {"gen_ai.tool.call.arguments": json.dumps(args), "gen_ai.tool.call.result": result}
            if tools:
                with span(f"execute_tool {name}", attributes=named | ({} if messages else content)) as call:
                    call.set_status(StatusCode.OK if ok else StatusCode.ERROR)
            history.append({"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": result}]})
        chat({"type": "text", "content": "No"})
    return kept.get_finished_spans()


def otlp_batches():
    return [MessageToDict(encode_spans([span])) for span in traced()]


def otlp_tools_alone():
    return [MessageToDict(encode_spans(traced(messages=False)))]


def otlp_messages_alone():
    return [MessageToDict(encode_spans(traced(tools=False)))]


def printed_spans():
    return [json.loads(span.to_json()) for span in traced()]


def console_output():
    traced(exporter=ConsoleSpanExporter(out=(out := io.StringIO())))
    return out.getvalue()


RECORDINGS = [
    *(openai_chat, openai_responses, responses_items, responses_conversation, anthropic_messages),
    *(langchain_dicts, langchain_dumps, langchain_models),
    *(otlp_batches, otlp_tools_alone, otlp_messages_alone, printed_spans),
]
