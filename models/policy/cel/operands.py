"""Takes a CEL rule apart at its outermost `||` or `&&`."""

import re

STRING = re.compile(r"""[rR](?:"[^"]*"|'[^']*')|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_TOKEN = re.compile(rf"{STRING.pattern}|//.*|\|\||&&|[][(){{}}]|(?<!\.)\?")
_WRAPPED = re.compile(r"[\s!]*\((.*)\)\s*", re.DOTALL)


def operands_of(source: str) -> list[str]:
    """The operands of a valid rule, through any `!(…)` around it. There are none if it is not an `||` or an `&&`."""
    depth, outermost = 0, []
    for token in _TOKEN.finditer(source):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0:
            return []
        if depth == 0:
            outermost.append(token)
    if any(token[0] == "?" for token in outermost) or re.search("\"{3}|'{3}", source):
        return []
    for operator in ("||", "&&"):
        if cuts := [token.span() for token in outermost if token[0] == operator]:
            starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(source)]
            return [source[start:end] for start, end in zip(starts, ends, strict=True)]
    return operands_of(wrapped[1]) if (wrapped := _WRAPPED.fullmatch(source)) else []
