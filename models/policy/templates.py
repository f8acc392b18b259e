"""Values in a tool's account, in which `${...}` stands for the result of a CEL expression."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.policy.cel.environment import is_well_formed
from phigate.models.policy.cel.expressions import EvalError, Expression
from phigate.models.policy.cel.values import as_json

_SCALARS = ("agent", "session", "now", "tool", "world", "action")
EVERYDAY_WORDS = ("tool", "world", "action", "context")
"""Variables that plain text may well name, as in `file:context.py`. Such text loads, and `policy check` warns of it."""
_ENDINGS_SEEN, _ENDINGS_TRIED = 1024, 32


class Template:
    """JSON with holes. A string that is one hole takes the result's type; in a longer string the result is text."""

    def __init__(self, shape: Any, variables: tuple[str, ...]) -> None:
        self._variables = variables
        self.expressions: list[Expression] = []
        self._shape = self._compile(shape)

    def _compile(self, shape: Any) -> Any:
        if isinstance(shape, dict):
            return {self._compile(key): self._compile(item) for key, item in shape.items()}
        if isinstance(shape, list):
            return [self._compile(item) for item in shape]
        if isinstance(shape, str) and "${" in shape:
            if len(shape) > limits.RULE_LENGTH:
                raise ValueError(f"a text with ${{...}} in it is at most {limits.RULE_LENGTH} characters")
            parts = tuple(self._parts(shape.strip()))
            self._refuse_lookalike(shape)
            return parts[0] if len(parts) == 1 else parts
        if isinstance(shape, str):
            self._refuse_lookalike(shape)
        return shape

    def _refuse_lookalike(self, text: str) -> None:
        """Taken as it stands, `order:{args.id}` would put every call's effects on one entity."""
        if resembles(text, [name for name in self._variables if name not in EVERYDAY_WORDS]):
            raise ValueError(plain_text_problem(text))

    def _parts(self, text: str) -> Iterator[str | Expression]:
        for index, part in enumerate(_split(text)):
            if index % 2:
                self.expressions.append(Expression(part, self._variables))
                yield self.expressions[-1]
            elif "${" in part:
                raise ValueError(f"`{text}` has a ${{ that is never closed")
            elif part:
                yield part

    def fill(self, data: Mapping[str, Any]) -> Any:
        """The value. Raises EventError if an expression fails."""
        return _fill(self._shape, data)


def outline(text: str, hole: str = "$") -> str:
    """The text with `hole` in place of each hole."""
    return hole.join(_split(text.strip())[::2]) if len(text) <= limits.RULE_LENGTH else text


def plain_text_problem(text: str) -> str:
    """What to say of text that looks like an expression."""
    advice = 'write ${...} around an expression, or ${"..."} around text that only looks like one'
    return f"{text!r:.60} is plain text; {advice}"


def resembles(text: str, variables: Sequence[str]) -> bool:
    """Whether text names one of the variables outside its holes, as if its `${...}` had been forgotten."""
    names, maps = "|".join(variables), "|".join(name for name in variables if name not in _SCALARS)
    lookalike = rf"(?:\{{\s*|\$\(?)(?:{names})\b|^(?:[^\s:]+:)?(?:{maps})(?:\.\w+)+$"
    return re.search(lookalike, outline(text, hole="\0")) is not None


def _split(text: str) -> list[str]:
    """Plain text and the insides of holes, in turn. A hole ends at the `}` before which CEL's parser sees a whole."""
    parts: list[str] = []
    while (start := text.find("${")) >= 0:
        rest = text[start + 2 :]
        insides = [rest[: end.start()] for end in islice(re.finditer("}", rest), _ENDINGS_SEEN)]
        if not insides:
            break
        likeliest = sorted(insides, key=lambda inside: inside.count("{") != inside.count("}"))[:_ENDINGS_TRIED]
        inside = next(filter(is_well_formed, likeliest), None)
        if inside is None:
            # It will not compile, and the compiler says why.
            return [*parts, text[:start], likeliest[0], rest[len(likeliest[0]) + 1 :]]
        parts += text[:start], inside
        text = rest[len(inside) + 1 :]
    return [*parts, text]


def _fill(shape: Any, data: Mapping[str, Any]) -> Any:
    if isinstance(shape, Expression):
        value = shape.value(data)
        if isinstance(value, EvalError):
            raise EventError(f"`{shape}` failed: {value.message}")
        return as_json(value)
    if isinstance(shape, tuple):
        return "".join(name_text(_fill(part, data)) for part in shape)
    if isinstance(shape, dict):
        filled = {name_text(_fill(key, data)): _fill(item, data) for key, item in shape.items()}
        if len(filled) < len(shape):
            raise EventError("two keys of one mapping come to the same name")
        return filled
    if isinstance(shape, list):
        return [_fill(item, data) for item in shape]
    return shape


def name_text(value: Any) -> str:
    """7, 7.0 and "7" must name the same entity."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) not in (str, int, float):
        raise EventError(f"{str(value)[:60]} is not text or a number, so it cannot be part of a name")
    return str(value)
