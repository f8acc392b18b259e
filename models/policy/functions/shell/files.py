"""Which of a command's words are files that it reads, writes or deletes, and what it prints, for common programs."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.functions.shell.options import Options, options_of
from phigate.models.policy.functions.shell.words import unescaped, unknown

_PRINT_A_NAME = ("date", "whoami", "hostname", "uname", "nproc", "seq", "basename", "uuidgen")
_SET_UP_A_SHELL = {
    **dict.fromkeys(("pyenv", "rbenv", "nodenv"), ("init", "virtualenv-init")),
    **dict.fromkeys(("conda", "mamba", "micromamba"), ("shell", "shell.bash", "shell.zsh")),
    "direnv": ("hook",),
    "mise": ("activate",),
    "brew": ("shellenv",),
    "fnm": ("env",),
    "opam": ("env",),
}
"""The subcommands whose output is meant for `eval`. Like a script on disk, it is not looked into."""
_CONVERSION = re.compile(r"%[-+ #0-9]*+(?:[sbq]|(?:\.\d*+)?[diouxXefg])")
_FIND_TESTS = ("-path", "-ipath", "-regex", "-empty", "-mtime", "-mmin", "-newer", "-size", "-name", "-iname")


class Files(NamedTuple):
    """The files of one command, as it names them."""

    reads: Sequence[str] = ()
    writes: Sequence[str] = ()
    deletes: Sequence[str] = ()


def files_of(name: str, words: list[str], options: Options) -> Files:
    """Empty for a program that is not known."""
    if options.has("--help --version"):
        return Files()
    if name == "find":
        return Files(deletes=found_by(words)) if "-delete" in words else Files()
    if name == "tar" and words and not words[0].startswith("-"):
        options = options_of(name, [f"-{words[0]}", *words[1:]])
    return _FILES[name](options) if name in _FILES else Files()


def found_by(words: list[str]) -> list[str]:
    """Globs for what `find` would find. One that ends in a bare `/*` is everything in the folder."""
    words = [word for word in words if word not in ("-H", "-L", "-P")]
    end = next((place for place, word in enumerate(words) if word.startswith(("-", "(", "!"))), len(words))
    names = [value for test, value in pairwise(words) if test in ("-name", "-iname")]
    if not names or {"!", "-not", "-prune"}.intersection(words):
        names = ["?*"] if any(word in _FIND_TESTS for word in words) else ["*"]
    return [
        f"{root}/{name if name == '*' else '**/' + name}" for root in words[:end][:64] or ["."] for name in names[:8]
    ]


def printed_by(name: str, words: list[str], options: Options, cwd: str) -> str:
    """What a command prints, where that is plain. A list of files is a glob for them."""
    if name == "echo":
        text = " ".join(word for word in words if word not in ("-n", "-e", "-E", "-ne", "-en"))
        return (unescaped(text) if "-e" in options.flags else text) + "\n"
    if name == "printf" and words:
        return _formatted(*words[words[0] == "--" :] or [""])
    if name == "ssh-agent" or (words and words[0] in _SET_UP_A_SHELL.get(name, ())):
        return ""
    if name == "pwd":
        return cwd
    if name in _PRINT_A_NAME:
        return "?"
    if name == "dirname" and options.operands:
        return f"{options.operands[0]}/.."
    if name == "mktemp":
        template = next(iter(options.operands), "tmp.XXXXXX")
        is_local = options.operands and not options.has("-t -p --tmpdir")
        return template if is_local else f"{next(iter(options.given('-p --tmpdir')), '/tmp')}/{template}"
    if name in ("which", "realpath", "readlink") or (name == "command" and "-v" in words):
        return "\n".join(f"/usr/bin/{word}" if name[0] in "wc" else word for word in options.operands)
    if name == "find" and not any(word.startswith(("-exec", "-printf")) for word in words):
        return "\n".join(found_by(words))
    if name in ("grep", "rg") and options.has("-l --files-with-matches --files"):
        return "\n".join(f"{root}/**/?*" for root in _searched(options).reads or ["."])
    if name == "ls" or (name == "git" and options.has("--name-only -l")) or (name, words[:1]) == ("git", ["ls-files"]):
        return "\n".join(options.operands if name == "ls" and options.operands else ["./?*"])
    return unknown(name)


def _formatted(pattern: str, *values: str) -> str:
    """What `printf` prints. It uses its pattern again for as long as values are left."""
    texts = _CONVERSION.split(pattern)
    if any("%" in text.replace("%%", "") for text in texts):
        return unknown("printf")
    first, *rest = (unescaped(text).replace("%%", "%") for text in texts)
    rounds = max(1, ceil(len(values) / len(rest))) if rest else 1
    current_meter().charge(rounds * (len(pattern) + 200 * len(texts)))
    filling = iter(values)
    return "".join(first + "".join(next(filling, "") + text for text in rest) for _ in range(rounds))


def _searched(options: Options) -> Files:
    given = options.given("-e -f --regexp --file --from-file")
    return Files([*options.given("-f --file"), *(options.operands if given else options.operands[1:])])


def _edited(options: Options) -> Files:
    files = options.operands if options.given("-e -E -f --expression --file") else options.operands[1:]
    in_place = options.has("--in-place") or ("-i" in options.flags and options.given("-i") in ([], ["inplace"]))
    # On macOS `sed -i ''` has an empty suffix before the program.
    files = files[1:] if options.operands[:1] == [""] and len(files) < len(options.operands) else files
    return Files(files, files if in_place else ())


def _copied(options: Options) -> Files:
    folders = options.given("-t --target-directory")
    sources, targets = (options.operands, folders) if folders else (options.operands[:-1], options.operands[-1:])
    if targets and (folders or len(sources) > 1 or targets[0].endswith(("/", ".", "~"))):
        targets = [f"{targets[0]}/{source.rstrip('/').rpartition('/')[2]}" for source in sources]
    return Files(sources, targets)


def _moved(options: Options) -> Files:
    sources, targets, _ = _copied(options)
    return Files(sources, [*sources, *targets])


def _synced(options: Options) -> Files:
    """A name such as `host:folder` lies on another machine."""
    sources, targets = ([name for name in names if ":" not in name.partition("/")[0]] for names in _copied(options)[:2])
    prunes = any(flag.startswith("--del") for flag in options.flags) and targets
    return (
        Files()
        if options.has("-n --dry-run")
        else Files(sources, targets, [f"{options.operands[-1]}/?*"] if prunes else ())
    )


def _archived(options: Options) -> Files:
    archive, folder = options.given("-f --file"), options.given("-C --directory") or ["."]
    if options.has("-x --extract"):
        return Files(archive, folder)
    return Files(options.operands, archive) if options.has("-c -r -u --create") else Files(archive)


def _requested(options: Options) -> Files:
    bodies = options.given("-d -F --data --data-binary --data-urlencode --json --form")
    sent = [body.partition("@")[2].partition(";")[0] for body in bodies if body.startswith("@") or "=@" in body]
    named = [address.rpartition("/")[2] for address in options.operands] if options.has("-O --remote-name") else []
    return Files([*sent, *options.given("-T --upload-file")], [*options.given("-o -c --output --output-dir"), *named])


def _fetched(options: Options) -> Files:
    named = [address.rpartition("/")[2] for address in options.operands]
    return Files(options.given("--post-file"), options.given("-O -P --output-document --directory-prefix") or named)


def _assigned(options: Options, key: str) -> list[str]:
    return [operand.removeprefix(key) for operand in options.operands if operand.startswith(key)]


def _git(options: Options) -> Files:
    match options.operands:
        case ["clone", _, *_, folder]:
            return Files(writes=[folder])
        case ["config", _, _, *_] if options.has("--global"):
            return Files(writes=["~/.gitconfig"])
    return Files()


_PROGRAMS: dict[str, Callable[[Options], Files]] = {
    "cat tac nl head tail less more bat od xxd hexdump strings base64 base32 cut paste uniq diff cmp comm rev fold "
    "column wc md5sum sha1sum sha256sum sha512sum zcat source . vi vim nano": lambda options: Files(options.operands),
    "rm rmdir unlink shred srm trash rimraf": lambda options: Files(deletes=options.operands),
    "touch mkdir tee truncate sponge mkfifo": lambda options: Files(writes=options.operands),
    "chmod chown chgrp chattr": lambda options: Files(writes=options.operands[len(options.operands) > 1 :]),
    "gzip gunzip bzip2 xz zstd": lambda options: Files(
        options.operands, () if options.has("-c -l") else options.operands
    ),
    "grep egrep fgrep zgrep rg ag jq yq": _searched,
    "sed awk gawk mawk perl": _edited,
    "cp install": _copied,
    "ln": lambda options: Files(writes=_copied(options).writes if len(options.operands) > 1 else ()),
    "mv": _moved,
    "scp rsync": _synced,
    "sort": lambda options: Files(options.operands, options.given("-o --output")),
    "openssl": lambda options: Files(options.given("-in"), options.given("-out -keyout")),
    "dd": lambda options: Files(_assigned(options, "if="), _assigned(options, "of=")),
    "tar": _archived,
    "zip": lambda options: Files(options.operands[1:], options.operands[:1]),
    "unzip": lambda options: Files(options.operands[:1], () if options.has("-l -p") else options.given("-d") or ["."]),
    "curl": _requested,
    "wget": _fetched,
    "git": _git,
}
_FILES = {name: files for names, files in _PROGRAMS.items() for name in names.split()}
