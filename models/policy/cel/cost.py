"""Bounds the work of an evaluation before it starts, from the syntax tree and the sizes of the inputs.

The library cannot be interrupted, and its limit on loop steps bounds neither time nor memory: one step can join long
strings. So each node gets a bound on the size of its value and a price for computing it, times the most often that it
can run. The bound assumes that both sides of every `||`, `&&` and `?:` run, and that every item of a list is as large
as the largest. What phigate's own functions do is not included: they pay as they run.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product

from phigate.models import limits
from phigate.models.policy.cel.functions import FUNCTIONS, Outline, implementation
from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.cel.sizes import (
    INTO_CEL,
    LARGEST_RANGE,
    MEMBER,
    OUT_OF_CEL,
    VALUE,
    Fields,
    Measured,
    Size,
    either,
    scalar,
    text,
)
from phigate.models.policy.cel.syntax import (
    AND,
    CHOICE,
    IN,
    INDEX,
    NOT,
    OPTIONAL_INDEX,
    OR,
    ListOf,
    Literal,
    Loop,
    MapOf,
    Name,
    Node,
    Operation,
    Select,
    selection,
)

EVALUATION = 15_000
"""The price of any call into the library."""

_NODE = 120
_COPY, _TRIAL = 64, 5000
_TIME_ZONE = 15_000
_SCAN = 12
"""The price of decoding or searching one byte of text."""

Priced = tuple[int, Size]


def work_of(root: Node, variables: Mapping[str, Size]) -> int:
    """The most that it can take to evaluate a tree on variables of these sizes, and to take out the result."""
    estimate = _Estimate(variables)
    result = estimate.size(root, {}, 1)
    return estimate.work + handling(result)


def handling(size: Size) -> int:
    """The price of taking a value out into Python. Text is copied whole, so it costs less than separate values."""
    return OUT_OF_CEL * size.weight if size.count else OUT_OF_CEL * VALUE + INTO_CEL * size.chars


class _Estimate:
    def __init__(self, variables: Mapping[str, Size]) -> None:
        self._variables = variables
        self.work = 0

    def size(self, node: Node, local: dict[str, Size], runs: int) -> Size:
        """A bound on the node's value. Adds the price of computing it `runs` times to `work`."""
        self.work += runs * _NODE
        if selected := selection(node):
            return self.size(selected[0], local, runs).part(selected[1])
        match node:
            case Name(name):
                return local.get(name) or self._variables.get(name.removeprefix(".")) or scalar()
            case Literal(value):
                return Measured([value], paid=True)
            case Select(operand):
                self.size(operand, local, runs)
                return scalar(0)
            case ListOf(items):
                return _holding(len(items), [self.size(item, local, runs) for item in items])
            case MapOf(keys, values, _, message):
                size = _holding(len(keys), [self.size(part, local, runs) for part in keys + values])
                self.work += runs * handling(size)
                # A message can be a wrapper of text, or be unpacked from bytes into any number of values.
                return Size(size.weight, size.weight, VALUE * size.weight) if message else size
            case Operation(function, args):
                price, size = _priced(function, [self.size(arg, local, runs) for arg in args])
                self.work += runs * price
                return size
        return self._loop(node, local, runs)

    def _loop(self, loop: Loop, local: dict[str, Size], runs: int) -> Size:
        over, total = self.size(loop.range, local, runs), self.size(loop.start, local, runs)
        if not loop.is_binding:
            steps = min(over.count, limits.LOOP_STEPS)
            inner = local | {loop.variable: over.part(MEMBER), loop.accumulator: total}
            all_steps = min(runs * steps, limits.LOOP_STEPS)
            self.size(loop.condition, inner, all_steps)
            # The macros start from a scalar or an empty list. At each step the library keeps a new copy of that list.
            one = self.size(loop.step, inner, all_steps)
            self.work += all_steps * (steps * one.count // 2) * _COPY
            total = Size(steps * one.count, 0, VALUE + steps * one.weight, [one.part()]) if one.count else scalar()
        return self.size(loop.result, local | {loop.accumulator: total}, runs)


def _holding(count: int, parts: list[Size]) -> Size:
    return Size(count, 0, VALUE + sum(part.weight for part in parts), parts or [scalar(0)])


def _priced(function: str, args: list[Size]) -> Priced:
    """The price of one call, and a bound on its result."""
    if function in _PRICES:
        return _PRICES[function](*args)
    if function in FUNCTIONS:
        return 10 * _NODE + sum(map(handling, args)), _result_of(function, args)
    if function.startswith("get") and len(args) == 2:
        return _TIME_ZONE + _SCAN * args[1].weight, scalar()
    # Any other function makes one pass over its arguments, and gives a scalar or no more than one of them.
    return sum(_SCAN * arg.chars + 2 * arg.weight for arg in args), either(scalar(), *args)


def _result_of(name: str, args: list[Size]) -> Size:
    function = FUNCTIONS[name]
    known = [arg.values for arg in args if isinstance(arg, Measured)]
    if function.measured and len(known) == len(args):
        results = []
        for values in product(*known):
            current_meter().charge(_TRIAL)
            with suppress(ValueError):
                results.append(implementation(name)(*values))
        return Measured(results)
    if isinstance(function.gives, type):
        return scalar()
    given = args[0].chars if function.measured else sum(arg.weight for arg in args)
    return _outlined(function.gives, function.most(given), function.longest(given))


def _outlined(outline: Outline, most: int, longest: int) -> Size:
    """A bound on a result whose lists hold at most `most` items."""
    if isinstance(outline, dict):
        return Fields({key: _outlined(inner, most, longest) for key, inner in outline.items()})
    if isinstance(outline, list):
        item = _outlined(outline[0], most, longest)
        return Size(most, 0, VALUE + most * item.weight, [item])
    return text(longest) if outline is str else scalar()


def _added(left: Size, right: Size) -> Priced:
    count, chars = left.count + right.count, left.chars + right.chars
    within = [left.part(), right.part()] if count else []
    size = Size(count, chars, left.weight + right.weight, within, left.magnitude + right.magnitude)
    return 4 * _NODE + VALUE * count + 2 * chars, size


def _search(within: Size, wanted: Size) -> int:
    return within.chars * (_SCAN + wanted.chars // 16)


def _compared(left: Size, right: Size) -> Priced:
    return 3 * min(left.weight, right.weight), scalar(0)


def _member(value: Size, container: Size) -> Priced:
    each = min(value.weight, container.part(MEMBER).weight)
    return 2 * value.weight + min(
        container.count * (each if value.count else 20 + each // 8), 3 * container.weight
    ), scalar(0)


def _replaced(within: Size, old: Size, new: Size, *_: Size) -> Priced:
    chars = within.chars + (within.chars + 1) * new.chars
    return _search(within, old) + 50 * within.chars + 4 * chars, text(chars)


def _split(within: Size, separator: Size, *_: Size) -> Priced:
    count = within.chars + 1
    size = Size(count, 0, VALUE + VALUE * count + within.chars, [text(within.chars)])
    return _search(within, separator) + size.weight, size


def _joined(items: Size, separator: Size | None = None) -> Priced:
    chars = min(items.weight, items.count * items.part().chars) + items.count * (separator.chars if separator else 0)
    return items.weight + 4 * chars, text(chars)


def _formatted(template: Size, values: Size) -> Priced:
    """A clause can ask for 1,000 digits, or for the text in hexadecimal."""
    chars = template.chars + 1400 * min(template.chars // 2, values.count) + 4 * values.weight
    return 4 * chars, text(chars)


def _range(end: Size) -> Priced:
    count = min(end.magnitude, LARGEST_RANGE)
    return VALUE * count, Size(count, 0, VALUE + VALUE * count, [scalar(count)])


def _flattened(items: Size, depth: Size | None = None) -> Priced:
    count = items.weight // VALUE
    if depth is not None:
        return 2 * items.weight, Size(count, items.weight, items.weight)
    count = min(count, items.count * max(1, items.part().count))
    return 2 * items.weight, Size(count, 0, items.weight, [items.part(), items.part().part()])


def _sorted(items: Size, keys: Size | None = None) -> Priced:
    return (keys or items).weight * (1 + items.count.bit_length()), items


def _parsed(value: Size) -> Priced:
    return 1500 + _SCAN * value.chars, scalar()


def _as_text(value: Size) -> Priced:
    return 1500 + _SCAN * value.chars, text(value.chars + 40)


def _free(*_: Size) -> Priced:
    return 0, scalar(0)


def _each(names: str, price: Callable[..., Priced]) -> dict[str, Callable[..., Priced]]:
    return dict.fromkeys(names.split(), price)


_PRICES: dict[str, Callable[..., Priced]] = {
    **_each(f"{AND} {OR} {NOT} @not_strictly_false type hasValue optional.none", _free),
    **_each("_==_ _!=_ _<_ _<=_ _>_ _>=_ startsWith endsWith", _compared),
    **_each("contains indexOf lastIndexOf", lambda within, wanted, *_: (_search(within, wanted), scalar(within.chars))),
    **_each(f"{INDEX} {OPTIONAL_INDEX}", lambda container, key: (4 * key.weight, container.part())),
    **_each("dyn value or orValue optional.of optional.ofNonZeroValue", lambda *args: (0, either(*args))),
    **_each("first last", lambda items: (0, items.part())),
    **_each("math.@min math.@max", lambda *args: (sum(arg.weight for arg in args), scalar())),
    **_each("int uint double bool timestamp duration", _parsed),
    **_each("string bytes", _as_text),
    **_each("sort @sortByAssociatedKeys", _sorted),
    **_each("_*_ _/_ _%_", lambda *_: (4 * _NODE, scalar())),
    "_+_": _added,
    "_-_": lambda left, right: (4 * _NODE, scalar(left.magnitude + right.magnitude)),
    CHOICE: lambda _, then, otherwise: (0, either(then, otherwise)),
    IN: _member,
    "size": lambda value: (4 * value.chars, scalar(max(value.count, value.chars))),
    "charAt": lambda within, _: (_SCAN * within.chars, text(4)),
    "distinct": lambda items: (items.count * items.weight // 2, items),
    "flatten": _flattened,
    "format": _formatted,
    "join": _joined,
    "lists.range": _range,
    "replace": _replaced,
    "split": _split,
    "strings.quote": lambda value: (20 * value.chars, text(2 * value.chars + 2)),
}
