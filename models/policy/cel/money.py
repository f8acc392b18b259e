"""Arithmetic on numbers as people write them, in which 19.99 - 5 is 14.99 and 0.1 + 0.2 is 0.3.

A double of up to 15 significant digits stands for exactly one decimal. Where every operand is such a number, the
operation is done on those decimals, and gives the double nearest to the result. Any other operand, such as a third,
has been rounded already, and gets binary arithmetic.
"""

import math
import operator
from collections.abc import Callable
from decimal import Context, Decimal
from functools import reduce
from typing import Any

from phigate.models.policy.cel.meter import current_meter

_CONTEXT = Context(prec=60)
_PER_NUMBER = 2000


def _decimal(number: float) -> Decimal | None:
    if type(number) is int:
        return Decimal(number)
    digits = f"{number:.15g}"
    return Decimal(digits) if float(digits) == number and math.isfinite(number) else None


def _operation(
    exact: Callable[[Decimal, Decimal], Decimal], binary: Callable[[float, float], float]
) -> Callable[[float, float], float]:
    def operate(left: float, right: float) -> float:
        if (first := _decimal(left)) and (second := _decimal(right)):
            return float(exact(first, second))
        return binary(left, right)

    return operate


def _divide(left: float, right: float) -> float:
    """In CEL a double divided by a double zero is infinite. With an integer on either side it is an error."""
    if right == 0 and type(left) is float and type(right) is float:
        return left * math.copysign(math.inf, right)
    return left / right


OPERATIONS = {
    "_+_": _operation(_CONTEXT.add, operator.add),
    "_-_": _operation(_CONTEXT.subtract, operator.sub),
    "_*_": _operation(_CONTEXT.multiply, operator.mul),
    "_/_": _operation(_CONTEXT.divide, _divide),
}
"""By CEL's name for the operator. At least one operand is a double."""


def total(numbers: Any) -> float:
    """The sum of a list."""
    current_meter().charge(_PER_NUMBER * len(numbers) if type(numbers) is list else 0)
    if type(numbers) is not list or any(type(number) not in (int, float) for number in numbers):
        raise ValueError("sum() takes a list of numbers")
    decimals = [decimal for number in numbers if (decimal := _decimal(number)) is not None]
    return float(reduce(_CONTEXT.add, decimals, Decimal(0))) if len(decimals) == len(numbers) else math.fsum(numbers)
