"""The phrases that the reasons of rules share."""

from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil
from typing import Any

from phigate.models.policy.cel.values import as_json
from phigate.models.policy.rules import Calls, Rule
from phigate.scoring.rules.calls import Variables, evaluate

OVERFLOWED = "it has more to remember than limits.ruleMemory allows"

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
_PLACES = {"session": "in this session", "agent": "by this agent", "world": "in this world", "fleet": "in the fleet"}
_LONGEST_VALUE = 80


def one_line(source: str | None) -> str:
    """An expression without its line breaks."""
    return " ".join((source or "").split())


def field(source: str | None) -> str:
    """Such as `customer` for `args.customer`."""
    return one_line(source).removeprefix("args.")


def tools(entries: Sequence[Calls] | None) -> str:
    """Such as `verify or login`."""
    return " or ".join(it.tool + (f" (if {one_line(it.if_)})" if it.if_ else "") for it in entries or ())


def value(it: Any) -> str:
    """A value, cut short."""
    text = str(as_json(it))
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def sameness(rule: Rule, variables: Variables) -> str:
    """Such as ` for customer 7`, or nothing."""
    if rule.compiled.same is None:
        return ""
    return f" for {field(rule.same)} {value(evaluate(rule.compiled.same, variables))}"


def window(rule: Rule) -> str:
    """Such as ` in the last hour`, or nothing."""
    if rule.within is None:
        return ""
    unit, seconds = next((unit for unit in _UNITS if rule.within % unit[1] == 0), _UNITS[-1])
    count = rule.within / seconds
    return f" in the last {unit}" if count == 1 else f" in the last {count:g} {unit}s"


def place(rule: Rule) -> str:
    """Such as `in this session`."""
    return _PLACES[rule.reach]


def moment(when: float, now: float) -> str:
    """The first whole second from `when`, with its date unless that is today's."""
    then = datetime.fromtimestamp(ceil(when), UTC)
    day = "" if then.date() == datetime.fromtimestamp(now, UTC).date() else f" on {then.date()}"
    return f"{then:%H:%M:%S} UTC{day}" if then.second else f"{then:%H:%M} UTC{day}"
