"""Turns the Markdown and LaTeX that models write into plain prose. Linear in the length of the text.

A Markdown parser would take the stars of "2*3*4" for emphasis, and a LaTeX parser the "%" of "5% of $20" for a comment,
so only what cannot be arithmetic is removed.
"""

import re

CODE_BLOCK = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[^`\n]*+$.*?(?:^[ \t]*+\1[`~]*+[ \t]*+$|\Z)", re.MULTILINE | re.DOTALL)
CODE_SPAN = re.compile(r"`++[^`\n]{1,300}+`++")
DISPLAY_MATHS = re.compile(
    r"\\\[.{1,400}?\\\]|\$\$.{1,400}?\$\$|\\begin\{([a-z*]{1,20})\}.{1,400}?\\end\{\1\}", re.DOTALL
)
THOUGHT_TAGS = "think|thinking|thought|reasoning|scratchpad"
END_OF_THOUGHT = re.compile(rf"(?:</(?:{THOUGHT_TAGS})>|\[/think\])(?=\s*+\S)", re.IGNORECASE)

_BOLD = re.compile(r"(?<![\w)*])\*\*(?=[^\s*])(.{1,400}?)(?<=[^\s*])\*\*(?!\d)")
_ITALIC = re.compile(r"(?<![\w)*])(\*|__?)(?=[^\s*_])([^*_\n]{1,200}+)(?<=\S)\1(?![\w(*])")
_LINK = re.compile(r"\[([^\[\]\n]{1,200}+)\]\(http[^()\s]{1,400}+\)")
# Pandoc's rule, which leaves "$5 and $6" as money.
_INLINE_MATHS = re.compile(r"(?<![\\$])\$(?=[^\s$])((?:\\\$|[^$\n]){1,400}+)(?<=[^\s(=+*/-])\$(?![\d.]?\d)")
_LAYOUT = re.compile(r"\$\$|\\[()\[\]!]|\\(?:left|right|displaystyle)\b|\\(?:begin|end)\{[a-z*]{1,20}\}|&(?==)")
_THOUSANDS = re.compile(r"(?<=\d)\\,(?=\d{3}(?!\d))")
_TABLE_ROW = re.compile(r"^[ \t]*+\|(.*)\|[ \t]*+$", re.MULTILINE)
_SPACE = re.compile(r"\\[,;: ]|\\q?quad\b")
_ESCAPED = re.compile(r"\\([$%&#_*])|\{(,)\}")
_SIGNS = {"times": "×", "cdot": "×", "div": "÷", "approx": "≈"}
_SIGN = re.compile(rf"\\({'|'.join(_SIGNS)})(?![a-z])")
_WRAPPER = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|it|rm)|mbox|boxed)\{([^{}]{0,400}+)\}")
_FRACTION = re.compile(r"(?:(?<=\d) ?)?\\[dt]?frac\{([^{}]{1,200}+)\}\{([^{}]{1,200}+)\}")
_CONTINUED = re.compile(r"\n[ \t]*+\n?[ \t]*+(?== )")
_DEEPEST = 4


def plain(text: str) -> str:
    """`text` without emphasis, links or tables' bars, and with its LaTeX as ordinary arithmetic."""
    text = _TABLE_ROW.sub(lambda row: row[1].replace("|", ";"), _THOUSANDS.sub(",", text))
    text = _LAYOUT.sub("", _INLINE_MATHS.sub(r"\1", text.replace("\\\\", "\n")))
    text = _SIGN.sub(lambda sign: f" {_SIGNS[sign[1]]} ", _ESCAPED.sub(r"\1\2", _SPACE.sub(" ", text)))
    for _ in range(_DEEPEST if "\\" in text else 0):
        text = _FRACTION.sub(_quotient, _WRAPPER.sub(r" \1", text))
    text = _ITALIC.sub(r"\2", _BOLD.sub(r"\1", _LINK.sub(r"\1", text)))
    return re.sub(r"(?<=\S)[ \xa0]++", " ", _CONTINUED.sub(" ", text))


def _quotient(fraction: re.Match[str]) -> str:
    """A small proper fraction stays one number, so that "2 1/2" and "3/4 of 12" can be read."""
    top, bottom = (part.strip() for part in fraction.groups())
    if re.fullmatch(r"\d\d?/\d{1,3}", f"{top}/{bottom}") and int(top) < int(bottom):
        return f" {top}/{bottom}"
    return " ({} / {})".format(*(part if re.fullmatch(r"[\w$.,]+", part) else f"({part})" for part in (top, bottom)))
