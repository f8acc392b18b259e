"""Rewrites a checked tree into the one that the library runs, wherever phigate gives an operation its own meaning."""

from phigate.models.policy.cel import money
from phigate.models.policy.cel.environment import CONVERTIBLE, DECIMAL, PYTHON
from phigate.models.policy.cel.functions import FUNCTIONS
from phigate.models.policy.cel.syntax import (
    AND,
    CHOICE,
    ListOf,
    Literal,
    MapOf,
    Name,
    Node,
    Operation,
    bind,
    count,
    rebuilt,
    walk,
)

_ON_DOUBLES = {"add_double", "subtract_double", "multiply_double", "divide_double"}


def lowered(root: Node) -> Node:
    """The tree with decimal arithmetic, and with calls into Python for FUNCTIONS."""
    passes_values = any(isinstance(node, Operation) and node.function in FUNCTIONS for node in walk(root))

    def lower(node: Node) -> Node:
        match node := rebuilt(node, lower):
            case Operation(function, args) if function in FUNCTIONS:
                return Operation(PYTHON, (ListOf((Literal(function), *args)),))
            case Operation(function) if function in money.OPERATIONS and _ON_DOUBLES.intersection(node.overloads):
                return _decimal_if_doubles(node)
            case MapOf(keys, values, optional, "") if passes_values:
                values = tuple(v if place in optional else _convertible(v) for place, v in enumerate(values))
                return MapOf(tuple(map(_convertible, keys)), values, optional)
        return node

    return lower(root)


def _decimal_if_doubles(call: Operation) -> Node:
    """The library's own `double + double` cannot be replaced, and `+` may be meant for text, lists or times."""
    left, right = Name("@left"), Name("@right")
    are_doubles = Operation(
        AND, tuple(Operation("_==_", (Operation("type", (side,)), Name("double"))) for side in (left, right))
    )
    exact = Operation(DECIMAL, (Literal(call.function), left, right))
    choice = Operation(CHOICE, (are_doubles, exact, Operation(call.function, (left, right))))
    # The larger operand is bound first, which keeps the tree within the depth that protobuf reads.
    outer, inner = sorted(zip((left.name, right.name), call.args, strict=True), key=lambda side: -count(side[1]))
    return bind(*outer, bind(*inner, choice))


def _convertible(node: Node) -> Node:
    """The library ends the process when it hands Python a map that holds an optional. Here that is an error first."""
    if isinstance(node, Literal):
        return node
    value = Name("@value")
    return bind(
        value.name, node, Operation(CHOICE, (Operation(CONVERTIBLE, (ListOf((value,)),)), value, Literal(None)))
    )
