"""Parses Bash with tree-sitter, and keeps it from the places where its grammar and Bash disagree.

The grammar ends a here-document at an indented delimiter, and rejects `cat <<EOF 2>&1 | tail`. So each body is taken
out first, by Bash's own rule, and a plain `<` redirection stands in for it. The tree then shows whether that `<<`
was an operator. If it lay in a string or a comment, it is put back, and the text is parsed again.
"""

import re
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from phigate.models.policy.cel.meter import TooCostly, current_meter

LONGEST = 32_768
SPACER = "\v"
"""Put between a newline and a backslash, which the grammar would join into one word."""

_BASH = Language(tree_sitter_bash.language())
_OPERATOR = re.compile(rb"""(?<!<)<<(-?)[ \t]*((?:[^\s;&|<>()'"\\]|\\.|'[^'\n]*'|"[^"\n]*"){1,256}+)""")
_LINE = re.compile(rb"(?:[^\\\n]+|\\.)*+\n", re.DOTALL)
_BEFORE_BACKSLASH = re.compile(rb"(?<!\\)\n(?=\\)")
_STAND_IN = "\ue00f".encode()
_QUOTED = ("string", "string_content", "raw_string", "ansi_c_string")
_SIGNS = b"|&;(){}[]$`<>"
_CHUNK, _PER_CHUNK, _PER_SIGN, _PER_DOCUMENT = 64, 20_000, 15_000, 20_000
_PER_PAIR_OF_PIPES = 60
"""To recover from an error after a long pipeline, the parser takes time and memory by the square of its length."""


class HereDocument(NamedTuple):
    """The text that a `<<` feeds to a command. With `expands`, its `$` and backticks are live."""

    text: str
    expands: bool


class Tree(NamedTuple):
    """A parsed script. A redirection from one of the names in `documents` is a here-document."""

    root: Node
    source: bytes
    documents: dict[bytes, HereDocument]

    def text(self, node: Node) -> str:
        """The source of a node."""
        return self.source[node.start_byte : node.end_byte].decode().replace(SPACER, "")


class _Lifted(NamedTuple):
    """A here-document that was taken out: where its `<<` was, where its stand-in is, and where its body was."""

    origin: int
    operator: int
    newline: int


def parse(script: str) -> Tree:
    """Raises ValueError unless all of the text is Bash."""
    original = script.encode()
    mere_text: set[int] = set()
    while True:
        source, documents, lifted = _without_documents(original, mere_text)
        root = _parsed(source)
        mistaken = next((place for place in lifted if not _is_operator(root, place)), None)
        if mistaken is None:
            break
        mere_text.add(mistaken.origin)
    if root.has_error:
        raise unparsable(source[_first_error(root) :].decode(errors="ignore") or script[-30:])
    return Tree(root, source, documents)


def unparsable(place: str) -> ValueError:
    """The error for text that is not understood, from `place` on."""
    return ValueError(f"the command cannot be parsed as Bash, at {place.strip()[:40]!r}")


def _without_documents(original: bytes, mere_text: set[int]) -> tuple[bytes, dict[bytes, HereDocument], list[_Lifted]]:
    source, documents, lifted = bytearray(), dict[bytes, HereDocument](), list[_Lifted]()
    place = 0
    while (first := _OPERATOR.search(original, place)) and (line := _LINE.match(original, first.end())):
        rest, operators = line.end(), []
        for operator in _OPERATOR.finditer(original, first.start(), line.end()):
            current_meter().charge(_PER_DOCUMENT + 20 * (len(original) - rest))
            if operator.start() not in mere_text and (found := _body(original, rest, operator)):
                source += _spaced(original[place : operator.start()])
                operators.append((operator.start(), len(source)))
                name = b"%s%d" % (_STAND_IN, len(documents))
                source += b"<" + name
                (documents[name], rest), place = found, operator.end()
        source += _spaced(original[place : line.end()])
        lifted += [_Lifted(origin, at, len(source) - 1) for origin, at in operators]
        if original.startswith(b"\\", rest) and not source.endswith(b"\\\n"):
            source += SPACER.encode()
        place = rest
    return bytes(source + _spaced(original[place:])), documents, lifted


def _spaced(text: bytes) -> bytes:
    return _BEFORE_BACKSLASH.sub(b"\n" + SPACER.encode(), text)


def _body(original: bytes, start: int, operator: re.Match[bytes]) -> tuple[HereDocument, int] | None:
    """The lines from `start` up to the delimiter, and where the script goes on."""
    delimiter = operator[2].translate(None, b"'\"\\")
    lines = original[start:].split(b"\n")
    bare = [line.lstrip(b"\t") for line in lines] if operator[1] else lines
    current_meter().charge(300 * len(lines))
    if delimiter not in bare:
        return None
    count = bare.index(delimiter)
    text = b"".join(line + b"\n" for line in bare[:count]).decode()
    return HereDocument(text, delimiter == operator[2]), min(
        len(original), start + sum(map(len, lines[: count + 1])) + count + 1
    )


def _is_operator(root: Node, place: _Lifted) -> bool:
    sign = root.descendant_for_byte_range(place.operator, place.operator + 1)
    if sign is None or sign.parent is None or sign.parent.type != "file_redirect":
        return False
    around = root.descendant_for_byte_range(place.newline, place.newline + 1)
    return around is None or around.type not in _QUOTED


def _parsed(source: bytes) -> Node:
    """The parser can go over a long line again and again, so it is fed in chunks, each of which is paid for."""
    if len(source) > LONGEST:
        raise ValueError(f"a command line is at most {LONGEST} bytes, apart from its here-documents")
    meter, refusals = current_meter(), []
    meter.charge(_PER_SIGN * (1 + len(source) - len(source.translate(None, _SIGNS))))
    meter.charge(_PER_PAIR_OF_PIPES * source.count(b"|") ** 2)

    def read(offset: int, _: object) -> bytes:
        try:
            meter.charge(_PER_CHUNK)
        except TooCostly as error:
            refusals.append(error)
            return b""
        return source[offset : offset + _CHUNK]

    root = Parser(_BASH).parse(read).root_node
    if refusals:
        raise refusals[0]
    return root


def _first_error(node: Node) -> int:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node.start_byte
