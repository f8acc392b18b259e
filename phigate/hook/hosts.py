"""What differs between the hosts: their events, how they say that a tool failed, their answers and their settings.

To add a host, subclass Host and list it in HOSTS.
"""

import json
import os
import re
from contextlib import suppress
from typing import Any, ClassVar, Literal

from phigate.models.errors import InputError
from phigate.results import ToolResult, read_result

Payload = dict[str, Any]
"""The JSON object that a host writes to the hook's standard input."""

Moment = Literal["before", "after", "failed", "prompt"]
_TRANSCRIPT_TAIL = 4 << 20


class Host:
    """The protocol that Claude Code began and the others vary. In all of them, exit status 2 blocks a call."""

    name: ClassVar[str]
    events: ClassVar[dict[str, Moment]]
    settings_file: ClassVar[str]
    """Below the project's folder or the user's home."""
    home_variable: ClassVar[str | None] = None
    """The variable that moves the folder of the user's settings."""
    project_variable: ClassVar[str | None] = None
    after_install: ClassVar[str]

    def session(self, payload: Payload) -> str:
        return text_of(payload, "session_id")

    def call_id(self, payload: Payload) -> str | None:
        """Gemini CLI gives none, nor do older releases of Claude Code."""
        return payload.get("tool_use_id") or None

    def enclosing_call(self, payload: Payload) -> str | None:
        """The id of a call that the host has carried out as this one."""
        return None

    def tool(self, payload: Payload) -> str:
        return text_of(payload, "tool_name")

    def cwd(self, payload: Payload) -> str:
        return text_of(payload, "cwd")

    def workspace(self, payload: Payload, place: str) -> str:
        """The project's folder, for a call that works at `place`."""
        return os.environ.get(self.project_variable or "") or self.cwd(payload)

    def prompt(self, payload: Payload) -> str | None:
        """What the user said, if it was the user."""
        return payload.get("prompt")

    def outcome(self, payload: Payload, tool: str) -> ToolResult:
        raise NotImplementedError

    def can_ask(self, payload: Payload) -> bool:
        """Whether the host will put a question to its user, and not run the call without a yes."""
        return False

    def ask(self, reason: str) -> Payload:
        raise NotImplementedError

    def carry_on(self, moment: Moment | None, note: str = "") -> Payload | None:
        """The answer that leaves the host to its own permission rules. `note` is for the user."""
        return {"systemMessage": note} if note else None

    def block(self, reason: str) -> Payload | None:
        """What goes with exit status 2 and the reason on standard error."""
        return None

    def entry(self, command: str, seconds: int, moment: Moment) -> Payload:
        """The item of an event's list in the settings that runs the command for every tool."""
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}

    def required_settings(self) -> Payload:
        return {}


