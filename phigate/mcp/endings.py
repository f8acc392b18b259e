"""What a server's messages say of a tool call: that it has ended and how, or that it goes on."""

from typing import Any

from phigate.client.failures import MCP_CODES
from phigate.mcp.jsonrpc import PARSE_ERROR, Frame, part
from phigate.results import ToolResult, read_result

TASK_REQUESTS = ("tasks/get", "tasks/result", "tasks/cancel")
TASK_NOTIFICATIONS = ("notifications/tasks", "notifications/tasks/status")


def unknown(why: str) -> ToolResult:
    return ToolResult(None, {"error": why})


def of_response(response: Frame) -> ToolResult:
    """The outcome in a response to `tools/call` or `tasks/result`, or in a finished task."""
    if error := part(response, "error"):
        # What we send is JSON, so a parse error is about a reply that could not be read.
        unclear = error.get("code") in (*MCP_CODES, PARSE_ERROR)
        return read_result({"error": error.get("message")})._replace(ok=None if unclear else False)
    result = response.get("result")
    if not isinstance(result, dict) or result.get("resultType", "complete") != "complete":
        return unknown("the server's reply is no tool result")
    return read_result({key: result.get(key) for key in ("content", "structuredContent", "isError")})


def wants_input(response: Frame) -> bool:
    """Whether the client is to send the call again, with answers to the server's questions."""
    return part(response, "result").get("resultType") == "input_required"


def task_begun(response: Frame) -> str | None:
    """The id of the task that the server made of the call. 2025-11-25 nests the task, and the later extension not."""
    result = part(response, "result")
    task = (result if result.get("resultType") == "task" else part(result, "task")).get("taskId")
    return task if isinstance(task, str) else None


def of_task(task: dict[str, Any]) -> ToolResult | None:
    """The outcome in a task's state. In 2025-11-25 a completed task has none: `tasks/result` brings it."""
    match task.get("status"):
        case "completed" | "failed" if "result" in task or "error" in task:
            return of_response(task)
        case "failed":
            return read_result({"error": task.get("statusMessage")}, failed=True)
        case "cancelled":
            return unknown("the task was cancelled")
    return None
