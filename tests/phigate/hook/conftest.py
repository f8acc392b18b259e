import socket

import pytest

from tests.phigate.hook.payloads import AGENTS


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the settings or the variables of a host that happens to be on this machine."""
    for variable in (
        *("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "XDG_STATE_HOME"),
        *("PHIGATE_URL", "PHIGATE_TOKEN", "PHIGATE_WORLD", "PHIGATE_AGENT"),
    ):
        monkeypatch.delenv(variable, raising=False)
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture(params=AGENTS, ids=lambda agent: agent.name)
def agent(request):
    return request.param()


@pytest.fixture
def dead_url():
    """An address of this test's own, at which nothing answers."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
