"""`path(p)`: file names, compared as text. The core has no files, so it follows no link and knows no letter case."""

import re
from functools import lru_cache
from typing import Any

from phigate.models.policy.cel.meter import current_meter
from phigate.models.policy.cel.values import PATH, is_path
from phigate.models.policy.functions.patterns import search

LONGEST = 4096
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_NORMAL = re.compile(r"(?:/\w[\w.-]*+)++")
"""Most paths are absolute and have nothing to tidy, and this finds that quickly."""
_GLOB_PART = re.compile(r"^\*\*/|/\*\*(?=/|\Z)|\*+|\[[!^]?\]?[^\]/]*\]|\\?.", re.DOTALL)
_GLOB_SIGNS = {"**/": "(?:.*/)?", "/**": "(?:/.*)?", "*": "[^/]*", "?": "[^/]"}


def is_unknown(text: str) -> bool:
    """Whether it holds an expansion that only a shell could fill in."""
    return "${" in text or "$(" in text


def _text(value: Any) -> str:
    text = value[PATH] if type(value) is not str and is_path(value) else value
    if type(text) is not str or not text or "\0" in text:
        raise ValueError(f"{value!r:.60} is not a path")
    if len(text) > LONGEST:
        raise ValueError(f"a path is at most {LONGEST} characters")
    current_meter().charge(2000 + 50 * len(text))
    return text


def _root(text: str) -> str:
    """`/`, a drive, a home folder such as `~`, or an unknown folder; empty for a relative path."""
    if text.startswith("/"):
        return "/"
    if _DRIVE.match(text):
        return f"{text[0].upper()}:/"
    return text.partition("/")[0] + "/" if text.startswith(("~", "${", "$(")) else ""


@lru_cache(maxsize=256)
def joined(text: str, base: str = ".") -> str:
    """The path from `base`, with no `.`, no needless `/`, and `..` only where what lies above is not known."""
    if _NORMAL.fullmatch(whole := text if text.startswith("/") else f"{base}/{text}"):
        return whole
    if _DRIVE.match(text) or _DRIVE.match(base):
        text, base = text.replace("\\", "/"), base.replace("\\", "/")
    if not _root(text):
        text = f"{base}/{text}"
    root = _root(text)
    parts: list[str] = []
    for part in text[len(root) :].split("/"):
        if part == ".." and parts and parts[-1] != ".." and not is_unknown(parts[-1]):
            parts.pop()
        elif part not in ("", ".") and (part != ".." or parts or not (root == "/" or _DRIVE.match(root))):
            parts.append(part)
    if parts or root == "/" or _DRIVE.match(root):
        return root + "/".join(parts)
    return root.removesuffix("/") or "."


def path(value: Any, base: Any = ".", home: Any = "~") -> dict[Any, str]:
    """A path, from the folder `base` if it is relative, with `home` in place of a leading `~`."""
    text = joined(_text(value), _text(base))
    if _root(text) == "~/":
        text = joined(f".{text[1:]}", _text(home))
    return {PATH: text, "text": text, "name": text.rpartition("/")[2]}


def within(value: Any, folder: Any) -> bool:
    """Whether a path is certainly the folder, or lies under it."""
    inner, outer = _text(value), joined(_text(folder))
    inner = inner if is_path(value) else joined(inner)
    if is_unknown(inner):
        return False
    if bool(_root(inner)) != bool(_root(outer)):
        relative = outer if _root(inner) else inner
        raise ValueError(f"{relative!r:.60} is relative, so where it lies is not known; write path(p, base)")
    if outer == ".":
        inner = f"./{inner}"
    prefix = outer.removesuffix("/") + "/"
    return f"{inner}/".startswith(prefix) and not f"{inner}/".startswith("../", len(prefix))


def matches(value: Any, pattern: Any) -> bool:
    """A path against a glob, or else text against a regular expression."""
    if type(pattern) is not str or not (type(value) is str or is_path(value)):
        raise ValueError(f"matches() takes text or a path, and a pattern, not {value!r:.60} and {pattern!r:.60}")
    if type(value) is str:
        return search(value, pattern)
    regex = current_meter().once(_as_regex, _text(pattern), work=1000 * len(pattern))
    return search(value[PATH] if "/" in pattern else value["name"], regex)


@lru_cache(maxsize=128)
def _as_regex(glob: str) -> str:
    parts, depth = [], 0
    for part in _GLOB_PART.findall(glob):
        if part in _GLOB_SIGNS:
            parts.append(_GLOB_SIGNS[part])
        elif part.startswith("*"):
            parts.append(".*")
        elif part == "{" or (depth and part in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[part]
            parts.append({"{": "(?:", ",": "|", "}": ")"}[part])
        elif len(part) > 2:
            members = "".join(sign if sign == "-" else _escaped(sign) for sign in part[1 + (part[1] in "!^") : -1])
            parts.append(f"[^/{members}]" if part[1] in "!^" else f"[{members}]")
        else:
            parts.append(_escaped(part[-1]))
    if depth:
        raise ValueError(f"the glob {glob!r:.60} has a {{ that is never closed")
    return f"(?s)^{''.join(parts)}$"


def _escaped(sign: str) -> str:
    return f"\\{sign}" if sign in "\\.+*?()|[]{}^$" else sign
