"""Answers the commonest expressions, such as `args.amount <= 1000 && agent in ["a", "b"]`, without a call into CEL.

Such a call costs ten times what the comparison does. A shortcut only ever gives the value that CEL would give. It
raises one of DEFERRED for everything else: a function that it does not know, a missing key, a value of an odd type.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from phigate.models import limits
from phigate.models.policy.cel import money
from phigate.models.policy.cel.functions import FUNCTIONS, implementation
from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.cel.syntax import (
    AND,
    CHOICE,
    IN,
    INDEX,
    NOT,
    OPTIONAL_INDEX,
    OPTIONAL_SELECT,
    OR,
    ListOf,
    Literal,
    Loop,
    Name,
    Node,
    Operation,
    Select,
    children,
    walk,
)

Data = Mapping[str, Any]
Shortcut = Callable[[Data], Any]
DEFERRED = (LookupError, TypeError, ArithmeticError, ValueError)

_EXACT = 2**53
"""Past this, CEL and Python compare an integer with a double differently."""
_LONGEST_TEXT, _LONGEST_LIST, _LONGEST_SEARCH, _FEW = 2048, 1024, 128, 8
"""A node has one price, so it takes on nothing larger."""
_NODE = 300
_DEARER = dict.fromkeys((IN, "contains", "lowerAscii", *money.OPERATIONS), 8 * _NODE)
_STEPS = "@steps"
_ORDERINGS = {"_<_": operator.lt, "_<=_": operator.le, "_>_": operator.gt, "_>=_": operator.ge}
_EQUALITIES = {"_==_": operator.eq, "_!=_": operator.ne}
_ON_INTEGERS = {"_+_": operator.add, "_-_": operator.sub, "_*_": operator.mul}


def is_metered(root: Node) -> bool:
    """Whether its shortcut draws on the meter. Any other takes a few microseconds, and is free."""
    return any(
        isinstance(node, Loop) or (isinstance(node, Operation) and node.function in FUNCTIONS) for node in walk(root)
    )


def shortcut(node: Node) -> Shortcut:
    """A function from the variables to the node's value."""
    if path := _path(node):
        return _lookup(path)
    match node:
        case Literal(value, False):
            return lambda _: value
        case Select(operand, key, True):
            return _applied(_has, shortcut(operand), lambda _: key)
        case Select(operand, key):
            return _applied(_index, shortcut(operand), lambda _: key)
        case ListOf(items, ()):
            values = [item.value for item in items if isinstance(item, Literal) and not item.unsigned]
            parts = list(map(shortcut, items))
            return (lambda _: values) if len(values) == len(items) else lambda data: [_small(p(data)) for p in parts]
        case Operation(function, (left, Literal(str() | int() | float() as value, False))) if _compares(
            function, value
        ):
            return _compared(function, shortcut(left), value)
        case Operation("orValue", (Operation(function, (owner, key)), default)) if function in (
            OPTIONAL_SELECT,
            OPTIONAL_INDEX,
        ):
            return _applied(_or_default, shortcut(owner), shortcut(key), shortcut(default))
        case Operation(function, args) if function in _LOGIC:
            return _LOGIC[function](*map(shortcut, args))
        case Operation(function, args) if function in FUNCTIONS:
            return _applied(implementation(function), *map(shortcut, args))
        case Operation(function, args) if (function, len(args)) in _STRICT:
            return _applied(_STRICT[function, len(args)], *map(shortcut, args))
        case Loop():
            return _binding(node) if node.is_binding else _loop(node)
    return _defer


def _binding(loop: Loop) -> Shortcut:
    name, value, body = loop.accumulator, shortcut(loop.start), shortcut(loop.result)
    return lambda data: body({**data, name: value(data)})


