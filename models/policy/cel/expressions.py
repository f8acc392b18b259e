"""CEL expressions: compiled once, and evaluated so that an error can never pass for an answer."""

import math
import operator
import re
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import orjson
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from phigate.models import limits
from phigate.models.policy.cel.comparisons import all_hold, comparisons_in
from phigate.models.policy.cel.operands import STRING, operands_of

_LOOP = re.compile(r"\b(?:all|exists|exists_one|map|filter)\s*(?:\(|//)")
_MISSING_KEY = re.compile(r'NOT_FOUND: Key not found in map : "(.*)"')
_STATUS = re.compile(r"^[A-Z_]+: (?:ERROR: <input>:\d+:\d+: )?| \[[A-Z_]+\]$| \(in container ''\)")
_OPTIONAL_RESULT = "the result is an optional value; end it with .orValue(...)"
_BOOL, _ERROR, _DYN = cel.Type.BOOL, cel.Type.ERROR, cel.Type.DYN
_REMEMBERED_ANSWERS, _REMEMBERED_BYTES = 1024, 256


class EvalError(NamedTuple):
    """An evaluation error. `missing` is the key, if the error is that a map lacked it."""

    message: str
    missing: str | None = None


def _mixed_arithmetic() -> cel.CelExtension:
    """CEL has no `int * double`, but JSON does not tell 3 from 3.0."""
    operators = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    pairs = [cel.Type.INT, cel.Type.DOUBLE], [cel.Type.DOUBLE, cel.Type.INT]
    return cel.CelExtension(
        "mixed_arithmetic",
        [
            cel.FunctionDecl(
                f"_{sign}_",
                [cel.Overload(f"{f.__name__}_{pair[0].name()}_mixed", cel.Type.DOUBLE, pair, impl=f) for pair in pairs],
            )
            for sign, f in operators.items()
        ],
    )


def _total(numbers: list[Any]) -> float:
    if any(type(number) not in (int, float) for number in numbers):
        raise ValueError("sum() takes a list of numbers")
    return math.fsum(numbers)


def _list_sum() -> cel.CelExtension:
    """CEL has no way to add up a list. The result is dynamic so that it compares with an int or a double."""
    overload = cel.Overload("list_sum", _DYN, [cel.Type.LIST], is_member=True, impl=_total)
    return cel.CelExtension("list_sum", [cel.FunctionDecl("sum", [overload])])


@cache
def _environment(variables: tuple[str, ...], trusted: bool) -> cel.Env:
    extensions: list[Any] = [_mixed_arithmetic()]
    if trusted:
        extensions += [ext_bindings.ExtBindings(), ext_lists.ExtLists(), ext_math.ExtMath(), ext_strings.ExtStrings()]
        extensions += [ext_optional.ExtOptional(), _list_sum()]
    return cel.NewEnv(variables=dict.fromkeys(variables, _DYN), extensions=extensions)


def _first_line(error: object) -> str:
    return _STATUS.sub("", str(error).partition("\n")[0])


def _plain(value: Any) -> Any:
    """The library's `plain_value` ends the process on a map that holds an optional or a malformed string."""
    if type(value) is dict:
        return {key: _plain(item.value()) for key, item in value.items()}
    return [_plain(item.value()) for item in value] if type(value) is list else value


