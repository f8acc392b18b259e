import json

import pytest

from phigate.hook.hosts import HOSTS
from phigate.hook.tools import uses_of
from phigate.models.errors import InputError

PATCH = """*** Begin Patch
*** Add File: docs/new page.md
+*** Delete File: only/content
*** Update File: a.py\r
*** Move to: ../b.py
  *** Delete File: /etc/hosts
*** End Patch"""


def files(uses):
    return [(use.name, use.args.get("file_path")) for use in uses]


def test_a_patch_is_one_use_for_each_file_that_it_names():
    named = [("Write", "/p/docs/new page.md"), ("Edit", "/p/a.py"), ("Write", "/b.py"), ("Delete", "/etc/hosts")]
    assert files(uses_of("apply_patch", {"command": PATCH}, "/p")) == named
    assert files(uses_of("Bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}, "/p")) == [("Bash", None), *named]


@pytest.mark.parametrize(
    ("tool", "args", "expected"),
    [
        ("NotebookEdit", {"notebook_path": "/p/a.ipynb"}, [("Edit", "/p/a.ipynb")]),
        ("write_file", {"file_path": "x/../../a"}, [("Write", "/a")]),
        ("Delete", {"path": "a"}, [("Delete", "/p/a")]),
        ("read_many_files", {"include": ["a", ".env"]}, [("Read", "/p/a"), ("Read", "/p/.env")]),
        ("TodoWrite", {"todos": []}, [("TodoWrite", None)]),
    ],
)
def test_a_hosts_tool_gets_the_presets_name_and_an_absolute_path(tool, args, expected):
    assert files(uses_of(tool, args, "/p")) == expected


@pytest.mark.parametrize(("given", "seen"), [(None, {}), ("", {}), ("src", {"path": "/p/src"})])
def test_a_search_has_a_path_only_if_one_was_named(given, seen):
    assert uses_of("Grep", {"pattern": "x", "path": given}, "/p")[0].args == {"pattern": "x"} | seen


def test_a_command_is_one_string_and_runs_in_its_own_folder():
    (use,) = uses_of("shell", {"command": ["bash", "-lc", "ls 'a b'"], "workdir": "../q"}, "/p")
    assert (use.name, use.args["command"], use.cwd) == ("Bash", """bash -lc 'ls '"'"'a b'"'"''""", "/q")
    assert uses_of("Monitor", {"command": "tail -f log"}, "/p")[0].name == "Bash"


@pytest.mark.parametrize(
    ("tool", "args"), [("Bash", {}), ("Edit", {"file_path": 3}), ("apply_patch", {"command": "x"})]
)
def test_a_call_without_what_the_rules_read_is_refused(tool, args):
    with pytest.raises(InputError):
        uses_of(tool, args, "/p")


@pytest.mark.parametrize(
    ("host", "tool", "fields", "ok"),
    [
        ("claude-code", "Bash", {"tool_response": {"stdout": "", "backgroundTaskId": "b1"}}, None),
        ("claude-code", "Bash", {"hook_event_name": "PostToolUseFailure", "error": "x", "is_interrupt": True}, None),
        ("claude-code", "mcp__a__b", {"tool_response": {"content": [], "isError": True}}, False),
        ("codex", "Bash", {"tool_response": "3 failed\nExit code: 0\n"}, None),
        ("codex", "apply_patch", {"tool_response": "Success. Updated the following files:\nM a.py"}, True),
        ("gemini", "Bash", {"tool_response": {"llmContent": "Command moved to background (PID: 7)."}}, None),
        ("gemini", "Bash", {"tool_response": {"llmContent": "Output: (empty)\nSignal: 9"}}, None),
        ("gemini", "Read", {"tool_response": {"llmContent": "Error: the first line of a log"}}, True),
        ("gemini", "Edit", {"tool_response": {"llmContent": "no match", "error": {"message": "no match"}}}, False),
        ("cursor", "Bash", {"hook_event_name": "postToolUseFailure", "failure_type": "timeout"}, None),
        ("cursor", "Edit", {"hook_event_name": "postToolUseFailure", "failure_type": "permission_denied"}, False),
    ],
)
def test_success_is_reported_only_where_the_host_vouches_for_it(host, tool, fields, ok):
    after = next(event for event, moment in HOSTS[host].events.items() if moment == "after")
    assert HOSTS[host].outcome({"hook_event_name": after} | fields, tool).ok is ok


@pytest.mark.parametrize(("call", "ok"), [("passed", True), ("failed", False), ("running", None)])
def test_codex_has_a_commands_exit_status_in_its_transcript(call, ok, tmp_path):
    items = [{"type": "CommandExecution", "id": id, "exit_code": code} for id, code in (("passed", 0), ("failed", 2))]
    lines = [json.dumps({"type": "event_msg", "payload": {"type": "item_completed", "item": item}}) for item in items]
    (transcript := tmp_path / "rollout.jsonl").write_text("\n".join([*lines, '{"payload": {"call_id": "running"']))
    payload = {"transcript_path": str(transcript), "tool_use_id": call, "tool_response": "3 tests"}
    assert HOSTS["codex"].outcome(payload, "Bash").ok is ok


def test_an_mcp_tool_has_one_name_and_one_result_in_gemini_too():
    content = [{"text": '<untrusted_context>\n{"status": "paid"}\n</untrusted_context>'}]
    payload = {"mcp_context": {"server_name": "shop", "tool_name": "get"}, "tool_response": {"llmContent": content}}
    assert HOSTS["gemini"].tool(payload) == "mcp__shop__get"
    assert HOSTS["gemini"].outcome(payload, "mcp__shop__get").result == {"status": "paid"}