def _loop(loop: Loop) -> Shortcut:
    """Pays for its steps before it takes them. The loops within it share its count of steps."""
    over, start, condition, result = map(shortcut, (loop.range, loop.start, loop.condition, loop.result))
    step = _step(loop.step, loop)
    variable, accumulator, price = loop.variable, loop.accumulator, _price(loop.condition) + _price(loop.step)
    builds_list = isinstance(loop.start, ListOf)

    def run(data: Data) -> Any:
        items, inner = over(data), {**data, accumulator: [] if builds_list else start(data)}
        if type(items) is not list:
            raise TypeError
        steps = inner.setdefault(_STEPS, [0])
        steps[0] += len(items)
        if steps[0] >= limits.LOOP_STEPS:
            raise TypeError
        current_meter().charge(price * len(items))
        for inner[variable] in items:
            if condition(inner) is False:
                break
            inner[accumulator] = step(inner)
        return result(inner)

    return run


def _step(node: Node, loop: Loop) -> Shortcut:
    """`map` and `filter` append in place. The parts of the items that they keep are no larger than the list was."""
    match node:
        case Operation(function, (condition, then, otherwise)) if function == CHOICE:
            return _choice(shortcut(condition), _step(then, loop), shortcut(otherwise))
        case Operation("_+_", (Name(loop.accumulator), ListOf((item,), ()))):
            is_part = _path(item)[:1] == (loop.variable,)
            value = shortcut(item) if is_part else _applied(_small, shortcut(item))
            return lambda data: data[loop.accumulator].__iadd__([value(data)])
    return shortcut(node)


def _price(node: Node) -> int:
    """Of one pass through the node. A loop pays for its own steps."""
    if isinstance(node, Loop):
        return 4 * _NODE + _price(node.range) + _price(node.start) + _price(node.result)
    if isinstance(node, Literal):
        return _NODE // 10
    own = _DEARER.get(node.function, _NODE) if isinstance(node, Operation) else _NODE // 2
    return own + sum(map(_price, children(node)))


def _defer(_: Any) -> Any:
    raise TypeError


def _path(node: Node) -> tuple[str, ...]:
    """The variable and the keys of `args.a["b"]`; empty for any other node."""
    match node:
        case Name(name):
            return (name,)
        case Select(operand, key, False) | Operation("_[_]", (operand, Literal(str(key)))):
            return (*path, key) if (path := _path(operand)) else ()
    return ()


def _lookup(path: tuple[str, ...]) -> Shortcut:
    """Text as an index raises TypeError on anything but a map."""
    if len(path) == 1:
        return operator.itemgetter(path[0])
    if len(path) == 2:
        variable, key = path
        return lambda data: data[variable][key]
    owner, key = _lookup(path[:-1]), path[-1]
    return lambda data: owner(data)[key]


def _applied(function: Callable[..., Any], *operands: Shortcut) -> Shortcut:
    match operands:
        case (first,):
            return lambda data: function(first(data))
        case (first, second):
            return lambda data: function(first(data), second(data))
    return lambda data: function(*[operand(data) for operand in operands])


def kind(value: Any) -> type:
    """The type by which a single value compares, which is float for any number. Defers on all other values."""
    own = type(value)
    if own is str:
        if len(value) <= _LONGEST_TEXT and "\0" not in value:
            return str
    elif own is float or (own is int and -_EXACT <= value <= _EXACT):
        return float
    elif own is bool or value is None:
        return own
    raise TypeError


def _compares(function: str, literal: Any) -> bool:
    if function not in _EQUALITIES and function not in _ORDERINGS:
        return False
    return len(literal) <= _LONGEST_TEXT and "\0" not in literal if type(literal) is str else abs(literal) <= _EXACT


def _compared(function: str, left: Shortcut, literal: Any) -> Shortcut:
    """The commonest test of all, so what depends on the literal is worked out once."""
    compare, otherwise = (_EQUALITIES | _ORDERINGS)[function], _STRICT[function, 2]

    def with_number(data: Data) -> Any:
        own = type(value := left(data))
        is_exact = own is float or (own is int and -_EXACT <= value <= _EXACT)
        return compare(value, literal) if is_exact else otherwise(value, literal)

    def with_text(data: Data) -> Any:
        is_short = type(value := left(data)) is str and len(value) <= _LONGEST_TEXT and "\0" not in value
        return compare(value, literal) if is_short else otherwise(value, literal)

    return {float: with_number, str: with_text}.get(kind(literal), lambda data: otherwise(left(data), literal))


