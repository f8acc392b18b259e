"""Which parts of its variables an expression reads, so that it is given, and pays for, no others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from phigate.models.policy.cel.syntax import (
    IN,
    OPTIONAL_SELECT,
    Literal,
    Loop,
    Name,
    Node,
    Operation,
    Select,
    children,
    selection,
)


@dataclass(slots=True)
class Reads:
    """What is read of one value: the keys that are named on it, and with `whole`, anything else in it too."""

    keys: dict[str, "Reads"] = field(default_factory=dict)
    whole: bool = False
    only_presence: bool = True
    """Whether it is only ever asked if the value exists."""
    dotted: bool = False
    """Whether its own key is ever written after a dot."""

    def at(self, key: str, node: Node) -> "Reads":
        """What is read of the value under a key, which `node` names."""
        self.only_presence = False
        part = self.keys.setdefault(key, Reads())
        part.dotted |= not isinstance(node, Operation) or node.function == OPTIONAL_SELECT
        return part

    def trimmed(self, value: Any) -> Any:
        """The value without the parts that cannot change the result."""
        if self.whole:
            return value
        if self.only_presence:
            return None
        if type(value) is not dict:
            return value
        return {key: reads.trimmed(value[key]) for key, reads in self.keys.items() if key in value}


def reads_of(root: Node, variables: Collection[str]) -> dict[str, Reads]:
    """What is read of each variable that the expression uses."""
    found: dict[str, Reads] = {}

    def place(node: Node, local: frozenset[str]) -> Reads | None:
        """Where in a variable the node's value lies, if it lies in one."""
        if isinstance(node, Name):
            name = node.name.removeprefix(".")
            return found.setdefault(name, Reads()) if name in variables and node.name not in local else None
        if selected := selection(node):
            owner = place(selected[0], local)
            return owner and owner.at(selected[1], node)
        match node:
            case Select(operand, key) | Operation(_, (Literal(str(key)), operand)) if _tests_presence(node):
                if owner := place(operand, local):
                    owner.at(key, node)
            case Loop():
                use(node.range, local)
                use(node.start, local)
                use(node.condition, local | {node.variable, node.accumulator})
                use(node.step, local | {node.variable, node.accumulator})
                use(node.result, local | {node.accumulator})
            case _:
                for child in children(node):
                    use(child, local)
        return None

    def use(node: Node, local: frozenset[str]) -> None:
        if reads := place(node, local):
            reads.whole = True

    use(root, frozenset())
    return found


def _tests_presence(node: Node) -> bool:
    return node.test_only if isinstance(node, Select) else isinstance(node, Operation) and node.function == IN


def trimmed(reads: Mapping[str, Reads], data: Mapping[str, Any]) -> dict[str, Any]:
    """The variables, with only what is read of them."""
    return {name: part.trimmed(data[name]) for name, part in reads.items() if name in data}
