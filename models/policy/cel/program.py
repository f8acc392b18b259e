"""Runs one syntax tree: by a shortcut if there is one, and otherwise in the library, once the work is paid for."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import orjson
from cel_expr_python import cel

from phigate.models.policy.cel import cost
from phigate.models.policy.cel.environment import NUL, environment, first_line, holds_nul
from phigate.models.policy.cel.lowering import lowered
from phigate.models.policy.cel.meter import Meter, current_meter
from phigate.models.policy.cel.protos import write_tree
from phigate.models.policy.cel.reads import reads_of, trimmed
from phigate.models.policy.cel.shortcuts import DEFERRED, Shortcut, is_metered, shortcut
from phigate.models.policy.cel.sizes import INTO_CEL, OUT_OF_CEL, VALUE, Measured, Size, as_bytes, weight_of
from phigate.models.policy.cel.syntax import Node, count

_MISSING_KEY = re.compile(r'NOT_FOUND: Key not found in map : "(.*)"')
_OPTIONAL = "an optional value stands where a plain one is needed; end it with .orValue(...)"
_FAILURES = (RuntimeError, SystemError, TypeError, ValueError, OverflowError)
_ERROR = cel.Type.ERROR
_SHORT_TEXT = 1024
_ESTIMATING = 3000
"""The price of a close estimate, for each node."""


class EvalError(NamedTuple):
    """An evaluation error. `missing` is the key, if the error is that a map lacked it."""

    message: str
    missing: str | None = None


NOT_A_BOOLEAN = EvalError("the result is not true or false")


class Program:
    """A tree over the named variables. What only the library needs is prepared when it is first needed."""

    def __init__(self, tree: Node, variables: tuple[str, ...], trusted: bool) -> None:
        self.tree, self._variables, self._trusted = tree, variables, trusted
        self.reads = reads_of(tree, variables)
        self._rough_work: dict[int, int] = {}

    @cached_property
    def shortcut(self) -> Shortcut:
        """Gives the value, or raises one of DEFERRED."""
        quick = shortcut(self.tree)

        def metered(data: Mapping[str, Any]) -> Any:
            with current_meter():
                return quick(data)

        return metered if is_metered(self.tree) else quick

    def value(self, data: Mapping[str, Any]) -> Any:
        """The result as Python data, or an EvalError."""
        try:
            value = self.shortcut(data)
            kind = type(value)
            if kind is bool or kind is int or kind is float or value is None:
                return value
            if kind is str and len(value) <= _SHORT_TEXT and "\0" not in value:
                return value
            return _paid_for(value)
        except DEFERRED:
            return self.interpret(data)

    def interpret(self, data: Mapping[str, Any], *, only_errors: bool = False) -> Any:
        """The library's result. With `only_errors`, None in place of any value."""
        try:
            with current_meter() as meter:
                meter.charge(cost.EVALUATION)
                self._pay(meter, data := trimmed(self.reads, data))
                result = self._compiled.eval(data=data)
            if result.type() != _ERROR:
                return None if only_errors else _plain(result.value())
            problem = result.value()
        except _FAILURES as error:
            # Such as the limit on loop steps or on work, or a result that has no Python form.
            problem = str(error.__cause__ or error)
        if missing := _MISSING_KEY.fullmatch(problem):
            return EvalError(f"{missing[1]:.256} is missing", missing[1])
        return EvalError(_OPTIONAL if "Unimplemented type" in problem else first_line(problem))

    def _pay(self, meter: Meter, data: dict[str, Any]) -> None:
        json = as_bytes(data)
        meter.charge_spent(len(json))
        meter.charge(INTO_CEL * (weight := weight_of(data, json)))
        if holds_nul(json):
            raise ValueError(NUL)
        if not meter.covers(self._rough(max(len(json), weight // VALUE).bit_length())):
            meter.charge(_ESTIMATING * self._nodes)
            meter.charge(cost.work_of(self.tree, {name: Measured([value]) for name, value in data.items()}))

    def _rough(self, bits: int) -> int:
        """The work on the worst input of under 2**bits bytes. It is worked out once, and is enough for most rules."""
        if bits not in self._rough_work:
            worst = Size(2**bits // 2, 2**bits, VALUE * 2**bits)
            self._rough_work[bits] = cost.work_of(self.tree, dict.fromkeys(self.reads, worst))
        return self._rough_work[bits]

    @cached_property
    def _nodes(self) -> int:
        return count(self.tree)

    @cached_property
    def _compiled(self) -> cel.Expression:
        return environment(self._variables, self._trusted).deserialize(write_tree(lowered(self.tree)))


def _paid_for(value: Any) -> Any:
    """A part of the input that is passed on as it is. Whoever asked for it will go through it, and that is work."""
    meter = current_meter()
    try:
        meter.charge(VALUE)
        meter.charge_spent(len(json := orjson.dumps(value)))
        meter.charge(len(json) * INTO_CEL if type(value) is str else OUT_OF_CEL * weight_of(value, json) // 2)
    except ValueError as error:
        return EvalError(str(error))
    return EvalError(NUL) if holds_nul(json) else value


def _plain(value: Any) -> Any:
    """The library's `plain_value` ends the process on a map that holds an optional or a malformed string."""
    if type(value) is dict:
        return {key: _plain(item.value()) for key, item in value.items()}
    return [_plain(item.value()) for item in value] if type(value) is list else value
