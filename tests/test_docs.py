"""Runs the examples in README.md and docs/.

Words after a code fence's language say what to do with the block:

    run         execute it (Python or shell). A page's blocks share a folder, and its Python blocks a namespace
    kafka       with `run`: the default addresses in it stand for a running broker and worker
    serving     with `run`: the block's last command is `phigate serve`, which runs on a free port until the page ends
    exit=N      with `run`: the shell block ends with this status
    file=NAME   write it to this file
    output      it is what the block before it printed; `...` stands for anything

A Python block that is not run must still compile, and the options of any `phigate` command must exist.
"""

import ast
import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import types
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import click
import pytest
from markdown_it import MarkdownIt

from phigate.cli import main
from phigate.client import Gate

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SHELLS = ("sh", "bash", "shell")
MARKS = {"run", "kafka", "serving", "exit", "file", "output"}


class Block(NamedTuple):
    language: str
    marks: dict[str, str]
    code: str
    line: int


def blocks_of(page):
    blocks = []
    for token in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if token.type == "fence":
            language, *words = token.info.split() or [""]
            marks = {name: value for name, _, value in (word.partition("=") for word in words)}
            blocks.append(Block(language, marks, token.content, token.map[0] + 1))
    return blocks


def matches(expected, printed):
    def tidy(text):
        return "\n".join(line.rstrip() for line in text.strip().splitlines())

    # A line that is only `...` also stands for no line at all.
    parts = re.split(r"^\.\.\.\n|\n\.\.\.\Z|\.\.\.", tidy(expected), flags=re.MULTILINE)
    return re.fullmatch(".*".join(map(re.escape, parts)), tidy(printed), re.DOTALL) is not None


def run_python(page, block, code, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile("\n" * block.line + code, page, "exec"), namespace)
    return printed.getvalue()


def run_shell(page, block, code):
    # A reader's settings for coding agents stand in a home of the page's own.
    home = str(Path("home").absolute())
    env = os.environ | (dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"), home) if " hook " in code else {})
    shell = ["bash", "-euo", "pipefail", "-c", code]
    ended = subprocess.run(shell, input="", capture_output=True, encoding="utf-8", env=env)
    assert ended.returncode == int(block.marks.get("exit", 0)), (
        f"{page.name}:{block.line}\n{ended.stdout}{ended.stderr}"
    )
    return ended.stdout


def serve_last_command(code, start_serve, monkeypatch):
    """Starts the gate once the commands before it have run, and points the later ones at it."""
    words = shlex.split(code.strip().splitlines()[-1], comments=True)
    assert words[:2] == ["phigate", "serve"]
    url = start_serve(*words[2:], folder=Path.cwd()).url
    monkeypatch.setenv("PHIGATE_URL", url)


def on_shared_worker(code, worker, monkeypatch):
    monkeypatch.delenv("PHIGATE_URL", raising=False)
    monkeypatch.setenv("PHIGATE_BROKER", worker.broker)
    for host in ("127.0.0.1", "localhost"):
        code = code.replace(f"{host}:9092", worker.broker).replace(f"{host}:6066", worker.url.removeprefix("http://"))
    return code


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """The globals of a program that a reader runs in a new folder."""
    if (ROOT / "examples").is_dir():
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setitem(sys.modules, "example", module := types.ModuleType("example"))
    yield vars(module)
    for value in vars(module).values():
        if isinstance(value, Gate):
            value.close()
    vars(module).clear()


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if any("run" in b.marks for b in blocks_of(p))], ids=name_of)
def test_the_examples_run_and_print_what_the_page_shows(page, namespace, request, monkeypatch):
    printed = None
    for block in blocks_of(page):
        code = block.code
        if "kafka" in block.marks:
            code = on_shared_worker(code, request.getfixturevalue("shared_worker"), monkeypatch)
        elif "run" in block.marks and "PHIGATE_URL" in os.environ:
            code = code.replace("http://127.0.0.1:6066", os.environ["PHIGATE_URL"])
        if "file" in block.marks:
            (path := Path(block.marks["file"])).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
        if "serving" in block.marks:
            run_shell(page, block, code.strip().rpartition("\n")[0])
            serve_last_command(code, request.getfixturevalue("start_serve"), monkeypatch)
        elif "run" in block.marks:
            is_python = block.language == "python"
            printed = run_python(page, block, code, namespace) if is_python else run_shell(page, block, code)
        if "output" in block.marks:
            assert printed is not None and matches(code, printed), f"{page.name}:{block.line} printed:\n{printed}"


def unknown_words(script):
    """The subcommands and options in a script that `phigate` does not have."""
    for line in script.replace("\\\n", " ").splitlines():
        for call in re.finditer(r"(?:^|[|;&(]|\$ )\s*(?:\w+=\S*\s+)*(?:\S*/)?phigate\s+([^|;&)<>#]*)", line):
            command, context = main, click.Context(main)
            with contextlib.suppress(ValueError):
                words = iter(shlex.split(call[1]))
                for word in takewhile(lambda word: word != "--", words):
                    if word.startswith("--"):
                        known = {name: p for p in command.get_params(context) for name in (*p.opts, *p.secondary_opts)}
                        yield from {word.partition("=")[0]} - known.keys()
                        if word in known and not known[word].is_flag:
                            next(words, None)
                    elif isinstance(command, click.Group) and re.fullmatch("[a-z][a-z-]*", word):
                        command = command.get_command(context, word)
                        if command is None:
                            yield word
                            break


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_blocks_that_are_not_run_are_sound(page):
    for block in blocks_of(page):
        place = f"{page.name}:{block.line}"
        assert block.marks.keys() <= MARKS, place
        assert "run" not in block.marks or block.language in ("python", *SHELLS), place
        if block.language == "python":
            compile("\n" * block.line + block.code, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        elif block.language in (*SHELLS, "console") and "exit" not in block.marks:
            assert list(unknown_words(block.code)) == [], place


def test_a_page_that_has_gone_wrong_is_noticed():
    assert matches("a 0.6...\n...\nz", "a 0.61\nb\nc\nz\n")
    assert not matches("allowed\n...", "blocked\nallowed")
    assert list(unknown_words("X=1 phigate tail --wrold w --json | head\nphigate tial")) == ["--wrold", "tial"]
