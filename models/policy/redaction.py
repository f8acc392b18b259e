"""Hides the values that a policy's `redact` names, in an event, a message or a view that is about to be shown.

A value is hidden where it stands, and wherever another string quotes it. The gate's own fields, such as ids, names and
`status`, are never changed, so a secret that happens to be `blocked` cannot garble a decision.
"""

import json
import re
from collections.abc import Iterable, Iterator
from os.path import commonprefix
from typing import Any

from phigate.models.policy.wildcards import matches

HIDDEN = "[redacted]"

_USERS_DATA = frozenset({"args", "context", "result", "attributes", "value"})
"""The fields in which users choose the keys."""
_PROSE = frozenset({"message", "remedy", "reason", "text", "goal", "description", "reasoning", "alternatives"})
_ENTITY_NAMES = frozenset({"entity", "entities", "from", "to", "when", "branch", "dependent", "upstream"})
# Messages cut a long value short, so this much of its start counts as quoting it.
_START = 12
# A shorter value is quoted only where it stands as a word, or a PIN of 7 would blot out every digit 7.
_ANYWHERE = 4
# Past this many values, searching each text for each would be slow, so all text is hidden.
_MOST_VALUES = 256


class Redaction:
    """False if it hides nothing. Names match in any letter case, and `*` stands for any run of characters."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = [name.casefold() for name in names]

    def __bool__(self) -> bool:
        return bool(self._names)

    def hide(self, data: Any, *sources: Any) -> Any:
        """A copy of an event, message or view, as JSON data. The values in `sources` are hidden from it too."""
        if not self:
            return data
        return self._copy(data, _Quotations(self._secrets([data, *sources], users=False)), users=False, text=False)

    def hide_outcome(self, outcome: dict[str, Any], action: Any) -> Any:
        """With its action gone, nobody knows which values a result may quote, so then all of it is hidden."""
        if self and action is None and outcome.get("result") is not None:
            return outcome | {"result": HIDDEN}
        return self.hide(outcome, action)

    def hide_refusal(self, reason: str, event: Any) -> str:
        """Why an event was refused. A malformed one can hold a value anywhere, even inside a string."""
        reason = _Quotations(self._secrets(event, users=True)).hide(reason)
        for key in re.finditer(r"""([\w-]+)\\*["']\s*:""", reason):
            if self._covers(key[1]):
                return f"{reason[: key.end()]} {HIDDEN}"
        return reason

    def _covers(self, name: object) -> bool:
        return isinstance(name, str) and any(matches(pattern, name.casefold()) for pattern in self._names)

    def _is_secret(self, fields: dict[str, Any], key: str, users: bool) -> bool:
        # A belief or a claim's view gives its attribute's name beside the value.
        return (users and self._covers(key)) or (key == "value" and self._covers(fields.get("attribute")))

    def _secrets(self, data: Any, users: bool) -> Iterator[Any]:
        if isinstance(data, dict):
            for key, value in data.items():
                if self._is_secret(data, key, users):
                    yield from _leaves(value)
                else:
                    yield from self._secrets(value, users or key in _USERS_DATA)
        elif isinstance(data, list | tuple):
            for item in data:
                yield from self._secrets(item, users)

    def _copy(self, data: Any, quotations: "_Quotations", users: bool, text: bool) -> Any:
        if isinstance(data, list | tuple):
            return [self._copy(item, quotations, users, text) for item in data]
        if not isinstance(data, dict):
            return quotations.hide_value(data) if users or text else data
        copy = {}
        for key, value in data.items():
            name = quotations.hide(key) if users else key
            if self._is_secret(data, key, users):
                copy[name] = HIDDEN
            else:
                quotes = key in _PROSE or key in _ENTITY_NAMES
                copy[name] = self._copy(value, quotations, users or key in _USERS_DATA, quotes)
        return copy


class _Quotations:
    """Finds values in text: as they are, as JSON or Python would quote them, and cut short."""

    def __init__(self, values: Iterable[Any]) -> None:
        self._forms = {form for value in values for form in _forms(value) if form}

    def hide_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.hide(value)
        return HIDDEN if type(value) in (int, float) and str(value) in self._forms else value

    def hide(self, text: str) -> str:
        if len(self._forms) > _MOST_VALUES:
            return HIDDEN
        pieces, shown_from = [], 0
        for start, end in sorted(span for form in self._forms for span in _spans(form, text)):
            if start >= shown_from:
                pieces += [text[shown_from:start], HIDDEN]
            shown_from = max(shown_from, end)
        return "".join([*pieces, text[shown_from:]])


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool) and value != HIDDEN:
        yield value


def _forms(value: Any) -> set[str]:
    if not isinstance(value, str):
        return {str(value), str(value).removesuffix(".0"), str(float(value))}
    return {value, value.lower(), json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]}


def _spans(form: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(form[:_START])
    while start >= 0:
        end = start + len(commonprefix([form, text[start : start + len(form)]]))  # noqa: RUF071 - text, not paths
        if len(form) >= _ANYWHERE or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield start, end
        start = text.find(form[:_START], end)
