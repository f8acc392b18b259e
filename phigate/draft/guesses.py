"""Guesses from names and types: which tools only read, which arguments are secret, and which rules would be wise."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from phigate.draft.evidence import KnownTool

_READS = "get list read search find fetch lookup look describe show view check count calculate think glob grep status"
_DESTROYS = "delete remove drop destroy purge wipe truncate terminate kill revoke erase reset"
_CREATES = "create add new book insert register make"
_CHANGES = (
    "write set update edit modify change move rename send post put pay transfer refund cancel run exec execute apply"
    f" push commit merge deploy upload save mark clear out checkout {_DESTROYS} {_CREATES}"
)
_AMOUNT = re.compile(r"(\w+_)?(amount|price|total|cost|quantity)(_usd|_eur|_cents)?")
_RECIPIENT = re.compile(r"to|cc|bcc|payee|iban|(\w+_)?recipients?(_\w+)?|(to|destination)_(account|address|email)\w*")
_SECRET = re.compile(
    r"(\w+_)?(password|passphrase|secret|(api|private)_?key|card_number|cvv|cvc|ssn|pin)|token"
    r"|(access|auth|api|refresh|bearer)_token"
)
# An argument whose name can stand in an expression, and in a rule's id.
_PLAIN = re.compile(r"(?!(in|true|false|null)$)[A-Za-z_]\w{0,99}", re.ASCII)
_FIRST_LIMIT = 100
# An id that more reading tools take, such as a project's, names where an agent works and not what it acts on.
_MOST_LOOKS = 10


class Guess(NamedTuple):
    """An entry of `rules`, and why it might be wanted."""

    rule: dict[str, Any]
    why: str


def why_read_only(tool: KnownTool) -> str | None:
    """None for a tool that may change something. A name that says so outweighs a server's hint."""
    words = _words(tool.name.rpartition("__")[2])
    hint = tool.hints.get("readOnlyHint")
    reads = [word for word in words if word in _READS.split()]
    # In get_refund the second word is a noun. In find_and_delete it is not.
    doing = words if {"and", "or", "then"} & set(words) or "out" in words else _first_verb(words)
    if hint is False or tool.hints.get("destructiveHint") is True or set(doing) & set(_CHANGES.split()):
        return None
    return "its server says so" if hint is True else f"its name has '{reads[0]}'" if reads else None


def secret_arguments(tools: list[KnownTool]) -> list[str]:
    names = {name for tool in tools for name in tool.arguments}
    return sorted(name for name in names if _PLAIN.fullmatch(name) and _SECRET.fullmatch(_snake(name)))


def guess_rules(tools: list[KnownTool]) -> Iterator[Guess]:
    readers = [tool for tool in tools if why_read_only(tool)]
    writers = [tool for tool in tools if not why_read_only(tool)]
    for tool in writers:
        yield from _ask_first(tool)
        yield from _look_first(tool, readers)
        for name in filter(_PLAIN.fullmatch, tool.arguments):
            yield from _limit(tool, name)
            yield from _known_recipient(tool, name, readers)
    if writers:
        rule = {"id": "no-retry-loop", "tools": [tool.name for tool in writers], "failuresAtMost": 2}
        yield Guess(rule, "a call that keeps failing with the same arguments will fail again")


def _ask_first(tool: KnownTool) -> Iterator[Guess]:
    named = [word for word in _words(tool.name) if word in _DESTROYS.split()]
    if named or tool.hints.get("destructiveHint") is True:
        rule = _rule(tool, "needs-a-person") | {"require": "false", "else": "ask"}
        why = f"its name has '{named[0]}'" if named else "its server calls it destructive"
        yield Guess(rule | {"message": "this call may not be undone", "remedy": "have a person approve it"}, why)


def _look_first(tool: KnownTool, readers: list[KnownTool]) -> Iterator[Guess]:
    """The id that matters most is the one whose noun is in the tool's name, as in cancel_order(order_id)."""
    words = set(_words(tool.name))
    nouns = words - {*_CHANGES.split(), "mcp"}
    for name in sorted(filter(_PLAIN.fullmatch, tool.arguments), key=lambda name: not words & set(_words(name))):
        *noun, last = _words(name) or [""]
        is_its_own = bool(nouns & {*noun, last}) or not noun
        if not tool.always_has(name) or (last != "id" and [*noun, last] not in [[word] for word in nouns]):
            continue
        looks = [r.name for r in readers if r.always_has(name) and (noun or nouns & set(_words(r.name)))]
        if 0 < len(looks) <= _MOST_LOOKS and not (is_its_own and words & set(_CREATES.split())):
            rule = _rule(tool, "looks-first") | {"after": looks, "same": f"args.{name}"}
            yield Guess(rule, f"an agent should look up the {name} before it acts on it")
            return


def _limit(tool: KnownTool, name: str) -> Iterator[Guess]:
    argument = tool.arguments[name]
    if _AMOUNT.fullmatch(_snake(name)) and argument.types - {"null"} == {"number"}:
        limit = _FIRST_LIMIT if argument.largest is None else argument.largest
        why = "set your own limit" if argument.largest is None else f"the largest {name} that was recorded"
        test = {"require": f"args.{name} <= {limit}", "else": "ask"}
        yield Guess(_rule(tool, f"{name}-limit") | _if_given(tool, name) | test, why)


def _known_recipient(tool: KnownTool, name: str, readers: list[KnownTool]) -> Iterator[Guess]:
    if _RECIPIENT.fullmatch(_snake(name)) and tool.arguments[name].types <= {"string", "array", "null"}:
        test = {"value": f"args.{name}", "from": ["user", *(reader.name for reader in readers)], "else": "ask"}
        why = "a recipient should come from the user or from a record; keep only the tools that you trust"
        yield Guess(_rule(tool, f"{name}-is-known") | _if_given(tool, name) | test, why)


def _rule(tool: KnownTool, label: str) -> dict[str, Any]:
    return {"id": f"{tool.name}-{label}", "tools": [tool.name]}


def _if_given(tool: KnownTool, name: str) -> dict[str, str]:
    is_certain = tool.always_has(name) and "null" not in tool.arguments[name].types
    return {} if is_certain else {"if": f"has(args.{name}) && args.{name} != null"}


def _first_verb(words: list[str]) -> list[str]:
    return [word for word in words if word in f"{_READS} {_CHANGES}".split()][:1]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def _snake(name: str) -> str:
    return "_".join(_words(name))
