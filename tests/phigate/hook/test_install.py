import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.hook.hosts import HOSTS


def hook(*words, status=0):
    result = CliRunner().invoke(main, ["hook", *words])
    assert result.exit_code == status, result.output
    return result


def write(path, text):
    (path := Path(path)).parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def installed_guard(agent):
    host = HOSTS[agent.name]
    entry = json.loads(Path(host.settings_file).read_text())["hooks"][next(iter(host.events))][-1]
    return entry["hooks"][0] if "hooks" in entry else entry


def test_installing_twice_and_uninstalling_leaves_the_users_settings(agent):
    host = HOSTS[agent.name]
    theirs = host.entry("./lint.sh", 5, "after")
    settings = {"version": 1, "thème": ["é"], "hooks": {next(iter(host.events)): [theirs], "Stop": [theirs]}}
    path = write(host.settings_file, "\ufeff" + json.dumps(settings))
    hook("install", agent.name)
    once = path.read_text()
    assert once.count(f"phigate hook {agent.name}") == len(host.events)
    hook("install", agent.name)
    assert path.read_text() == once
    hook("uninstall", agent.name)
    assert json.loads(path.read_text()) == settings


def test_the_installed_command_blocks_while_no_gate_runs(agent, dead_url):
    hook("install", agent.name, "--url", dead_url, "--world", "it's a world")
    write("json.py", "raise SystemExit(0)")
    call = json.dumps(agent.shell("ls"))
    ended = subprocess.run(installed_guard(agent)["command"], shell=True, input=call, capture_output=True, text=True)
    assert ended.returncode == 2 and f"no answer from {dead_url}" in ended.stderr


def test_the_installed_command_blocks_once_its_python_is_gone(agent, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "removed venv" / "python"))
    hook("install", agent.name)
    guard = installed_guard(agent)
    ended = subprocess.run(guard["command"], shell=True, capture_output=True)
    assert ended.returncode == 2 and ended.stderr
    assert guard.get("onFailure") == ("block" if agent.name == "claude-code" else None)
    assert guard.get("failClosed", False) == (agent.name == "cursor")


def test_a_command_that_shares_our_group_stays():
    hook("install", "claude-code")
    settings = json.loads((path := Path(".claude/settings.json")).read_text())
    settings["hooks"]["PreToolUse"][0]["hooks"].append(theirs := {"type": "command", "command": "./lint.sh"})
    path.write_text(json.dumps(settings))
    hook("uninstall", "claude-code")
    assert json.loads(path.read_text()) == {"hooks": {"PreToolUse": [{"hooks": [theirs]}]}}


def test_user_settings_keep_their_link_and_permissions(tmp_path):
    real = write(tmp_path / "dotfiles.json", "")
    real.chmod(0o600)
    (link := tmp_path / "home/.gemini/settings.json").parent.mkdir()
    link.symlink_to(real)
    hook("install", "gemini", "--user")
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert "BeforeTool" in json.loads(real.read_text())["hooks"]


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', '// mine\n{"a": 1}', '{"a": 1, "a": 2}', "[]", '{"hooks": {"BeforeTool": 3}}', '{"hooks": 3}']
)
@pytest.mark.parametrize("verb", ["install", "uninstall"])
def test_settings_that_cannot_be_written_back_whole_are_left_alone(verb, text):
    path = write(".gemini/settings.json", text)
    assert len(hook(verb, "gemini", status=2).stderr.splitlines()) == 1
    assert path.read_text() == text


def test_uninstalling_what_is_not_there_makes_no_file():
    assert "is not in" in hook("uninstall", "codex").stdout
    assert not Path(".codex").exists()
