import json

import pytest
from click.testing import CliRunner

from phigate.cli import main

AGREE = json.dumps({"question": "What is 7 + 5?", "outputs": ["It is 12.", "Twelve."]})
DISAGREE = json.dumps({"outputs": ["It is 12.", "Twelve.", "It is 13.\x1b[2J"]})


def converge(text, *options):
    return CliRunner().invoke(main, ["converge", *options], input=text)


def test_a_batch_prints_one_result_per_line(tmp_path):
    path = tmp_path / "answers.jsonl"
    path.write_text(f"{AGREE}\n{DISAGREE}\n")
    result = converge("", str(path), "--batch", "--json")
    first, second = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 0
    assert first.keys() >= {"score", "category", "semantic", "causal"}
    assert first["score"] > 0.6 > second["score"]
    assert (second["outlier"], second["disagreements"][0]) == (2, {"outputs": [0, 2], "kind": "number"})


def test_a_batch_saved_on_windows_gives_the_same_results():
    clean = converge(f"{AGREE}\n{DISAGREE}\n", "--batch", "--json")
    saved = converge(f"\ufeff\r\n{AGREE}\r\n \r\n{DISAGREE}".encode(), "--batch", "--json")
    assert (saved.exit_code, saved.stdout) == (0, clean.stdout)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"output": ["a", "b"]}', '"outputs"'),
        (b'{"outputs": ["a"]}', "from 2 to 64"),
        (b'{"outputs": [1, 2]}', "list of texts"),
        (b'{"outputs": ["caf\xe9", "b"]}', "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_loses_no_other(line, cause):
    result = converge(b"\n".join([AGREE.encode(), line, AGREE.encode()]), "--batch", "--json")
    assert (result.exit_code, len(result.stdout.splitlines())) == (2, 2)
    assert result.stderr.startswith("line 2: ")
    assert cause in result.stderr


def test_the_report_shows_the_outlier_without_obeying_its_escape_codes():
    assert converge(DISAGREE).stdout.splitlines()[-1] == r"outlier: outputs[2] 'It is 13.\x1b[2J'"


def test_several_lines_without_batch_get_the_hint():
    result = converge(f"{AGREE}\n{AGREE}")
    assert result.exit_code == 2
    assert "--batch" in result.stderr


def test_the_method_can_be_chosen():
    assert json.loads(converge(DISAGREE, "--json", "--method", "opening").stdout)["disagreements"] == []


def test_the_verdict_sets_the_exit_status_when_asked_to():
    assert [converge(answers, "--exit-code").exit_code for answers in (AGREE, DISAGREE)] == [0, 1]
    assert converge(f"{DISAGREE}\n{AGREE}", "--exit-code", "--batch").exit_code == 1
    assert converge("", "--exit-code", "--batch").exit_code == 2
