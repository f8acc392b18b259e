"""Takes a tool's own data out of what frameworks and protocols put around it, and sees whether the tool failed."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from phigate.results.plain import Copier, LeftOut, checked, opened

ERROR_LENGTH = 4096

# "Error: no such order", but not "Errors: 0" or "error.log".
_ERROR_TEXT = re.compile(r"\s*error\b(?![-./]\w)", re.IGNORECASE)
_ERROR_FLAGS = ("isError", "is_error")
_STRUCTURED = ("structuredContent", "structured_content")
# A tool's own record may have a `content` or a `text` too. It is told from a wrapper by its other keys.
_MCP_KEYS = {"content", "_meta", "meta", "resultType", "result_type", *_STRUCTURED, *_ERROR_FLAGS}
_TEXT_BLOCK_KEYS = {"type", "text", "annotations", "citations", "cache_control", "_meta", "meta", "id", "extras"}
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_OTHER_BLOCKS = ("image", "image_url", "input_image", "audio", "file", "input_file", "document", "resource_link")


class ToolResult(NamedTuple):
    """The fields of an outcome event that say how a tool ended."""

    ok: bool | None
    result: Any = None
    incomplete: bool = False

    def fields(self) -> dict[str, Any]:
        """As JSON data. `incomplete` is there only if set, since a gate of the first release refuses it."""
        return {"ok": self.ok, "result": self.result} | ({"incomplete": True} if self.incomplete else {})


def read_result(output: Any, *, failed: bool = False) -> ToolResult:
    """What a tool returned, as data that fits an outcome event. `failed` is an error flag from outside the output.

    It takes any Python value or JSON data: JSON in a string, content blocks, an MCP result, an Anthropic `tool_result`
    or a LangChain tool message. It never raises.
    """
    reader, copier = _Unwrapper(), Copier()
    try:
        data = reader.data(output)
        ok = not (failed or reader.flagged or _is_error_text(data))
        result = copier.copy(data[:ERROR_LENGTH] if isinstance(data, str) and not ok else data)
    except (LeftOut, RecursionError):
        return ToolResult(not (failed or reader.flagged), incomplete=True)
    return ToolResult(ok, result, copier.incomplete)


class _Unwrapper:
    """Opens wrappers, however they nest. `flagged` then says whether one of them reported an error."""

    def __init__(self) -> None:
        self.flagged = False

    def data(self, output: Any) -> Any:
        value = opened(output)
        if isinstance(value, str):
            held = _json_in(value)
            return value if held is value else self.data(held)
        if (texts := _texts(value)) is not None:
            return self._of_texts(texts)
        if not isinstance(value, dict):
            return value
        self.flagged |= any(value.get(flag) is True for flag in _ERROR_FLAGS)
        if value.get("type") == "tool_result" and "tool_use_id" in value:
            return self.data(value.get("content"))
        if value.get("type") == "tool" and "tool_call_id" in value:
            return self._of_tool_message(value)
        return self._of_mcp_result(value) if _is_mcp_result(value) else value

    def _of_texts(self, texts: list[str]) -> Any:
        """Servers send a list as a block for each item, data beside a sentence about it, or one text in pieces."""
        if len(texts) == 1 or _is_error_text(texts[0]):
            return self.data("\n".join(texts))
        parts = [_json_in(text) for text in texts]
        if not any(isinstance(part, str) for part in parts):
            return parts
        for records in (_records([_json_in("".join(texts))]), _records(parts)):
            if records:
                return self.data(records[0]) if len(records) == 1 else records
        return "\n".join(texts)

    def _of_mcp_result(self, result: dict[str, Any]) -> Any:
        shown = self.data(result.get("content") or None)
        structured = next((result[key] for key in _STRUCTURED if result.get(key) is not None), None)
        if structured is None or self.flagged:
            return structured if shown is None else shown
        # MCP's Python SDK puts what is not an object under "result", and shows it without.
        if isinstance(structured, dict) and structured.keys() == {"result"}:
            inner = self.data(structured["result"])
            if inner in (shown, [shown]) or structured["result"] == _texts(result.get("content")):
                return inner
        return self.data(structured)

    def _of_tool_message(self, message: dict[str, Any]) -> Any:
        """A LangChain artifact is the tool's data, and the content is what the model is told of it."""
        self.flagged |= message.get("status") == "error"
        content, artifact = self.data(message.get("content")), message.get("artifact")
        if artifact is None or self.flagged or _is_error_text(content):
            return content
        with suppress(LeftOut):
            if isinstance(artifact := opened(artifact), dict) and _is_mcp_result(artifact):
                return self._of_mcp_result({"content": message.get("content")} | artifact)
            if isinstance(content, dict) and isinstance(artifact, dict):
                return content | artifact
            return content if _records([content]) else self.data(artifact)
        return content


def _is_error_text(data: Any) -> bool:
    return isinstance(data, str) and _ERROR_TEXT.match(data) is not None


def _is_mcp_result(value: dict[Any, Any]) -> bool:
    """Two of three signs, since MCP lets a server leave its flags out, and add keys of its own."""
    has_flags = any(key in value for key in (*_STRUCTURED, *_ERROR_FLAGS))
    has_blocks = _texts(value.get("content")) is not None
    return has_flags + has_blocks + (value.keys() <= _MCP_KEYS) >= 2


def _records(values: list[Any]) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _json_in(text: str) -> Any:
    """The JSON that a text holds, else the text. A number counts only if no digit is lost: "1.10" is a version."""
    try:
        # Not orjson, which refuses a whole text for one NaN and rounds long integers.
        held = json.loads(text.removeprefix("\ufeff"))
        if isinstance(held, int | float) and json.dumps(checked(held)) != text.strip():
            return text
    except (ValueError, RecursionError, LeftOut):
        return text
    return held


def _texts(value: Any) -> list[str] | None:
    """The texts of a content block or a list of them, or None if it is something else."""
    texts = []
    for item in value if isinstance(value, list) else [value]:
        try:
            block = opened(item)
        except LeftOut:
            return None
        if not isinstance(block, dict) or not isinstance(kind := block.get("type"), str):
            return None
        if kind in _TEXT_BLOCKS and block.keys() <= _TEXT_BLOCK_KEYS and isinstance(block.get("text"), str):
            texts.append(block["text"])
        elif kind == "resource" and isinstance(resource := block.get("resource"), dict):
            texts += [resource["text"]] if isinstance(resource.get("text"), str) else []
        elif kind not in _OTHER_BLOCKS:
            return None
    return texts or None
