"""The syntax tree of a checked expression. Every analysis of a rule reads this tree, and none reads its text.

Macros are already expanded in it: `all`, `map` and the like are a Loop, and so is `cel.bind`, with an empty range.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

AND, OR, NOT, CHOICE, IN = "_&&_", "_||_", "!_", "_?_:_", "@in"
INDEX, OPTIONAL_INDEX, OPTIONAL_SELECT = "_[_]", "_[?_]", "_?._"
_UNUSED = "#unused"


@dataclass(slots=True, eq=False)
class Literal:
    """A constant."""

    value: Any
    unsigned: bool = False


@dataclass(slots=True, eq=False)
class Name:
    """A variable, or the name of a type. With a leading dot it passes over the variables of loops."""

    name: str


@dataclass(slots=True, eq=False)
class Select:
    """`operand.field`, or with `test_only`, `has(operand.field)`."""

    operand: "Node"
    field: str
    test_only: bool = False


@dataclass(slots=True, eq=False)
class Operation:
    """An operator or a function. A method's receiver is its first argument. `overloads` fit its types."""

    function: str
    args: tuple["Node", ...]
    is_method: bool = False
    overloads: tuple[str, ...] = ()


@dataclass(slots=True, eq=False)
class ListOf:
    """`[a, ?b]`. `optional` holds the places of the items that have a `?`."""

    items: tuple["Node", ...]
    optional: tuple[int, ...] = ()


@dataclass(slots=True, eq=False)
class MapOf:
    """`{key: value}`, or the fields of the protobuf type `message`."""

    keys: tuple["Node", ...]
    values: tuple["Node", ...]
    optional: tuple[int, ...] = ()
    message: str = ""


@dataclass(slots=True, eq=False)
class Loop:
    """Sets `accumulator` to `start`, then to `step` for each `variable` in `range` while `condition` holds."""

    variable: str
    range: "Node"
    accumulator: str
    start: "Node"
    condition: "Node"
    step: "Node"
    result: "Node"

    @property
    def is_binding(self) -> bool:
        """Whether it only names `start` for use in `result`."""
        return self.variable == _UNUSED


Node = Literal | Name | Select | Operation | ListOf | MapOf | Loop


def bind(name: str, value: Node, body: Node) -> Loop:
    """The tree of `cel.bind(name, value, body)`."""
    return Loop(_UNUSED, ListOf(()), name, value, Literal(False), Name(name), body)


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly under a node."""
    match node:
        case Operation():
            return node.args
        case Select():
            return (node.operand,)
        case ListOf():
            return node.items
        case MapOf():
            return node.keys + node.values
        case Loop():
            return node.range, node.start, node.condition, node.step, node.result
    return ()


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, from left to right."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(children(node))


def count(node: Node) -> int:
    """The number of nodes in a tree."""
    return sum(1 for _ in walk(node))


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """A copy of a node with `change` applied to each of its children."""
    parts = tuple(map(change, children(node)))
    match node:
        case Operation():
            return replace(node, args=parts)
        case Select():
            return replace(node, operand=parts[0])
        case ListOf():
            return replace(node, items=parts)
        case MapOf():
            return replace(node, keys=parts[: len(node.keys)], values=parts[len(node.keys) :])
        case Loop():
            return Loop(node.variable, parts[0], node.accumulator, *parts[1:])
    return node


def selection(node: Node) -> tuple[Node, str] | None:
    """The map and the key of `m.key`, `m["key"]`, `m.?key` or `m[?"key"]`."""
    match node:
        case Select(operand, field, False):
            return operand, field
        case Operation(function, (operand, Literal(str(key)))) if function in (INDEX, OPTIONAL_INDEX, OPTIONAL_SELECT):
            return operand, key
    return None
