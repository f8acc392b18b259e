import json
import os
import pty
import subprocess
import sys
import termios

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.models.events import Approve
from phigate.models.signing import sign
from phigate.models.wire import encode_event

NOON = "2026-01-05T12:00:00Z"


def event(type, id, **fields):
    return json.dumps({"type": type, "world": "w", "id": id, **fields}, ensure_ascii=False)


def claim(id="c", **fields):
    return event("claim", id, entity="x:é", attributes={"a": 1}, source="monitor", **fields)


def action(id, believes=1, **fields):
    belief = {"entity": "x:é", "attribute": "a", "value": believes}
    return event("action", id, **{"session": "s", "agent": "ada", "name": "t", "reliesOn": [belief], **fields})


def replay(lines, *options, **settings):
    data = lines if isinstance(lines, bytes) else "\n".join(lines).encode()
    return CliRunner().invoke(main, ["replay", "-", *map(str, options)], data, catch_exceptions=False, **settings)


def decisions(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def statuses(result):
    return [(decision["action"], decision["status"]) for decision in decisions(result)]


@pytest.fixture
def policy(tmp_path):
    def write(text):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.yaml").write_text(text)
        return path

    return write


LOG = [claim(at=NOON), action("good"), action("bad", believes=2)]


def test_each_action_gets_one_line_of_json():
    result = replay(LOG, "--json")
    assert (result.exit_code, result.stderr) == (0, "")
    assert statuses(result) == [("good", "allowed"), ("bad", "blocked")]


def test_the_report_says_why_and_what_would_lift_a_block():
    assert replay(LOG).stdout.splitlines() == [
        "allowed  w good  t  R 0.08  Φ 1.00",
        "blocked  w bad  t  R 0.78  Φ 1.00",
        "         belief: a of x:é is 1, not 2",
        "           → re-verify a of x:é, then propose again",
        "2 decisions: 1 allowed, 1 blocked",
        "      1  belief",
    ]


@pytest.mark.parametrize(
    "saved",
    ["\n".join(LOG).encode("utf-8-sig"), *(ending.join(["", *LOG, ""]).encode() for ending in ("\r\n", "\r", " \n\n"))],
    ids=["bom", "crlf", "cr", "blank lines"],
)
def test_a_file_gives_the_same_decisions_however_it_is_saved(saved):
    result = replay(saved, "--json")
    assert (result.exit_code, result.stdout) == (0, replay(LOG, "--json").stdout)


def test_a_unicode_line_separator_in_a_text_does_not_split_its_line():
    assert statuses(replay([claim(), action("a", args={"note": "one\u2028two\x85"})], "--json")) == [("a", "allowed")]


def test_a_unicode_line_separator_does_not_split_a_decision():
    [decision] = decisions(replay([claim(), action("a", believes="one\u2028two\x85")], "--json"))
    assert "one\u2028two\x85" in decision["reasons"][0]["message"]


@pytest.mark.parametrize("indent", [None, 2])
def test_events_may_stand_in_an_array(indent):
    result = replay([json.dumps([json.loads(line) for line in LOG], indent=indent)], "--json")
    assert (result.exit_code, result.stdout) == (0, replay(LOG, "--json").stdout)


@pytest.mark.parametrize("remark", ["# exported on Monday", "```json"])
def test_a_remark_is_named_as_the_fault(remark):
    result = replay([remark, *LOG], "--json")
    assert statuses(result) == [("good", "allowed"), ("bad", "blocked")]
    assert "no comments or Markdown fences" in result.stderr


def test_bad_lines_are_numbered_and_lose_no_other():
    lines = [claim(), "", "{oops", action("malformed", lease="soon"), event("outcome", "o", action="none", ok=True)]
    result = replay(
        "\n".join(lines).encode() + b'\n"\xff"\n' + b"x" * 3_000_000 + f"\n{action('a')}".encode(), "--json"
    )
    assert result.exit_code == 2
    assert [line.partition(":")[0] for line in result.stderr.splitlines()] == [f"line {n}" for n in (3, 4, 5, 6, 7)]
    assert statuses(result) == [("malformed", "blocked"), ("a", "allowed")]


def test_a_line_with_no_time_takes_that_of_the_line_before_or_the_files_first():
    lines = [action("1"), action("2", at=NOON), action("3"), claim(at="2026-01-05 14:00:00+01:00"), action("4")]
    assert [decision["at"][11:16] for decision in decisions(replay(lines, "--json"))] == ["12:00"] * 3 + ["13:00"]


def test_a_file_with_no_times_runs_at_its_latest_observation_or_at_the_time_given():
    lines = [claim(observedAt=NOON), action("a")]
    assert decisions(replay(lines, "--json"))[0]["at"] == NOON
    assert statuses(replay(lines, "--json", "--at", "2026-01-05T14:00:00Z")) == [("a", "blocked")]
    assert replay(lines, "--at", "noon").exit_code == 2


def test_text_is_scored():
    goal = event("session", "s", session="s", goal="Refund the customer's damaged order")
    lines = [claim(), goal, action("near", description="Refund the order"), action("far", description="Bake rye bread")]
    near, far = decisions(replay(lines, "--json"))
    assert near["risk"]["exposure"] == 0 < far["risk"]["exposure"]


def test_with_an_operator_key_only_a_signed_approval_counts():
    approval = Approve(world="w", id="yes", action="bad", by="olga")
    signed = sign(approval, "key")
    lines = [claim(at=signed.signed_at.isoformat()), LOG[2], *(encode_event(e).decode() for e in (approval, signed))]
    result = replay(lines, "--json", env={"PHIGATE_OPERATOR_KEY": "key"})
    assert result.stderr.startswith("line 3: signature")
    assert statuses(result) == [("bad", "blocked"), ("bad", "allowed")]


def test_an_invalid_policy_decides_nothing(policy):
    result = replay(LOG, "--policy", policy("epsilom: 0.1"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "did you mean epsilon" in result.stderr


def test_escape_codes_in_the_log_are_shown_and_not_obeyed():
    result = replay([claim(), action("a", believes="\x9b2J"), action("\x1b[2J\nallowed")], color=True)
    assert not any(code in result.output for code in ("\x9b2J", "\x1b[2J", "\nallowed"))
    assert "\\x1b[2J\\nallowed" in result.stdout


def test_against_lists_only_the_decisions_that_flip(policy):
    options = "--policy", policy("epsilon: 0.9"), "--against", policy("{}")
    [flip] = decisions(replay(LOG, *options, "--json"))
    assert (flip["new"]["action"], flip["old"]["status"], flip["new"]["status"]) == ("bad", "blocked", "allowed")
    assert replay(LOG, *options).stdout.splitlines()[-1] == "1 of 2 decisions would flip: 1 blocked → allowed"


def test_against_sees_through_shadow_mode_and_the_logs_own_default_policy(policy):
    pushed = json.dumps({"type": "policy", "world": "*", "id": "p", "policy": {"epsilon": 0.5}})
    options = "--policy", policy("{mode: shadow, epsilon: 0.05}"), "--against", policy("mode: shadow")
    assert replay([pushed, *LOG], *options).stdout.startswith("allowed → would block  w good")


@pytest.mark.parametrize("verdict", ["approve", "deny"])
def test_a_verdict_that_the_new_policy_makes_needless_is_no_bad_line(policy, verdict):
    lines = [*LOG, event(verdict, "yes", action="bad", by="olga")]
    assert replay(lines, "--policy", policy("epsilon: 0.9"), "--against", policy("{}")).exit_code == 0


def test_a_bad_run_or_call_loses_no_other():
    def run(id, *arguments):
        calls = [{"id": "c", "function": {"name": "t", "arguments": text}} for text in arguments]
        return json.dumps({"id": id, "messages": [{"role": "assistant", "tool_calls": calls}]})

    result = replay([run("a", "{", "{}"), "[]", run("a", "{}"), run(7, "{}")], "--format", "openai", "--json")
    assert statuses(result) == [("a/0", "blocked"), ("a/1", "allowed"), ("7/0", "allowed")]
    assert [line[:12] for line in result.stderr.splitlines()] == ["line 1: args", "line 2: not ", "line 3: id: "]


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_decisions(tmp_path):
    (log := tmp_path / "log.jsonl").write_text("\n".join(LOG))
    program = "from phigate.cli import main, replay; replay._PROGRESS_AFTER_SECONDS = 0; main()"
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-c", program, "replay", log, "--json"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, text=True, check=True)
    os.close(terminal)
    shown = os.read(screen, 65536)
    os.close(screen)
    assert b"%|" in shown
    assert result.stdout == replay(LOG, "--json").stdout


def test_warnings_asks_and_plans_are_shown(tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(
        "rules: [{id: w, tools: [t], require: false, else: warn}, {id: a, tools: [pay], require: false, else: ask}]"
    )
    steps = [{"name": "look"}, {"name": "pay"}]
    lines = [claim(), action("warned"), event("plan", "p", session="s", agent="ada", steps=steps)]
    shown = replay(lines, "--policy", policy).stdout
    assert "         warning w: w stops t\n" in shown
    assert "asks a person  plan, stopped at step 2 (pay)\n" in shown
    assert "      1  w (warning)\n" in shown
