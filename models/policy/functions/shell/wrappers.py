"""Finds what a command runs in its turn: the command after `sudo` or `xargs`, or the script that `sh -c` is given."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.functions.shell.files import found_by
from phigate.models.policy.functions.shell.options import SHELLS, family, options_of
from phigate.models.policy.functions.shell.words import unknown

_INTERPRETERS = ("python", "node", "nodejs", "bun", "deno", "ruby", "perl", "php", "pwsh")
_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")
_ASSIGNMENT = re.compile(r"\w+=")
_ELSEWHERE = unknown("REMOTE")

_OWN_OPERANDS = {
    **dict.fromkeys(("sudo", "doas", "env", "command", "builtin", "exec", "nohup", "nice", "ionice", "time", "!"), 0),
    **dict.fromkeys(("stdbuf", "setsid", "busybox", "strace", "ltrace", "coproc", "caffeinate", "unbuffer"), 0),
    **dict.fromkeys(("npx", "bunx", "uvx", "xvfb-run", "fakeroot", "pkexec", "nsenter", "unshare", "systemd-run"), 0),
    **dict.fromkeys(("timeout", "chroot", "flock", "taskset", "chrt"), 1),
}
"""How many operands a wrapper takes before the command."""
_RUNNERS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pipx", "conda", "mamba", "micromamba"), "run"),
    **dict.fromkeys(("bundle", "npm", "pnpm", "yarn", "asdf", "pyenv", "rbenv"), "exec"),
}
_AFTER_DASHES = ("mise", "dotenv", "doppler", "op", "aws-vault")
"""Wrappers whose command follows `--`."""
_SCRIPT_OPTIONS = {"nix-shell": "--run --command", "script": "-c --command"}


class Inner(NamedTuple):
    """The `words` of a command, a `script` of shell, or the `program` of an interpreter, and where it runs.

    With `file`, the script or program is what that file holds. With `same_shell`, its `cd` and variables last.
    """

    words: list[str] = []  # noqa: RUF012 - never changed
    script: str | None = None
    program: str | None = None
    file: str | None = None
    folder: str | None = None
    same_shell: bool = False
    parameters: list[str] = []  # noqa: RUF012


def inner_of(name: str, words: list[str], stdin: str | None) -> Iterator[Inner]:
    """What the command `name` runs."""
    if name in _OWN_OPERANDS:
        yield from _wrapped(name, words, stdin)
    elif name in _RUNNERS:
        operands = options_of(name, words, leading=1).operands
        if operands[:1] == [_RUNNERS[name]]:
            yield Inner(operands[1:])
    elif name in _AFTER_DASHES and "--" in words:
        yield Inner(words[words.index("--") + 1 :])
    elif name in _SCRIPT_OPTIONS:
        yield from (Inner(script=script) for script in options_of(name, words).given(_SCRIPT_OPTIONS[name]))
    elif name == "direnv" and words[:1] == ["exec"]:
        yield Inner(words[2:])
    elif name == "tmux":
        operands = options_of(name, words, leading=1).operands
        if operands and operands[0] in ("new", "new-session", "new-window", "split-window", "send-keys"):
            yield Inner(script=" ".join(word for word in operands[1:] if word not in ("Enter", "C-m")))
    elif name in SHELLS or family(name) in _INTERPRETERS:
        yield from _interpreted(name, words, stdin)
    elif name in ("source", ".") and words:
        is_piped = words[0] in _STANDARD_INPUT
        yield Inner(script=stdin or "" if is_piped else "", file=None if is_piped else words[0], same_shell=True)
    elif name == "eval":
        yield Inner(script=" ".join(words), same_shell=True)
    elif name == "trap":
        yield from (Inner(script=script) for script in options_of(name, words).operands[:-1][:1] if script != "-")
    elif name in ("su", "runuser"):
        yield Inner(script=next(iter(options_of(name, words).given("-c --command")), stdin or ""))
    elif name == "watch":
        yield Inner(script=" ".join(options_of(name, words, leading=0).operands))
    elif name in ("xargs", "parallel"):
        yield from _repeated(name, words, stdin)
    elif name == "find":
        yield from _executed(words)
    elif name in ("fd", "fdfind"):
        yield from _executed_by_fd(words)
    elif name == "git":
        yield from _run_by_git(words)
    else:
        yield from _remote(name, words, stdin)


def _wrapped(name: str, words: list[str], stdin: str | None) -> Iterator[Inner]:
    options = options_of(name, words, leading=_OWN_OPERANDS[name])
    rest = options.operands[_OWN_OPERANDS[name] :]
    if (name == "command" and options.has("-v -V")) or (name == "sudo" and options.has("-l -e")):
        return
    while rest and (_ASSIGNMENT.match(rest[0]) or rest[0] == "-"):
        rest = rest[1:]
    scripts = options.given("-S --split-string" if name == "env" else "-c --command" if name == "flock" else "")
    if scripts or (name == "sudo" and not rest and options.has("-s -i")):
        yield Inner(script=" ".join([*scripts, *rest]) or stdin or "")
    else:
        folder = next(iter(options.given("-C --chdir" if name == "env" else "-D --chdir")), None)
        yield Inner(rest, folder=folder, same_shell=name in ("command", "builtin", "time", "!"))


def _interpreted(name: str, words: list[str], stdin: str | None) -> Iterator[Inner]:
    options = options_of(name, words, leading=0)
    if family(name) == "python" and options.has("-m") and "-m" in words:
        yield Inner(words[words.index("-m") + 1 :])
        return
    operands, is_shell = options.operands, name in SHELLS
    texts = (
        operands[:1] if is_shell and options.has("-c") else options.given("" if is_shell else "-c -e -E -p -r --eval")
    )
    if is_shell and options.has("-n --version --help"):
        return
    file = None
    if not texts and operands and operands[0] not in _STANDARD_INPUT and not (is_shell and options.has("-s")):
        file = operands[0]
    text = "" if file else "\n".join(texts) if texts else stdin or ""
    yield (
        Inner(script=text, file=file, parameters=operands[1:] if texts else operands)
        if is_shell
        else Inner(program=text, file=file)
    )


def _repeated(name: str, words: list[str], stdin: str | None) -> Iterator[Inner]:
    options = options_of(name, words, leading=0)
    command, items = options.operands, unknown("input") if stdin is None or options.has("-a") else stdin
    if ":::" in command:
        command, items = command[: command.index(":::")], "\n".join(command[command.index(":::") + 1 :])
    slot = next(iter(options.given("-I -J --replace")), "{}" if options.has("-i") or name == "parallel" else "")
    if slot and any(slot in word for word in command):
        commands = list(_filled(command, slot, items.splitlines()))
    else:
        commands = [[*command, *items.split()]] if command or name == "parallel" else []
    yield from (Inner(script=" ".join(words)) if name == "parallel" else Inner(words) for words in commands)


def _executed(words: list[str]) -> Iterator[Inner]:
    command: list[str] | None = None
    for word in [*words, ";"]:
        if command is None:
            command = [] if word in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word in (";", "+"):
            current_meter().charge(200 * len(words))
            yield from map(Inner, _filled(command, "{}", found_by(words)))
            command = None
        else:
            command.append(word)


def _executed_by_fd(words: list[str]) -> Iterator[Inner]:
    start = next((place for place, word in enumerate(words) if word in ("-x", "-X", "--exec", "--exec-batch")), None)
    if start is not None:
        roots, command = options_of("fd", words[:start]).operands[1:] or ["."], words[start + 1 :]
        command = command if any("{}" in word for word in command) else [*command, "{}"]
        yield from map(Inner, _filled(command, "{}", [f"{root}/**/?*" for root in roots]))


def _run_by_git(words: list[str]) -> Iterator[Inner]:
    match options_of("git", words, leading=2).operands:
        case ["submodule", "foreach", *script]:
            yield Inner(script=" ".join(script))
        case ["bisect", "run", *command]:
            yield Inner(command)
        case ["rebase", *_]:
            yield from (Inner(script=text) for text in options_of("git", words, also="-x --exec").given("-x --exec"))


def _filled(command: list[str], slot: str, items: list[str]) -> Iterator[list[str]]:
    for item in items:
        current_meter().charge(sum(1000 + 10 * (len(word) + len(item) * word.count(slot)) for word in command))
        yield [word.replace(slot, item) for word in command]


def _remote(name: str, words: list[str], stdin: str | None) -> Iterator[Inner]:
    """A command on another machine, or in a container, whose folder is not known."""
    if name == "ssh":
        command = options_of(name, words, leading=1).operands[1:]
        yield Inner(script=" ".join(command) or stdin or "", folder=_ELSEWHERE)
    elif name in ("kubectl", "oc") and "exec" in words and "--" in words:
        yield Inner(words[words.index("--") + 1 :], folder=_ELSEWHERE)
    elif name in ("docker", "podman", "nerdctl", "docker-compose"):
        own = 1 + ("compose" in words[:3])
        operands = options_of(name, words, leading=own + 1, also="-v -f").operands
        if operands[own - 1 : own] in (["exec"], ["run"]):
            yield Inner(operands[own + 1 :], folder=_ELSEWHERE)
