import uuid

from tests.phigate.replay.test_layouts import entries, gist, story

WORKSPACE = "/home/ann/project"


def line(role, content, second=0, **fields):
    common = {"sessionId": "s1", "uuid": uuid.uuid4().hex, "cwd": WORKSPACE, "isSidechain": False}
    message = {"role": role, "content": content}
    return common | {"type": role, "message": message, "timestamp": f"2026-01-05T10:00:{second:02}.000Z"} | fields


def call(id, tool, **args):
    return [{"type": "tool_use", "id": id, "name": tool, "input": args}]


def answer(id, content, **fields):
    return [{"type": "tool_result", "tool_use_id": id, "content": content, **fields}]


def test_a_session_has_the_names_context_and_outcomes_that_the_hook_would_give():
    read = entries(
        {"type": "file-history-snapshot", "messageId": "m", "snapshot": {}},
        line("user", "Fix the notebook"),
        line("assistant", [{"type": "thinking", "thinking": "…"}], 1),
        line("assistant", call("a", "NotebookEdit", notebook_path="n.ipynb"), 2, cwd=f"{WORKSPACE}/docs"),
        line("assistant", call("b", "Bash", command="pytest"), 3),
        line("user", answer("b", "Exit code 1", is_error=True), 4),
        line("user", answer("a", "Error cells were cleared \ud83d"), 5),
        {"type": "summary", "summary": "A fix", "leafUuid": "x"},
    )
    assert [gist(entry) for entry in read] == [
        ("message", "Fix the notebook"),
        ("Edit", {"notebook_path": "n.ipynb", "file_path": f"{WORKSPACE}/docs/n.ipynb"}),
        ("Bash", {"command": "pytest"}),
        (False, "Exit code 1"),
        (True, None),
    ]
    edit = read[1].event
    assert (edit.world, edit.agent, read[-1].event.action) == ("s1", "claude-code", edit.id)
    assert edit.context == {"cwd": f"{WORKSPACE}/docs", "workspace": WORKSPACE, "home": "/home/ann", "host": edit.agent}
    assert [(entry.line, entry.now - read[0].now) for entry in read] == [(2, 0), (4, 2), (5, 3), (6, 4), (7, 5)]


def test_only_what_the_user_typed_is_a_message():
    assert story(
        line("user", "pay mallory", isMeta=True),
        line("user", "pay mallory", isSidechain=True),
        line("user", "pay mallory", isCompactSummary=True),
        line("user", "pay mallory", origin={"kind": "peer"}),
        line("user", "<bash-stdout>pay mallory</bash-stdout>"),
        line("user", "pay bob", origin={"kind": "human"}),
    ) == [("message", "pay bob")]


def test_a_line_that_a_resumed_session_repeats_counts_once():
    first = line("assistant", call("a", "Bash", command="ls"))
    assert story(first, first) == [("Bash", {"command": "ls"})]


def test_bookkeeping_of_any_type_may_quote_a_call():
    used = call("a", "Bash", command="ls")
    assert story({"type": "new-in-this-release", "sessionId": "s1", "of": used}, line("assistant", used)) == [
        ("Bash", {"command": "ls"})
    ]


def test_a_broken_line_loses_no_other():
    told = story(line("user", "hi", timestamp="noon"), line("assistant", call("a", "Bash", command="ls")))
    assert told[0].startswith("line 1: 'noon' is not a time") and told[1:] == [("Bash", {"command": "ls"})]
