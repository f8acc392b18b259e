"""Agents choose their own names and values, which must not move a terminal's cursor or forge a line."""

import re

_RAW_CONTROL = re.compile("[\x7f-\x9f\u2028\u2029]")


def printable(text: object) -> str:
    """The text with its control characters spelt out, so that a terminal shows them and does not obey them."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def json_line(body: bytes) -> bytes:
    """The same JSON, with escapes for the characters that it may hold raw and that end a line or drive a terminal."""
    return body if body.isascii() else _RAW_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", body.decode()).encode()
