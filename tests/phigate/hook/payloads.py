"""What each host writes to a hook, after its published types and docs."""

import json
import uuid
from pathlib import Path

WORKSPACE = "/home/ann/project"


class ClaudeCode:
    name = "claude-code"

    def __init__(self):
        self.session = uuid.uuid4().hex

    def event(self, name, **fields):
        common = {"session_id": self.session, "transcript_path": "/dev/null", "cwd": WORKSPACE}
        return common | {"permission_mode": "default", "hook_event_name": name, **fields}

    def before(self, tool, **args):
        return self.event("PreToolUse", tool_name=tool, tool_input=args, tool_use_id=f"toolu_{uuid.uuid4().hex}")

    def shell(self, command):
        return self.before("Bash", command=command, description="a command")

    def edit(self, path):
        return self.before("Edit", file_path=f"{WORKSPACE}/{path}", old_string="a", new_string="b")

    def after(self, call, status=0):
        if status:
            return call | {"hook_event_name": "PostToolUseFailure", "error": f"Exit code {status}"}
        response = {"stdout": "done", "stderr": "", "interrupted": False}
        return call | {"hook_event_name": "PostToolUse", "tool_response": response}

    def prompt(self, text):
        return self.event("UserPromptSubmit", prompt=text)


class Codex(ClaudeCode):
    name = "codex"

    def shell(self, command):
        return self.before("Bash", command=command)

    def patch(self, *lines):
        return self.before("apply_patch", command="\n".join(["*** Begin Patch", *lines, "*** End Patch"]))

    def edit(self, path):
        return self.patch(f"*** Update File: {path}", "@@", "-a", "+b")

    def after(self, call, status=0):
        item = {"type": "CommandExecution", "id": call["tool_use_id"], "exit_code": status}
        (transcript := Path("rollout.jsonl").absolute()).write_text(json.dumps({"payload": {"item": item}}))
        return call | {"hook_event_name": "PostToolUse", "tool_response": "done", "transcript_path": str(transcript)}


class Gemini(ClaudeCode):
    name = "gemini"

    def before(self, tool, **args):
        return self.event("BeforeTool", tool_name=tool, tool_input=args)

    def shell(self, command):
        return self.before("run_shell_command", command=command)

    def edit(self, path):
        return self.before("replace", file_path=path, old_string="a", new_string="b")

    def after(self, call, status=0):
        text = "Output: done\n" + (f"Exit Code: {status}\n" if status else "") + "Process Group PGID: 7"
        response = {"llmContent": f"<untrusted_context>\n{text}\n</untrusted_context>", "returnDisplay": "done"}
        return call | {"hook_event_name": "AfterTool", "tool_response": response}

    def prompt(self, text):
        return self.event("BeforeAgent", prompt=text)


class Cursor(ClaudeCode):
    name = "cursor"

    def event(self, name, **fields):
        common = {"conversation_id": self.session, "cursor_version": "3.7", "workspace_roots": [WORKSPACE], "cwd": ""}
        return common | {"hook_event_name": name, **fields}

    def before(self, tool, **args):
        return self.event("preToolUse", tool_name=tool, tool_input=args, tool_use_id=f"call_1\nfc_{uuid.uuid4().hex}")

    def shell(self, command):
        return self.before("Shell", command=command, working_directory=WORKSPACE)

    def edit(self, path):
        return self.before("StrReplace", path=f"{WORKSPACE}/{path}", old_string="a", new_string="b")

    def after(self, call, status=0):
        return call | {"hook_event_name": "postToolUse", "tool_output": json.dumps({"exitCode": status, "output": ""})}

    def prompt(self, text):
        return self.event("beforeSubmitPrompt", prompt=text)


AGENTS = [ClaudeCode, Codex, Gemini, Cursor]
