"""Reads Claude Code's transcripts and its `stream-json` output, as `phigate hook` would have seen the same calls."""

import re
from contextlib import suppress
from typing import Any

from phigate.hook.fitting import action_fields
from phigate.hook.hosts import HOSTS
from phigate.hook.tools import uses_of
from phigate.models.errors import InputError
from phigate.replay.entries import seconds_of
from phigate.replay.messages import Data, read_message, shows_a_call
from phigate.replay.runs import Answered, Called, Conversation, Happening, Spoken, Turn

_HOST = HOSTS["claude-code"]
_NOT_THE_USERS = ("isMeta", "isSidechain", "isCompactSummary", "isSynthetic", "parent_tool_use_id")
_OUTPUT_AS_PROMPT = re.compile(r"\s*<(local-command-std|bash-std|task-notification|system-reminder)")
_HOME = re.compile(r"/(home|Users)/[^/]+|/root\b")


def is_transcript_line(value: Any) -> bool:
    """Most lines are bookkeeping, of more types with each release."""
    if not isinstance(value, dict) or not isinstance(value.get("type"), str) or value.keys() & {"role", "messages"}:
        return False
    is_turn = value["type"] in ("user", "assistant") and isinstance(value.get("message"), dict)
    is_streamed = value.keys() >= {"session_id", "uuid"} or value["type"] == "result"
    return is_turn or is_streamed or not value.keys().isdisjoint(("sessionId", "leafUuid", "messageId"))


class CodingSession:
    """One session. Its workspace is the folder in which it began."""

    def __init__(self, name: str | None) -> None:
        self.run = Conversation(name)
        self.quoting_line: int | None = None
        """The first line of bookkeeping that shows a call. Such a line only quotes a turn, or a subagent's."""
        self._seen: set[str] = set()
        self._tools: dict[str, str] = {}
        self._workspace: str | None = None
        self._cwd: str | None = None

    def add(self, record: Data, line: int) -> None:
        """Raises InputError."""
        if isinstance(record.get("cwd"), str):
            self._cwd, self._workspace = record["cwd"], self._workspace or record["cwd"]
        if record["type"] not in ("user", "assistant"):
            if self.quoting_line is None and shows_a_call(record):
                self.quoting_line = line
            return
        # A resumed session repeats its earlier lines.
        if str(record.get("uuid")) in self._seen:
            return
        self._seen.update([str(record["uuid"])] if record.get("uuid") else [])
        happenings: list[Happening] = []
        for happening in read_message(record.get("message")):
            if isinstance(happening, Called):
                happenings.append(self._call(happening))
            elif isinstance(happening, Answered):
                happenings.append(self._answer(happening, record))
            elif _is_the_users(happening, record):
                happenings.append(happening)
        self.run.turns.append(Turn(happenings, line, seconds_of(record.get("timestamp"))))

    def _call(self, call: Called) -> Called:
        call = call._replace(agent=_HOST.name)
        if isinstance(call.name, str) and isinstance(call.args, dict) and self._cwd and self._workspace:
            home = _HOME.match(self._workspace)
            with suppress(InputError):
                use = uses_of(call.name, call.args, self._cwd)[0]
                call = call._replace(**action_fields(use, _HOST.name, self._workspace, home[0] if home else "/root"))
        self._tools[str(call.id)] = str(call.name)
        return call

    def _answer(self, answer: Answered, record: Data) -> Answered:
        content = record["message"].get("content")
        blocks = content if isinstance(content, list) else []
        results = [block for block in blocks if isinstance(block, dict) and "tool_use_id" in block]
        block = next((block for block in results if block["tool_use_id"] == answer.id), None)
        if block is None:
            return answer
        whole = record.get("toolUseResult", record.get("tool_use_result")) if len(results) == 1 else None
        payload = {
            "hook_event_name": "PostToolUseFailure" if block.get("is_error") else "PostToolUse",
            "error": block.get("content"),
            "tool_response": whole or block.get("content"),
        }
        return Answered(answer.id, _HOST.outcome(payload, self._tools.get(str(answer.id), "")))


def _is_the_users(said: Spoken, record: Data) -> bool:
    """Summaries, commands' output and other agents' messages also come in the user's role."""
    origin = record["origin"].get("kind") if isinstance(record.get("origin"), dict) else "human"
    return origin == "human" and not any(map(record.get, _NOT_THE_USERS)) and not _OUTPUT_AS_PROMPT.match(said.text)
