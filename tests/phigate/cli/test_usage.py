import pytest
from click.testing import CliRunner

from phigate.cli import main


@pytest.mark.parametrize(
    ("words", "quoted"),
    [
        ("--verbose", "--verbose"),
        ("replay missing.jsonl", "missing.jsonl"),
        ("hook install", "claude-code"),
        ("hook copilot", "copilot"),
        ("serve --keep-days soon", "soon"),
    ],
)
def test_a_mistake_on_the_command_line_is_one_line(words, quoted):
    result = CliRunner().invoke(main, words.split())
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 2 and quoted in line and "--help" in line


def test_a_group_with_no_command_lists_its_commands():
    assert "\n  uninstall" in CliRunner().invoke(main, ["hook"]).output
