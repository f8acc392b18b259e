"""What a user installs: the wheel, a git URL, the public names, and the layers' imports."""

import ast
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import phigate

ROOT = Path(__file__).parent.parent
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
LAYERS = {
    "models": ("phigate.scoring", "phigate.streams", "asyncio", "aiokafka", "faust"),
    "scoring": ("phigate.streams", "asyncio", "aiokafka", "faust", "time"),
}


def run(*command, cwd):
    ended = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it stands."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "--git-dir", folder / ".git"]
    run("git", "init", "--quiet", cwd=folder)
    run(*git, "--work-tree", ROOT, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--quiet", "--no-gpg-sign", "--message", "test", cwd=folder)
    run(*git, "checkout", "--quiet", "--", ".", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    """Built from the source distribution, as a release would be."""
    run(*UV, "build", "--python", sys.executable, cwd=repository)
    return next(repository.glob("dist/*.whl"))


def test_the_wheel_holds_every_source_file_and_only_under_phigate(repository, wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = run("git", "ls-files", "models", "scoring", "streams", cwd=repository).split()
    assert names >= {f"phigate/{name}" for name in (*sources, "py.typed")}
    assert {name.partition("/")[0] for name in names} == {"phigate"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_when_installed_outside_the_checkout(source, repository, wheel, tmp_path):
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    package = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    run(*UV, "pip", "install", "--python", "venv/bin/python", package, cwd=tmp_path)
    printed = run(tmp_path / "venv/bin/phigate", "demo", cwd=tmp_path)
    assert "Dashboard: http://127.0.0.1:" in printed
    assert "  allowed  R " in printed and "  blocked  R " in printed


def test_every_public_name_is_there_and_documented():
    for name in phigate.__all__:
        assert name.isupper() or getattr(phigate, name).__doc__, name
        assert getattr(phigate, name) is not None
    with pytest.raises(AttributeError, match="no attribute 'Gaet'"):
        phigate.Gaet  # noqa: B018


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_from_above_it(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert not any(f"{name}.".startswith(f"{banned}.") for name in names for banned in LAYERS[layer]), path
