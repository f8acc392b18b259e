"""`text.matches(pattern)`. The library's own compiles the pattern at every call, and at any price."""

from functools import lru_cache
from typing import Any

import re2

from phigate.models import limits
from phigate.models.policy.cel.meter import current_meter

_PER_CHARACTER, _PER_UNICODE_CLASS, _PER_INSTRUCTION = 4000, 250_000, 600
"""The prices of compiling."""
_USUAL_INSTRUCTIONS, _BYTES_PER_INSTRUCTION = 20_000, 12
_PER_STEP = 6
"""The price of one instruction on one byte. RE2 is mostly far quicker, but a text can defeat its cache of states."""


@lru_cache(maxsize=128)
def _compiled(pattern: str, memory: int) -> Any:
    """The program, or why there is none."""
    options = re2.Options()
    options.max_mem, options.log_errors, options.never_capture = memory, False, True
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        return f"invalid regular expression: {error.args[0].decode(errors='replace'):.200}"


def _program(pattern: str) -> Any:
    """Pays for a program of the usual size, then for the largest, and gets back what this one did not need."""
    if len(pattern) > limits.RULE_LENGTH:
        raise ValueError(f"a regular expression is at most {limits.RULE_LENGTH} characters")
    meter, classes = current_meter(), pattern.count("\\p") + pattern.count("\\P")
    largest = meter.limit // 3 // _PER_INSTRUCTION
    for most in sorted({min(_USUAL_INSTRUCTIONS, largest), largest}):
        meter.charge(_PER_CHARACTER * len(pattern) + _PER_UNICODE_CLASS * classes + _PER_INSTRUCTION * most)
        program = _compiled(pattern, _BYTES_PER_INSTRUCTION * most)
        if not isinstance(program, str):
            meter.refund(_PER_INSTRUCTION * max(0, most - program.programsize))
            return program
        if "too large" not in program:
            break
    raise ValueError(program)


def search(text: str, pattern: str) -> bool:
    """Whether the RE2 pattern matches anywhere in the text."""
    program, encoded = current_meter().once(_program, pattern), text.encode()
    current_meter().charge(3000 + _PER_STEP * program.programsize * len(encoded))
    return program.search(encoded) is not None
