"""Suggests what was meant by an expression that does not compile."""

import re

from phigate.models.kinds import suggest
from phigate.models.policy.cel.functions import FUNCTIONS

_UNDECLARED = re.compile(r"undeclared reference to '(\w+)")
_NO_RESULT = "; only a call that has succeeded has a result, so read it in observes, or in an entry of after or from"
_PLAIN = "has all exists exists_one map filter size contains startsWith endsWith matches timestamp duration"
_TYPES = "int uint double string bytes bool type"
_EXTENDED = "lowerAscii upperAscii trim split join replace substring indexOf orValue hasValue sort distinct flatten"
_FROM_OTHER_LANGUAGES = {
    "len": "size",
    "length": "size",
    "any": "exists",
    "some": "exists",
    "every": "all",
    "includes": "contains",
    "lower": "lowerAscii",
    "toLowerCase": "lowerAscii",
    "upper": "upperAscii",
    "toUpperCase": "upperAscii",
    "str": "string",
    "float": "double",
    "min": "math.least",
    "max": "math.greatest",
    "abs": "math.abs",
    "None": "null",
    "True": "true",
    "False": "false",
}
_OPERATORS = {r"\sand\s": "&&", r"\sor\s": "||", r"\bnot\s": "!", r"[^=!<>]=[^=]": "==", "===": "==", "<>": "!="}


def hint(source: str, problem: str, variables: tuple[str, ...], trusted: bool) -> str:
    """Words to end the compiler's message with, or nothing."""
    if re.search("[\xa0‘’“”]", source):
        return "; it holds a no-break space or a curly quote"
    if undeclared := _UNDECLARED.search(problem):
        if (name := undeclared[1]) in _FROM_OTHER_LANGUAGES:
            return f"; did you mean {_FROM_OTHER_LANGUAGES[name]}?"
        if re.search(rf"\b{name}\s*\(", source):
            known = [*f"{_PLAIN} {_TYPES}".split(), *([*_EXTENDED.split(), *FUNCTIONS] if trusted else ())]
            return "" if name in known else suggest(name, known)
        return _variable_hint(name, variables)
    if re.search(r"applied to '\((?:int, double|double, int)\)'", problem):
        return "; make both sides doubles, as in 3.0 or double(size(x))"
    if "${" in source and "Syntax error" in problem:
        return "; this is an expression already, so write it without ${...}"
    meant = (right for wrong, right in _OPERATORS.items() if re.search(wrong, source, re.IGNORECASE))
    return next((f"; did you mean {right}?" for right in meant), "") if "Syntax error" in problem else ""


def _variable_hint(name: str, variables: tuple[str, ...]) -> str:
    """A name that is like no variable is most often an argument or an attribute, written by itself."""
    if name == "result" and "args" in variables:
        return _NO_RESULT
    owner = next((owner for owner in ("args", "self") if owner in variables), None)
    return suggest(name, variables) or (f"; did you mean {owner}.{name}?" if owner else "")