def _equal(left: Any, right: Any) -> bool:
    return kind(left) is kind(right) and left == right


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    return lambda left, right: compare(left, right) if kind(left) is kind(right) else _defer(left)


def _arithmetic(function: str) -> Callable[[Any, Any], Any]:
    def operate(left: Any, right: Any) -> Any:
        if function == "_+_" and type(left) is type(right) in (list, str):
            return _joined(left, right)
        if kind(left) is not float or kind(right) is not float:
            raise TypeError
        if type(left) is float or type(right) is float:
            return money.OPERATIONS[function](left, right)
        result = _ON_INTEGERS[function](left, right)
        return result if -_EXACT <= result <= _EXACT else _defer(result)

    return operate


def _small(value: Any) -> Any:
    """A list that a shortcut makes holds only these, since many copies of a large value would cost nothing here."""
    kind(value)
    return value


def _joined(left: Any, right: Any) -> Any:
    if len(left) + len(right) > _LONGEST_LIST or (type(right) is list and len(right) > _FEW):
        raise TypeError
    return left + ([*map(_small, right)] if type(right) is list else right)


def _on_text(method: Callable[[str, str], bool]) -> Callable[[Any, Any], bool]:
    return lambda text, part: method(text, part) if kind(text) is kind(part) is str else _defer(text)


def _has(owner: Any, key: str) -> bool:
    return key in owner if type(owner) is dict else _defer(owner)


def _in(value: Any, container: Any) -> bool:
    if kind(value) is str and type(container) is dict:
        return value in container
    if type(container) is not list or len(container) > (_LONGEST_SEARCH if type(value) is str else _FEW):
        raise TypeError
    return value in container if type(value) is str else any(_equal(value, item) for item in container)


def _or_default(owner: Any, key: Any, default: Any) -> Any:
    return owner.get(key, default) if type(owner) is dict and kind(key) is str else _defer(owner)


def _index(container: Any, key: Any) -> Any:
    if (kind(key) is str and type(container) is dict) or (type(key) is int and type(container) is list and key >= 0):
        return container[key]
    raise TypeError


def _size(value: Any) -> int:
    return len(value) if type(value) in (list, dict) or kind(value) is str else _defer(value)


def _not(value: Any) -> bool:
    return not value if type(value) is bool else _defer(value)


def _junction(decisive: bool) -> Callable[[Shortcut, Shortcut], Shortcut]:
    """`||` is decided by the first true operand, and `&&` by the first false one."""

    def join(left: Shortcut, right: Shortcut) -> Shortcut:
        def joined(data: Data) -> Any:
            first = left(data)
            if first is decisive:
                return first
            second = right(data)
            return second if type(first) is bool and type(second) is bool else _defer(data)

        return joined

    return join


def _choice(condition: Shortcut, then: Shortcut, otherwise: Shortcut) -> Shortcut:
    return lambda data: otherwise(data) if _not(condition(data)) else then(data)


_LOGIC: dict[str, Callable[..., Shortcut]] = {AND: _junction(False), OR: _junction(True), CHOICE: _choice}
_STRICT: dict[tuple[str, int], Callable[..., Any]] = {
    ("_==_", 2): _equal,
    ("_!=_", 2): lambda left, right: not _equal(left, right),
    **{(function, 2): _ordering(compare) for function, compare in _ORDERINGS.items()},
    **{(function, 2): _arithmetic(function) for function in money.OPERATIONS},
    (IN, 2): _in,
    (INDEX, 2): _index,
    (NOT, 1): _not,
    ("@not_strictly_false", 1): lambda value: value is not False,
    ("size", 1): _size,
    ("startsWith", 2): _on_text(str.startswith),
    ("contains", 2): _on_text(operator.contains),
    ("lowerAscii", 1): lambda text: text.lower() if kind(text) is str and text.isascii() else _defer(text),
    ("double", 1): lambda number: float(number) if kind(number) is float else _defer(number),
    ("endsWith", 2): _on_text(str.endswith),
}
"""The functions that need the values of all their arguments, by name and number of arguments."""
