"""What a user installs: the wheel, a git URL, and the public names."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import phigate

ROOT = Path(__file__).parent.parent
LINKED = ("models", "scoring", "streams")
UV = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]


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
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, as a release would be, in a clone whose links are plain files."""
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", "--config", "core.symlinks=false", repository, clone, cwd=clone)
    run(*UV, "build", "--python", sys.executable, cwd=clone)
    return next(clone.glob("dist/*.whl"))


def test_the_wheel_holds_every_source_file_and_only_under_phigate(repository, wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = run("git", "ls-files", *LINKED, "phigate", cwd=repository).split()
    assert names == {f"phigate/{name.removeprefix('phigate/')}" for name in sources} - {f"phigate/{n}" for n in LINKED}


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