class ClaudeCode(Host):
    name = "claude-code"
    events: ClassVar[dict[str, Moment]] = {
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "failed",
        "UserPromptSubmit": "prompt",
    }
    settings_file = ".claude/settings.json"
    home_variable = "CLAUDE_CONFIG_DIR"
    project_variable = "CLAUDE_PROJECT_DIR"
    after_install = "Start a new session of Claude Code."

    def prompt(self, payload: Payload) -> str | None:
        # Other agents' messages, tasks' notices and what the agent scheduled for itself come as prompts too.
        return payload.get("prompt") if payload.get("source") in (None, "user", "sdk") else None

    def outcome(self, payload: Payload, tool: str) -> ToolResult:
        if self.events[payload["hook_event_name"]] == "failed":
            cut_short = payload.get("is_interrupt") or "timed out" in str(payload.get("error"))
            return _ended(payload.get("error"), None if cut_short else False)
        response = payload.get("tool_response")
        if tool == "Bash" and isinstance(response, dict):
            unfinished = any(map(response.get, ("interrupted", "backgroundTaskId", "taskId")))
            return _ended(response, None if unfinished else True)
        return _returned(response, tool)

    def can_ask(self, payload: Payload) -> bool:
        return payload.get("permission_mode") not in ("dontAsk", "bypassPermissions")

    def ask(self, reason: str) -> Payload:
        answer = {"hookEventName": "PreToolUse", "permissionDecision": "ask", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": answer}

    def entry(self, command: str, seconds: int, moment: Moment) -> Payload:
        entry = super().entry(command, seconds, moment)
        if moment == "before":
            entry["hooks"][0]["onFailure"] = "block"
        return entry


class Codex(Host):
    name = "codex"
    events: ClassVar[dict[str, Moment]] = {"PreToolUse": "before", "PostToolUse": "after", "UserPromptSubmit": "prompt"}
    settings_file = ".codex/hooks.json"
    home_variable = "CODEX_HOME"
    after_install = "Codex runs a hook only once you trust it: start Codex, and review it under /hooks."

    def enclosing_call(self, payload: Payload) -> str | None:
        return payload.get("parent_tool_use_id") if self.tool(payload) == "apply_patch" else None

    def workspace(self, payload: Payload, place: str) -> str:
        return str(payload.get("workspace_cwd") or self.cwd(payload))

    def outcome(self, payload: Payload, tool: str) -> ToolResult:
        response = payload.get("tool_response")
        if tool != "Bash":
            return _returned(response, tool)
        # Codex reports a failed command as it does any other, and mostly gives only what it printed.
        if (status := _codex_exit_code(payload)) is not None:
            return _ended(response, status == 0)
        header = r"(?:(?:Chunk ID|Wall time):.*\n)*(?:Exit code:|Process exited with code) (-?\d+)\n"
        stated = re.match(header, response) if isinstance(response, str) else None
        return _ended(response, stated[1] == "0") if stated else _by_exit_code(response, "exit_code")


class Gemini(Host):
    name = "gemini"
    events: ClassVar[dict[str, Moment]] = {"BeforeTool": "before", "AfterTool": "after", "BeforeAgent": "prompt"}
    settings_file = ".gemini/settings.json"
    project_variable = "GEMINI_PROJECT_DIR"
    after_install = "Start a new session of Gemini CLI, in a folder that it trusts."

    def tool(self, payload: Payload) -> str:
        if isinstance(mcp := payload.get("mcp_context"), dict):
            return f"mcp__{text_of(mcp, 'server_name')}__{text_of(mcp, 'tool_name')}"
        return super().tool(payload)

    def outcome(self, payload: Payload, tool: str) -> ToolResult:
        response = payload["tool_response"]
        text = _gemini_text(response.get("llmContent"))
        if response.get("error"):
            return _ended(text or response["error"], False)
        if tool != "Bash":
            return _returned(text, tool)
        # A command that ran to its end has "Output:" first, and what went wrong in the lines after its output.
        if not text.startswith("Output:") or re.search(r"^Signal: \w+$", text, re.MULTILINE):
            return _ended(text, None)
        return _ended(text, not re.search(r"^Exit Code: -?[1-9]\d*$", text, re.MULTILINE))

    def entry(self, command: str, seconds: int, moment: Moment) -> Payload:
        return {"hooks": [{"name": "phigate", "type": "command", "command": command, "timeout": 1000 * seconds}]}


class Cursor(Host):
    name = "cursor"
    events: ClassVar[dict[str, Moment]] = {
        "preToolUse": "before",
        "postToolUse": "after",
        "postToolUseFailure": "failed",
        "beforeSubmitPrompt": "prompt",
    }
    settings_file = ".cursor/hooks.json"
    after_install = "Cursor loads the file by itself, in a workspace that it trusts."

    def session(self, payload: Payload) -> str:
        return text_of(payload, "conversation_id")

    def tool(self, payload: Payload) -> str:
        # Cursor does not say which server an MCP tool belongs to.
        return re.sub("^MCP:", "mcp__unknown__", super().tool(payload))

    def cwd(self, payload: Payload) -> str:
        roots = payload.get("workspace_roots")
        return str(roots[0]) if roots and not payload.get("cwd") else super().cwd(payload)

    def workspace(self, payload: Payload, place: str) -> str:
        roots: list[str] = payload.get("workspace_roots") or [self.cwd(payload)]
        return next((root for root in roots if f"{place}/".startswith(f"{root.rstrip('/')}/")), roots[0])

    def outcome(self, payload: Payload, tool: str) -> ToolResult:
        if self.events[payload["hook_event_name"]] == "failed":
            cut_short = payload.get("is_interrupt") or payload.get("failure_type") == "timeout"
            return _ended(payload.get("error_message"), None if cut_short else False)
        output = payload.get("tool_output")
        return _by_exit_code(output, "exitCode") if tool == "Bash" else _returned(output, tool)

    def carry_on(self, moment: Moment | None, note: str = "") -> Payload:
        # With `failClosed`, Cursor takes silence for a failure.
        return {"permission": "allow"} if moment == "before" else {"continue": True} if moment == "prompt" else {}

    def block(self, reason: str) -> Payload:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def entry(self, command: str, seconds: int, moment: Moment) -> Payload:
        return {"command": command, "timeout": seconds} | ({"failClosed": True} if moment == "before" else {})

    def required_settings(self) -> Payload:
        return {"version": 1}


HOSTS = {host.name: host for host in (ClaudeCode(), Codex(), Gemini(), Cursor())}


def text_of(payload: Payload, key: str) -> str:
    """A field that the host must send."""
    if not isinstance(value := payload.get(key), str) or not value:
        raise InputError(f"the hook's input has no {key}")
    return value


def _ended(output: Any, ok: bool | None) -> ToolResult:
    return read_result(output, failed=ok is False)._replace(ok=ok)


def _returned(output: Any, tool: str) -> ToolResult:
    """A file that begins with "Error" was still read. Only an MCP tool reports a failure inside its result."""
    return read_result(output) if tool.startswith("mcp__") else _ended(output, True)


def _by_exit_code(output: Any, key: str) -> ToolResult:
    """Without an exit status, nobody knows how a command ended."""
    read = read_result(output)
    status = read.result.get(key) if isinstance(read.result, dict) else None
    return read._replace(ok=None if status is None else status == 0)


def _codex_exit_code(payload: Payload) -> int | None:
    """From the end of the session's transcript. Codex does not promise its layout, so None is always possible."""
    with suppress(OSError, LookupError, TypeError), open(str(payload["transcript_path"]), "rb") as transcript:
        transcript.seek(max(0, transcript.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL))
        call_id = json.dumps(payload["tool_use_id"]).encode()
        for line in reversed(transcript.readlines()):
            with suppress(ValueError, LookupError, TypeError):
                item = json.loads(line)["payload"]["item"] if call_id in line else {}
                if item["id"] == payload["tool_use_id"] and type(item["exit_code"]) is int:
                    return item["exit_code"]
    return None


def _gemini_text(content: Any) -> str:
    """The text of Gemini's parts, without the tag that marks it as untrusted."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(
        text.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>") for text in texts if text
    )
