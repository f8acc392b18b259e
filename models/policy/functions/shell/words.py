"""Expands a command's words: quotes, escapes, braces, and the variables that the script itself has set.

What only a running shell could fill in stays as `${NAME}`, with a mark that tells it from the same text in quotes.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.functions.shell.parsing import SPACER, Tree, parse, unparsable

MARK = "\ue000"
START = "~+"
"""The folder in which the script starts."""

_LIVE = "{,}~ \t\n"
_INERT = "".join(map(chr, range(0xE001, 0xE001 + len(_LIVE))))
"""Quoted characters take these forms until braces, `~` and spaces have had their effect."""
_QUOTE, _UNQUOTE = str.maketrans(_LIVE, _INERT), str.maketrans(_INERT, _LIVE)
_KEEP_WHOLE, _KEEP_BRACES = str.maketrans(" \t\n{,}", _INERT[4:] + _INERT[:3]), str.maketrans("{,}", _INERT[:3])
_NOTHING = "\ue00e"
"""Makes `""` a word."""
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_IN_TEXT = re.compile(r"""\\[$`"\\\n]|`((?:[^`\\]|\\.)*+)`|\$\(|\$\{(\w+)\}|\$(\w+)""", re.DOTALL)
_PARAMETER = re.compile(r"\$\{?(\w+|[@*])(?:\}|:?\?.*|(:?[-=])(.*)\})?", re.DOTALL)
_BRACES = re.compile(r"\{([^{},]*+(?:,[^{},]*+)+)\}")
_SPACES = re.compile(r"[ \t\n]+")
_PER_WORD, _PER_CHARACTER = 8000, 60


def unknown(name: str) -> str:
    """Stands for the value of a variable, or for the output of a program."""
    return f"${{{MARK}{name}}}"


@dataclass(slots=True)
class Shell:
    """What one shell process knows. `stdin` is None where nothing is piped in."""

    cwd: str = START
    variables: dict[str, str] = field(default_factory=lambda: {"HOME": "~", "TMPDIR": "/tmp"})
    stdin: str | None = None

    def fork(self) -> "Shell":
        """A subshell, whose changes stay its own."""
        current_meter().charge(2000 + 20 * len(self.variables))
        return replace(self, variables=dict(self.variables))

    def merge(self, other: "Shell") -> None:
        """Takes in a branch that may or may not have run: whatever it changed is no longer known."""
        current_meter().charge(100 * len(self.variables))
        if other.cwd != self.cwd:
            self.cwd = unknown("PWD")
        self.variables = {name: value for name, value in self.variables.items() if other.variables.get(name) == value}

    def value(self, name: str) -> str:
        """A variable's value."""
        return self.cwd if name == "PWD" else self.variables.get(name, unknown(name))


class Expander:
    """Expands the words of one tree. `run` walks a tree or a part of one in a subshell, and gives what it prints."""

    def __init__(self, tree: Tree, run: Callable[[Tree, Node, Shell], str], files: dict[str, str]) -> None:
        self._tree, self._run, self._files = tree, run, files

    def words(self, nodes: Sequence[Node], shell: Shell) -> list[str]:
        """The arguments that a program would get. The grammar splits some words, so adjacent nodes are joined."""
        texts: list[str] = []
        for before, node in zip([None, *nodes], nodes, strict=False):
            gap = self._tree.source[before.end_byte : node.start_byte].replace(b"\\\n", b"") if before else b" "
            if b"\n" in gap and gap.isspace():
                raise unparsable(self._tree.text(node))
            if gap:
                texts.append("")
            texts[-1] += self._expanded(node, shell)
        words = (word for text in texts for part in _SPACES.split(text) if part for word in _braces(part))
        return [_unquoted(word) for word in words]

    def word(self, node: Node, shell: Shell) -> str:
        """A word where the shell does not split it, as in an assignment."""
        return _unquoted(self._expanded(node, shell))

    def text(self, text: str, shell: Shell) -> str:
        """Text in which only `$`, backticks and backslashes are special, as in a here-document."""
        parts, place = [], 0
        while found := _IN_TEXT.search(text, place):
            parts.append(text[place : found.start()])
            place = found.end()
            if found[0] == "$(":
                value, place = self._substitution_at(text, place, shell)
            elif found[1] is not None:
                value = self._backticks(found[1], shell)
            else:
                value = found[0][1:].strip("\n") if found[0][0] == "\\" else shell.value(found[2] or found[3])
            parts.append(_paid(value))
        return "".join(parts) + text[place:]

    def _expanded(self, node: Node, shell: Shell, quoted: bool = False) -> str:
        text = _paid(self._tree.text(node))
        match node.type:
            case "raw_string":
                return _quoted(text[1:-1])
            case "ansi_c_string":
                return _quoted(unescaped(text[2:-1]))
            case "string":
                return self._string(node, shell)
            case "concatenation" | "command_name" | "translated_string" | "array" | "variable_assignment":
                parts = node.named_children if node.type in ("array", "translated_string") else node.children
                return (" " if node.type == "array" else "").join(self._expanded(part, shell) for part in parts)
            case "simple_expansion" | "expansion":
                value = self._parameter(text.lstrip(), shell)
            case "command_substitution" if text.lstrip().startswith("`"):
                value = self._backticks(text.strip()[1:-1], shell)
            case "command_substitution":
                value = self._run(self._tree, node, shell).rstrip("\n")
            case "process_substitution":
                self._files[name := f"/dev/fd/{len(self._files) + 63}"] = ""
                self._files[name] = self._run(self._tree, node, shell)
                return name
            case "arithmetic_expansion":
                self.text(text[2:], shell)
                return "0"
            case _:
                if "`" in text or "$(" in text:
                    self.text(text, shell)
                if "\n" in text.replace("\\\n", ""):
                    raise unparsable(text)
                return _ESCAPE.sub(lambda escape: escape[1].strip("\n").translate(_QUOTE), text)
        return _paid(value).translate(_KEEP_WHOLE if quoted and text != "$@" else _KEEP_BRACES)

    def _string(self, node: Node, shell: Shell) -> str:
        parts, place, source = [_NOTHING], node.start_byte + 1, self._tree.source
        for inner in [*(child for child in node.named_children if child.type != "string_content"), None]:
            end = node.end_byte - 1 if inner is None else inner.end_byte - len(self._tree.text(inner).lstrip().encode())
            parts.append(self.text(source[place:end].decode().replace(SPACER, ""), shell).translate(_QUOTE))
            if inner is not None:
                parts.append(self._expanded(inner, shell, quoted=True))
                place = inner.end_byte
        return "".join(parts)

    def _parameter(self, text: str, shell: Shell) -> str:
        if text in ("$$", "$?", "$!", "$#", "$RANDOM"):
            return "0"
        if (found := _PARAMETER.fullmatch(text)) and (not found[2] or shell.variables.get(found[1])):
            return shell.value(found[1])
        self.text(text[1:], shell)
        name = re.search(r"\w+|$", text)
        trimmed = name and "%" in text and shell.variables.get(name[0])
        # `${file%.txt}` keeps the start of its value, and so the folder, unless it cuts at a slash.
        return trimmed if trimmed and "/" not in text else unknown(name[0] if name else "")

    def _backticks(self, inside: str, shell: Shell) -> str:
        tree = parse(re.sub(r"\\([`$\\])", r"\1", inside))
        return self._run(tree, tree.root, shell).rstrip("\n")

    def _substitution_at(self, text: str, start: int, shell: Shell) -> tuple[str, int]:
        """The output of a `$(` in plain text, and its end: the first `)` before which the script is whole."""
        end = start - 1
        while (end := text.find(")", end + 1)) >= 0:
            try:
                tree = parse(f": $({text[start:end]})")
            except ValueError:
                current_meter().charge(_PER_WORD + 4 * end)
                continue
            inner = tree.root.children[0].children[1]
            return _unquoted(Expander(tree, self._run, self._files)._expanded(inner, shell)), end + 1
        raise unparsable(text[start - 2 :])


def unescaped(text: str) -> str:
    """Text with `\\n`, `\\x41` and the like decoded, as `$'...'` and `printf` do."""
    escapes = r"\\(?:x[0-9a-fA-F]{2}|u00[0-9a-fA-F]{2}|[0-3][0-7]{2}|[abfnrt\\'\"])"
    return re.sub(escapes, lambda escape: escape[0].encode().decode("unicode_escape").strip("\0"), text)


def _paid(text: str) -> str:
    current_meter().charge(_PER_WORD + _PER_CHARACTER * len(text))
    return text


def _quoted(text: str) -> str:
    return _NOTHING + text.translate(_QUOTE)


def _unquoted(word: str) -> str:
    word = word.replace(_NOTHING, "")
    # A quoted `~` names a file in this folder. In a nested script or a sentence it is left as it is.
    is_file = word.startswith(_INERT[3]) and _INERT[4] not in word
    return ("./" if is_file else "") + word.translate(_UNQUOTE)


def _braces(word: str) -> Iterator[str]:
    pending = [word]
    while pending:
        word = _paid(pending.pop())
        if found := _BRACES.search(word):
            current_meter().charge(len(word) * found[1].count(","))
            pending += (word[: found.start()] + part + word[found.end() :] for part in reversed(found[1].split(",")))
        else:
            yield word
