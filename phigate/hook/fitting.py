"""Fits what a host says into events. Replay does the same with a transcript, so both give the same decisions."""

import json
from collections.abc import Iterator
from typing import Any

from phigate.hook.tools import FILE_TOOLS, ToolUse
from phigate.models import limits

_ARGS_BYTES = limits.EVENT_BYTES - 16 * 1024
_LONG_TEXT = 4096


def action_fields(use: ToolUse, host: str, workspace: str, home: str) -> dict[str, Any]:
    """An action's `name`, `args` and `context`."""
    context: dict[str, Any] = {"cwd": use.cwd, "workspace": workspace, "home": home, "host": host}
    args = use.args
    if use.name in FILE_TOOLS and len(encoded(args)) > _ARGS_BYTES:
        # A large file may be written. Rules that read its text then fail, since the text is missing.
        context["omitted"] = [name for name, value in args.items() if len(encoded(value)) > _LONG_TEXT]
        args = {name: value for name, value in args.items() if name not in context["omitted"]}
    return {"name": use.name, "args": args, "context": context}


def message_texts(text: str) -> Iterator[str]:
    """What a user said, cut between words into as many messages as its length needs."""
    start = 0
    while start < len(text):
        end = start + limits.TEXT_LENGTH
        if end < len(text):
            end = max(text.rfind(" ", start, end), text.rfind("\n", start, end)) + 1 or end
        yield text[start:end]
        start = end


def encoded(data: object) -> bytes:
    """As JSON. JavaScript hosts can cut text in the middle of a character, whose half is sent as `?`."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
