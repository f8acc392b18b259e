"""JSON-RPC messages, and the few fields of MCP that the proxy reads.

Messages stay plain dicts, so that the methods and fields of any revision pass through.
"""

import json
from typing import Any

Frame = dict[str, Any]
RequestId = str | int | float

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
CONNECTION_CLOSED = -32000
REQUEST_TIMEOUT = -32001
CANCELLED = "notifications/cancelled"
MESSAGE_BYTES = 128 * 1024 * 1024

_VERSION = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


def loads(line: bytes) -> Any:
    """Raises ValueError. Not orjson, which would round a long integer on its way through."""
    try:
        return json.loads(line.decode("utf-8-sig", errors="replace"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def dumps(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def part(value: Any, *path: str) -> dict[str, Any]:
    """The object at this path, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def as_id(value: Any) -> RequestId | None:
    return value if isinstance(value, RequestId) and not isinstance(value, bool) else None


def stateless_version(request: Frame) -> str | None:
    """The revision that a request names. From 2026-07-28 each one does, as there is no `initialize`."""
    version = part(request, "params", "_meta").get(_VERSION)
    return version if isinstance(version, str) else None


def capabilities(request: Frame) -> dict[str, Any]:
    """What the client says that it can do, in `initialize` or in a stateless request."""
    return part(request, "params", "_meta", _CAPABILITIES) or part(request, "params", "capabilities")


def result(request: Frame, fields: dict[str, Any]) -> Frame:
    tag = {"resultType": "complete"} if stateless_version(request) else {}
    return {"jsonrpc": "2.0", "id": request["id"], "result": tag | fields}


def tool_error(request: Frame, text: str) -> Frame:
    """A result, since clients show only results to the model. But one that asked for a task can read no such result."""
    if isinstance(part(request, "params").get("task"), dict):
        return error(request["id"], INTERNAL_ERROR, text)
    return result(request, {"content": [{"type": "text", "text": text}], "isError": True})


def error(request_id: RequestId | None, code: int, message: str) -> Frame:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def cancellation(request_id: RequestId, reason: str) -> Frame:
    return {"jsonrpc": "2.0", "method": CANCELLED, "params": {"requestId": request_id, "reason": reason}}
