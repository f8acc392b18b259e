"""Reads the YAML that people type as JSON data, and finds the line that a key stands on."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from phigate.models import limits
from phigate.models.errors import PolicyError

FILE_BYTES = 4 * limits.EVENT_BYTES

_DEPTH = 2 * limits.NESTING
_TAGGED = re.compile(r"(&\S+\s+)?!(?!!(?:str|int|float|bool|null|map|seq)\s)")
_NEEDS_QUOTES = re.compile(r"\$\{|: +[!\"'(]|&&|\|\|| \? ")
_LEADING_ZERO = re.compile(r"[-+]?0[\d_]+")
_MERGE = "tag:yaml.org,2002:merge"
_QUOTE_IT = "put the whole rule or ${...} text in single quotes"


class _JsonConstructor(SafeConstructor):
    """Keeps a date as the text that was typed, since JSON has none, and a lone `=` likewise."""


_JsonConstructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
_JsonConstructor.add_constructor("tag:yaml.org,2002:value", SafeConstructor.construct_yaml_str)


class Document(NamedTuple):
    """A YAML mapping, as data and as the nodes that know their lines."""

    data: dict[str, Any]
    root: Node

    def line(self, path: tuple[str | int, ...]) -> int:
        """The line of the deepest key on `path` that the file has."""
        return self._find(path)[1]

    def is_blank(self, path: tuple[str | int, ...]) -> bool:
        """Whether the key at `path` has nothing after it, not even `null`."""
        node = self._find(path)[0]
        return node.tag == "tag:yaml.org,2002:null" and node.value == ""

    def _find(self, path: tuple[str | int, ...]) -> tuple[Node, int]:
        node = self.root
        line: int = node.start_mark.line
        for key in path:
            if isinstance(node, SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line
            elif isinstance(node, MappingNode):
                # The last, because keys that `<<` merged in come first.
                for key_node, value_node in reversed(node.value):
                    if key_node.value == str(key):
                        node, line = value_node, key_node.start_mark.line
                        break
        return node, line + 1


def read_file(path: str | os.PathLike[str]) -> bytes:
    """Enough of a file to tell whether it is too long. Raises PolicyError."""
    try:
        with Path(path).open("rb") as file:
            return file.read(FILE_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None


def parse_document(content: str | bytes, name: str) -> Document:
    """Raises PolicyError, whose message starts with `name`."""
    if len(content) > FILE_BYTES:
        raise PolicyError(f"{name}: the file is over the limit of {FILE_BYTES} bytes")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.max_depth = _JsonConstructor, _DEPTH
    try:
        root = yaml.compose(content)
        if not isinstance(root, MappingNode):
            raise PolicyError(f"{name}: should be a mapping of keys to values; an empty one is written {{}}")
        for count, node in enumerate(_expanded(root)):
            if count > limits.POLICY_VALUES:
                raise PolicyError(f"{name}: with aliases expanded, it holds over {limits.POLICY_VALUES} values")
            _read_as_typed(node, name)
        return Document(yaml.constructor.construct_document(root), root)
    except PolicyError:
        raise
    except (MaxDepthExceededError, RecursionError):
        raise PolicyError(f"{name}: it is nested too deeply, or an alias holds itself") from None
    except MarkedYAMLError as error:
        raise PolicyError(f"{name}, {_syntax_problem(error)}") from None
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise PolicyError(f"{name}: not readable as UTF-8 YAML: {str(error).splitlines()[0]}") from None


def _expanded(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, MappingNode | SequenceNode):
        for child in node.value:
            yield from _expanded(child[1] if isinstance(node, MappingNode) else child)


def _read_as_typed(node: Node, name: str) -> None:
    """YAML takes the `!` of `! self.locked` for a tag and drops it, and `007` for the number 7."""
    mark = node.start_mark
    if isinstance(node, ScalarNode) and _TAGGED.match(mark.buffer, mark.pointer):
        raise PolicyError(f"{name}, line {mark.line + 1}: YAML reads a leading ! as a tag; {_QUOTE_IT}")
    if node.tag == "tag:yaml.org,2002:int" and _LEADING_ZERO.fullmatch(str(node.value)):
        fix = "put it in quotes if it is text, or drop the leading zero if it is a number"
        raise PolicyError(f"{name}, line {mark.line + 1}: YAML would drop the 0 of {node.value:.60}; {fix}")
    if isinstance(node, MappingNode):
        _read_keys(node, name)


def _read_keys(mapping: MappingNode, name: str) -> None:
    """The library lets a repeated key pass in a mapping that has a `<<`, where it could drop a tool's rules."""
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        line = key.start_mark.line + 1
        if not isinstance(key, ScalarNode):
            raise PolicyError(f"{name}, line {line}: a key should be a name")
        if key.value in lines:
            problem = f"found duplicate key {key.value!r:.60}, which is also on line {lines[key.value]}"
            raise PolicyError(f"{name}, line {line}: {problem}")
        lines[key.value] = line
        if key.tag != _MERGE:
            key.tag = "tag:yaml.org,2002:str"


def _syntax_problem(error: MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    problem = " ".join(str(error.problem or error.context).split())[:200]
    if mark is None:
        return f"line 1: {problem}"
    line = mark.buffer[mark.pointer - mark.column :].partition("\n")[0]
    if "\t" in line[: mark.column + 1] and "\\t" in problem:
        problem += "; indent with spaces, not tabs"
    elif line.startswith("```"):
        problem += "; remove the Markdown fence"
    elif "\xa0" in mark.buffer[: mark.pointer] + line:
        problem += "; the file holds no-break spaces, which YAML does not take for spaces"
    elif "*" in line and "alias" in f"{error.context} {error.problem}":
        problem += '; if it is a pattern, put it in quotes, as in "*"'
    elif _NEEDS_QUOTES.search(line):
        problem += f"; {_QUOTE_IT}"
    return f"line {mark.line + 1}: {problem}"
