"""`secrets(x)`: the kinds of credential in a value, by the formats that their issuers give them."""

from collections.abc import Iterator
from typing import Any

import re2

from phigate.models.policy.cel.meter import current_meter

_TOKEN = "[A-Za-z0-9_-]"
_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-Fa-f]{2})"
"""Not inside a longer word, though escaped text may put a letter or digit before it."""
_ASSIGNED = r"""\\?["']?\s*(?:[=:]|=>)\s*\\?["']?"""
_FORMATS = {
    "anthropic": rf"{_START}sk-ant-{_TOKEN}{{20}}",
    "aws": rf"{_START}(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{{16}}\b|(?i:secret_?access_?key){_ASSIGNED}[A-Za-z0-9/+]{{40}}",
    "azure": r"(?:AccountKey|SharedAccessKey)=[A-Za-z0-9+/]{40}",
    "bearer": rf"(?i:authorization{_ASSIGNED}(?:bearer|token|basic) +)[A-Za-z0-9._~+/=-]{{20}}",
    "github": rf"{_START}(?:gh[pousr]_[A-Za-z0-9]{{30}}|github_pat_\w{{22}})",
    "gitlab": rf"{_START}gl(?:pat|dt|rt|ptt|oas)-{_TOKEN}{{20}}",
    "google": rf"{_START}(?:AIza{_TOKEN}{{35}}|ya29\.{_TOKEN}{{20}}|GOCSPX-{_TOKEN}{{28}})",
    "hugging-face": rf"{_START}hf_[A-Za-z0-9]{{34}}",
    "jwt": rf"{_START}eyJ{_TOKEN}{{8,}}\.eyJ{_TOKEN}{{8,}}\.{_TOKEN}{{16}}",
    "npm": rf"{_START}npm_[A-Za-z0-9]{{36}}",
    "openai": rf"{_START}sk-(?:(?:proj|svcacct|admin)-{_TOKEN}{{20}}|[A-Za-z0-9]{{32}})",
    "private-key": r"-----BEGIN (?:[A-Z0-9]+ ){0,2}PRIVATE KEY(?: BLOCK)?-----|PuTTY-User-Key-File-\d|AGE-SECRET-KEY-1",
    "pypi": rf"pypi-AgE{_TOKEN}{{50}}",
    "sendgrid": rf"{_START}SG\.{_TOKEN}{{22}}\.{_TOKEN}{{43}}",
    "slack": rf"{_START}(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{{10}}|hooks\.slack\.com/services/T\w+/B\w+/\w{{16}}",
    "stripe": rf"{_START}(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{{16}}",
    "url-password": r"://[^\s:/@?#]*:[^\s/@?#$<{*%][^\s/@?#]*@[\w\[]",
    "vault": rf"{_START}hv[sb]\.{_TOKEN}{{24}}",
}
KINDS = tuple(_FORMATS)
_PATTERNS = {kind: re2.compile(pattern.encode()) for kind, pattern in _FORMATS.items()}
_PER_VALUE, _PER_BYTE = 500, 6 * len(_PATTERNS)


def _pieces(value: Any) -> Iterator[bytes]:
    """Each key is followed by its value, as in a file, since a key such as `secretAccessKey` marks what it holds."""
    if type(value) is list or type(value) is dict:
        current_meter().charge(_PER_VALUE * len(value))
    if type(value) is str:
        current_meter().charge(2 * len(value))
        yield value.encode() + b"\n"
    elif type(value) is bytes:
        yield value + b"\n"
    elif type(value) is list:
        for item in value:
            yield from _pieces(item)
    elif type(value) is dict:
        for key, item in value.items():
            yield f"{key}: ".encode()
            yield from _pieces(item)
            yield b";"


def secrets(value: Any) -> list[str]:
    """The kinds found in any text or key within a value, in alphabetical order."""
    text = b"".join(_pieces(value))
    return current_meter().once(_kinds_in, text, work=3000 * len(_PATTERNS) + _PER_BYTE * len(text))


def _kinds_in(text: bytes) -> list[str]:
    return [kind for kind, pattern in _PATTERNS.items() if pattern.search(text)]