class Expression:
    """A CEL expression over the named variables. Raises ValueError if it does not compile."""

    def __init__(self, source: str, variables: tuple[str, ...], *, trusted: bool = True) -> None:
        if len(source) > limits.RULE_LENGTH:
            raise ValueError(f"a rule is at most {limits.RULE_LENGTH} characters")
        try:
            self._program = _environment(variables, trusted).compile(source)
        except RuntimeError as error:
            hint = "; it holds a no-break space or a curly quote" if re.search("[\xa0‘’“”]", source) else ""
            raise ValueError(f"`{' '.join(source.split())}` is not valid CEL: {_first_line(error)}{hint}") from None
        self.source = source
        # Triple quotes and comments are rare, and leaving their text in can only add names, never hide one.
        self._code = source if re.search("\"\"\"|'''|//", source) else STRING.sub('""', source)
        self._variables = [name for name in variables if re.search(rf"\b{name}\b", self._code)]

    def as_test(self) -> "Expression":
        """This expression, unless it can never give a boolean."""
        if self._program.return_type() not in (_BOOL, _DYN):
            raise ValueError(f"`{self.source}` gives {self._program.return_type().name().lower()}, not true or false")
        return self

    def attributes(self, variable: str) -> tuple[frozenset[str], bool]:
        """The attributes that it names on `variable`, and whether it uses the variable in no other way."""
        uses = re.findall(rf"(?<![\w.]){variable}\b(?:\s*\.\??\s*(\w+)\b(?!\s*\())?", self._code)
        return frozenset(uses) - {""}, "" not in uses and not re.search(rf"\.\s*{variable}\b", self._code)

    def value(self, data: Mapping[str, Any]) -> Any:
        """The result as Python data, or an EvalError."""
        data = {name: data[name] for name in self._variables if name in data}
        try:
            # The library ends a string at its first NUL, which would make "a\0b" equal "a".
            if b"\\u0000" in orjson.dumps(data, default=str, option=orjson.OPT_NON_STR_KEYS):
                return EvalError("a string holds a NUL character")
            result = self._program.eval(data=data)
            if result.type() != _ERROR:
                return _plain(result.value())
            problem = result.value()
        except (RuntimeError, SystemError, TypeError, ValueError, OverflowError) as error:
            # Such as the iteration budget, or a result that has no Python form.
            problem = error.__cause__ or error
            return EvalError(_OPTIONAL_RESULT if "Unimplemented type" in str(problem) else _first_line(problem))
        if missing := _MISSING_KEY.fullmatch(problem):
            return EvalError(f"{missing[1]} is missing", missing[1])
        return EvalError(_first_line(problem))

    def test(self, data: Mapping[str, Any]) -> bool | EvalError:
        """True, False or an EvalError. Compare with `is`: an EvalError is truthy."""
        result = self.value(data)
        return result if isinstance(result, bool | EvalError) else EvalError("the result is not true or false")


class Predicate:
    """A test of one entity, `self`. It remembers recent answers, since entities share values such as a status."""

    def __init__(self, source: str, *, trusted: bool = True) -> None:
        self._expression = Expression(source, ("self",), trusted=trusted).as_test()
        self.source = source
        self._trusted = trusted
        self.names, only_those = self._expression.attributes("self")
        self.reads = self.names if only_those else None
        """The only attributes that the answer depends on; None if it may depend on any."""
        self._order = sorted(self.names) if only_those else None
        self._comparisons = comparisons_in(source)
        self._answers: dict[bytes, bool | EvalError] = {}

    def test(self, values: Mapping[str, Any]) -> bool | EvalError:
        """True, False or an EvalError, whose `missing` is set only if the entity itself lacks that attribute."""
        if self._comparisons is not None and (holds := all_hold(self._comparisons, values)) is not None:
            return holds
        if self._order is not None:
            values = {name: values[name] for name in self._order if name in values}
        key = orjson.dumps(values)
        answer = self._answers.get(key)
        if answer is None:
            answer = self._evaluate(values)
            if len(key) <= _REMEMBERED_BYTES:
                if len(self._answers) >= _REMEMBERED_ANSWERS:
                    self._answers.clear()
                self._answers[bytes(memoryview(key))] = answer  # a copy: orjson's own holds 4 KB
        return answer

    def _evaluate(self, values: Mapping[str, Any]) -> bool | EvalError:
        answer = self._expression.test({"self": values})
        if isinstance(answer, EvalError) and answer.missing is not None:
            indexed = re.search(rf"""\bself\s*\[\s*["']{re.escape(answer.missing)}["']""", self.source)
            if answer.missing in values or not (indexed or answer.missing in self.names):
                return EvalError(answer.message)
            # CEL reports only the first error, so a missing attribute could hide a wrongly typed one beside it.
            for operand in self._operands:
                if isinstance(other := operand.test(values), EvalError) and other.missing is None:
                    return other
        return answer

    @cached_property
    def _operands(self) -> list["Predicate"]:
        """None for an agent's rule, which fails on every error alike."""
        return [Predicate(operand) for operand in operands_of(self.source)] if self._trusted else []


@lru_cache(maxsize=1024)
def edge_condition(source: str) -> Predicate:
    """The `when` of a REQUIRES edge. It comes from agents, so it gets plain CEL and a tighter bound on its cost."""
    if len(source) > limits.WHEN_LENGTH or len(_LOOP.findall(source)) > limits.WHEN_LOOPS:
        raise ValueError(f"is limited to {limits.WHEN_LENGTH} characters and {limits.WHEN_LOOPS} loops")
    return Predicate(source, trusted=False)
