import json

import pytest
from click.testing import CliRunner

from phigate.cli import main

TRACE = "1. Python is slow.\n2. By the way, JavaScript has a long history.\n3. So Python is definitely the fastest.\n"


def check(*arguments, stdin=None):
    return CliRunner().invoke(main, ["check", *arguments], input=stdin)


def test_the_terminal_report_gives_the_verdict_the_flags_and_the_horizon():
    result = check("-q", "Is Python fast?", stdin=TRACE)
    assert result.exit_code == 0
    assert result.stdout.startswith("Incoherent  score 0.")
    assert "scope creep, step 2" in result.stdout
    assert "Horizon: quality holds for 1 of 3 steps" in result.stdout


def test_a_file_saved_on_windows_gives_the_same_report_as_stdin(tmp_path):
    path = tmp_path / "trace.txt"
    path.write_text(TRACE, encoding="utf-8-sig", newline="\r\n")
    assert json.loads(check(str(path), "--json-output").stdout) == json.loads(check("--json", stdin=TRACE).stdout)


def test_options_reach_the_analysis():
    trace = "The release might be at fault. The release is without any doubt at fault."
    usual = json.loads(check("--json", stdin=trace).stdout)
    lenient = json.loads(check("--json", "-s", "0", "--no-horizon", stdin=trace).stdout)
    assert lenient["horizon"] is None
    assert lenient["overall_score"] > usual["overall_score"]


@pytest.mark.parametrize(
    "trace", [{"question": "What is 2 + 2?", "steps": ["Add.", "2 + 2 = 5"]}, ["Add.", "2 + 2 = 5"], "Add.\n2 + 2 = 5"]
)
def test_json_is_read_as_its_steps_and_not_as_prose(trace):
    report = json.loads(check("--json", stdin=json.dumps(trace, indent=2)).stdout)
    assert ([step["text"] for step in report["steps"]], report["is_coherent"]) == (["Add.", "2 + 2 = 5"], False)


@pytest.mark.parametrize("trace", ["So 2 + 2 = 5.", '{"steps": ["So 2 + 2 = 5."]}'])
def test_a_trace_that_was_copied_with_its_code_fence_is_read(trace):
    assert check(stdin=f"```json\r\n{trace}\r\n```\n").stdout == check(stdin=trace).stdout


def test_the_verdict_sets_the_exit_status_when_asked_to():
    right, wrong = (json.dumps({"steps": [f"2 + 2 = {total}"]}) for total in (4, 5))
    assert [check("--exit-code", stdin=trace).exit_code for trace in (right, wrong)] == [0, 1]
    batches = ([right, right], [wrong, right], [wrong, "{"])
    assert [check("--exit-code", "--batch", stdin="\n".join(lines)).exit_code for lines in batches] == [0, 1, 2]


def test_markup_and_escape_codes_in_a_trace_stay_text():
    result = check(stdin="[/bold] \x1b[2J so 2 + 2 = 5")
    assert "[/bold] \ufffd[2J" in result.stdout


def test_a_bad_line_in_a_batch_loses_no_other():
    good = json.dumps({"id": "a", "question": "What is 2 + 2?", "steps": ["2 + 2 = 5"]}).encode()
    result = check("--batch", "--json", stdin=b"\n".join([good, b"{", b"", b'{"step": []}', b"\xff", good]))
    reports = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(r["line"], r["id"], r["flags"][0]["type"]) for r in reports] == [(n, "a", "numeric_error") for n in (1, 6)]
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["line 2", "line 4", "line 5", "Error"]
    assert result.exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        ([], " \n", "empty"),
        ([], TRACE.encode("utf-16"), "not UTF-8"),
        ([], "a" * 5_000_000, "bytes"),
        (["-s", "nan"], TRACE, "sensitivity"),
        (["-f", "yaml"], TRACE, "unknown trace format"),
        ([], '{"steps": ["a"]}\n{"steps": ["b"]}', "use --batch"),
        ([], '{"step": ["a"]}', "steps: Field required"),
        ([], '{"steps": ["a",]}', "trailing comma"),
        ([], '// saved by hand\n{"steps": ["a"]}', "Invalid JSON"),
        ([], '{steps: ["a"]}', "Invalid JSON"),
        ([], "[]", "empty"),
        (["--batch", "--exit-code"], "", "empty"),
    ],
    ids=[
        "empty",
        "utf-16",
        "huge",
        "nan",
        "format",
        "json lines",
        "misspelt key",
        "broken json",
        "comment",
        "bare key",
        "empty list",
        "empty batch",
    ],
)
def test_bad_input_exits_2_and_names_the_cause(arguments, stdin, cause):
    result = check(*arguments, stdin=stdin)
    assert result.exit_code == 2
    assert cause in result.stderr
