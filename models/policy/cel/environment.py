"""The library's compiler and interpreter, set up with the variables and functions that rules can use."""

import re
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_math, ext_optional, ext_strings

from phigate.models.policy.cel import money
from phigate.models.policy.cel.functions import FUNCTIONS, Outline, implementation
from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.cel.sizes import INTO_CEL, as_bytes, weight_of

PYTHON, CONVERTIBLE, DECIMAL = "@python", "@convertible", "@decimal"
"""Functions that no rule can name. lowering.py puts them into its tree."""

NUL = "a string holds a NUL character"

_STATUS = re.compile(r"^[A-Z_]+: (?:ERROR: <input>:-?\d+:-?\d+: )?| \[[A-Z_]+\]$| \(in container ''\)")
_INT, _DOUBLE, _DYN, _LIST = cel.Type.INT, cel.Type.DOUBLE, cel.Type.DYN, cel.Type.LIST
_DECIMAL_WORK = 4000


def first_line(error: object) -> str:
    """One of the library's messages, without its status code and its picture of the place."""
    return _STATUS.sub("", str(error).partition("\n")[0])[:500]


def _call_python(call: list[Any]) -> Any:
    """The arguments come in a list, because the library ends the process on a bare one that Python cannot hold."""
    name, *args = call
    result = implementation(name)(*args)
    if type(result) is dict or type(result) is list:
        current_meter().charge(INTO_CEL * weight_of(result, json := as_bytes(result)))
        if holds_nul(json):
            raise ValueError(NUL)
    return result


def holds_nul(json: bytes) -> bool:
    """The library ends a string at its first NUL, which would make "a\\0b" equal "a"."""
    return b"\\u0000" in json and b"\\u0000" in json.replace(b"\\\\", b"")


def _decimal(function: str, left: float, right: float) -> float:
    current_meter().charge(_DECIMAL_WORK)
    return money.OPERATIONS[function](left, right)


def _declared(name: str, result: cel.Type, *signatures: list[cel.Type], **options: Any) -> cel.FunctionDecl:
    overloads = [cel.Overload(f"{name}/{place}", result, types, **options) for place, types in enumerate(signatures)]
    return cel.FunctionDecl(name, overloads)


def _checked_type(gives: Outline) -> cel.Type:
    """A sum is dynamic, so that it compares with an int or a double."""
    if isinstance(gives, dict | list):
        return cel.Type.MAP if isinstance(gives, dict) else cel.Type.List(cel.Type.STRING)
    return cel.Type.BOOL if gives is bool else _DYN


@cache
def _extensions(trusted: bool) -> list[Any]:
    # CEL has no `int * double`, but JSON does not tell 3 from 3.0. The result is dynamic, or the compiler would refuse
    # to compare it with an int, as in `args.price * 1.2 <= 100`.
    functions = [
        _declared(name, _DYN, [_INT, _DOUBLE], [_DOUBLE, _INT], impl=lambda a, b, name=name: _decimal(name, a, b))
        for name in money.OPERATIONS
    ]
    functions += [
        _declared(DECIMAL, _DOUBLE, [cel.Type.STRING, _DOUBLE, _DOUBLE], impl=_decimal),
        _declared(PYTHON, _DYN, [_LIST], impl=_call_python),
        _declared(CONVERTIBLE, cel.Type.BOOL, [_LIST], impl=lambda _: True),
    ]
    if not trusted:
        return [cel.CelExtension("phigate", functions)]
    for name, function in FUNCTIONS.items():
        # CEL declares `matches` on strings, and only a map is checked to be a path.
        receiver = cel.Type.MAP if name == "matches" else _LIST if name == "sum" else _DYN
        argument = cel.Type.STRING if name == "matches" else _DYN
        signatures = ([receiver] + [argument] * (count - 1) for count in function.arguments)
        functions.append(_declared(name, _checked_type(function.gives), *signatures, is_member=function.is_method))
    standard = ext_bindings.ExtBindings(), ext_lists.ExtLists(), ext_math.ExtMath(), ext_strings.ExtStrings()
    return [cel.CelExtension("phigate", functions), *standard, ext_optional.ExtOptional()]


@lru_cache(maxsize=256)
def environment(variables: tuple[str, ...], trusted: bool) -> cel.Env:
    """An operator's rules get the extensions and the parsers. A rule that comes from an agent gets plain CEL."""
    return cel.NewEnv(variables=dict.fromkeys(variables, _DYN), extensions=_extensions(trusted))


@lru_cache(maxsize=1024)
def is_well_formed(source: str) -> bool:
    """Whether text is one whole expression, whatever it names."""
    try:
        environment((), True).compile(source, disable_check=True)
    except RuntimeError:
        return False
    return True
