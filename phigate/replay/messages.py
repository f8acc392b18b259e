"""Reads one message of OpenAI's chat or Responses API, of Anthropic's, of LangChain or of OpenTelemetry's GenAI.

Logs mix these, as when LangChain keeps Anthropic's content blocks, so each message is read by its own shape.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from phigate.models.errors import InputError
from phigate.replay.runs import Answered, Called, Happening, Spoken
from phigate.results import ToolResult, read_result

KNOWN_LAYOUTS = (
    "phigate's events, OpenAI chat, OpenAI Responses, Anthropic messages, Claude Code transcripts, LangChain messages"
    " and OpenTelemetry GenAI spans"
)
UNREAD_CALL = f"it holds a tool call in a layout that replay does not know; it knows {KNOWN_LAYOUTS}"

Data = dict[str, Any]

_LANGCHAIN_TYPE = re.compile(r"(human|ai|tool|function|system|chat|remove)(message(chunk)?)?", re.IGNORECASE)
_RESPONSES_TYPE = re.compile(r"\w+_call(_output)?|reasoning|compaction|item_reference|mcp_\w+|tool_search_output")
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "function_call")
_NO_ARGUMENTS = {"type", "id", "call_id", "status", "result", "results", "outputs"}
# In JSON: a key or a type that names a call, or a call that the model wrote as text. Quoted JSON does not match.
_SIGN_OF_A_CALL = re.compile(
    r'"(tool|function)[_-]?(use|call|invocation|request)s?": (\{"|\[\{|"[^"])'
    r'|"tool(_?name|CallId)?": "[^"]'
    r'|"(type|role|part_kind)": "[\w-]*(tool|function)[_-]?(use|call|invocation|request)s?"|<tool_call>(\\n| )*\{',
    re.IGNORECASE,
)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = str(value.get("type"))
    return "role" in value or _langchain(value) is not None or _RESPONSES_TYPE.fullmatch(kind) is not None


def read_message(message: Any) -> list[Happening]:
    """Raises InputError for what is no message, or has a tool call that would otherwise go unseen."""
    if not is_message(message):
        raise InputError(f'should be a message, such as an object with a "role"; replay knows {KNOWN_LAYOUTS}')
    message = _langchain(message) or message
    found = list(_of_message(message) if "role" in message else _of_responses_item(message))
    if not found and message.get("role") not in ("system", "developer") and shows_a_call(message):
        raise InputError(UNREAD_CALL)
    return found


def shows_a_call(data: Any) -> bool:
    """Whether JSON data looks as if it held a tool call, in whatever layout."""
    return _SIGN_OF_A_CALL.search(json.dumps(data)) is not None


def _langchain(message: Data) -> Data | None:
    """A message from `model_dump`, `messages_to_dict` or `dumpd`, with its fields at the top and a role."""
    kind, fields = message.get("type"), message.get("data", message)
    if kind == "constructor" and isinstance(path := message.get("id"), list) and path:
        kind, fields = path[-1], message.get("kwargs")
    if not (named := _LANGCHAIN_TYPE.fullmatch(str(kind))) or not isinstance(fields, dict) or "content" not in fields:
        return None
    kind, extras = named[1].lower(), _object(fields.get("additional_kwargs"))
    calls = [*_objects(fields, "tool_calls"), *_objects(fields, "invalid_tool_calls")]
    return (
        {"role": kind, "function_call": extras.get("function_call")}
        | fields
        | {
            "type": kind,
            "tool_calls": calls or extras.get("tool_calls"),
        }
    )


def _of_message(message: Data) -> Iterator[Happening]:
    if not isinstance(message["role"], str):
        raise InputError('its "role" should be text')
    role, content = message["role"].strip().lower(), message.get("content", message.get("parts"))
    blocks = [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []
    answers = [answer for block in blocks if (answer := _answer_in(block)) is not None]
    if role in ("tool", "function") and not any(block.get("type") == "tool_call_response" for block in blocks):
        # The reader looks at a LangChain message's status and artifact too.
        output = message if message.get("type") == "tool" and "tool_call_id" in message else content
        yield Answered(message.get("tool_call_id"), read_result(output))
    elif role in ("user", "human"):
        yield from answers
        yield from [Spoken(text)] if (text := _text(content)).strip() else []
    else:
        older = [{"function": message["function_call"]}] if message.get("function_call") else []
        listed = [_listed_call(call) for call in _objects(message, "tool_calls") or older]
        yield from listed
        for block in blocks:
            if (answer := _answer_in(block)) is not None:
                yield answer
            # LangChain lists a call, and also keeps the provider's block for it.
            elif block.get("type") in _CALL_BLOCKS and not (listed and "server" not in block["type"]):
                args = next((block[key] for key in ("input", "arguments", "args") if key in block), None)
                yield Called(block.get("call_id") or block.get("id"), block.get("name"), args)


def _listed_call(call: Data) -> Called:
    if isinstance(custom := call.get("custom"), dict):
        return Called(call.get("id"), custom.get("name"), {"input": custom.get("input")})
    function = _object(call.get("function", call))
    return Called(call.get("id"), function.get("name"), function.get("arguments", function.get("args")))


def _answer_in(block: Data) -> Answered | None:
    if block.get("type") == "tool_call_response":
        return Answered(block.get("id"), read_result(block.get("response", block.get("result"))))
    if str(block.get("type")).endswith("tool_result"):
        return Answered(block.get("tool_use_id"), read_result(block.get("content"), failed=bool(block.get("is_error"))))
    return None


def _of_responses_item(item: Data) -> Iterator[Happening]:
    kind, call_id = item["type"], item.get("call_id") or item.get("id")
    failed = item.get("status") == "failed" or bool(item.get("error"))
    if kind.endswith("_output"):
        yield Answered(call_id, read_result(item.get("output"), failed=failed))
    elif kind.endswith("_call"):
        yield Called(call_id, item.get("name", kind.removesuffix("_call")), _responses_arguments(item))
        # OpenAI ran this one itself, so no item answers it.
        if not item.get("call_id") and kind not in ("function_call", "custom_tool_call"):
            output = next(filter(None, map(item.get, ("error", "output", "results", "outputs"))), None)
            ended = failed or item.get("status") in (None, "completed")
            yield Answered(call_id, read_result(output, failed=failed) if ended else ToolResult(None))


def _responses_arguments(item: Data) -> Any:
    if item["type"] == "custom_tool_call":
        return {"input": item.get("input")}
    for key in ("arguments", "action", "operation"):
        if key in item:
            return item[key]
    return {key: value for key, value in item.items() if key not in _NO_ARGUMENTS and key != "name"}


def _text(content: Any) -> str:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict) and part.get("type") in ("text", "input_text"):
            part = part.get("text", part.get("content"))
        texts += [part] if isinstance(part, str) else []
    return "\n".join(texts)


def _objects(message: Data, key: str) -> list[Data]:
    listed = message.get(key) or []
    if not isinstance(listed, list) or not all(isinstance(item, dict) for item in listed):
        raise InputError(f"its {key} should be a list of objects")
    return listed


def _object(value: Any) -> Data:
    return value if isinstance(value, dict) else {}
