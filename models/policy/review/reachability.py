"""Finds rules that cannot be met because of the rest of the policy, and names of tools that no call will reach."""

import re
from collections.abc import Iterator
from itertools import combinations

from phigate.models.kinds import suggest
from phigate.models.policy import wildcards
from phigate.models.policy.model import Policy
from phigate.models.policy.review.findings import Finding
from phigate.models.policy.rules import USER, Calls, Rule

_OTHER_PATTERNS = re.compile(r"\.[*+]$|^\.[*+]|[?|^$\[{,]")
"""The signs of a regular expression or a glob, which in a tool's name stand for themselves."""


def unreachable(policy: Policy) -> Iterator[Finding]:
    """Rules that name a tool which is never allowed or never called, or that wait for each other."""
    yield from _shadowed(policy)
    binding = [rule for rule in policy.rules if rule.if_ is None and rule.else_ in ("block", "forbid")]
    stuck = _stuck(binding)
    for index, rule in enumerate(policy.rules):
        yield from _misnamed(rule, index)
        yield from _unlisted(policy, rule, index)
        if rule.after and rule.id in stuck:
            holding = (it.id for it in binding if it.id in stuck and _holds_back(it, rule))
            problem = f"can never be met, as each tool here is itself held back by {', '.join(holding)}"
            yield Finding(("rules", index, "after"), f"{problem}; let one of them come first", True)
        elif rule in binding and (other := next((other for other in binding if _excludes(other, rule)), None)):
            problem = f"can never be met, as {other.id} forbids the call after these same tools; change one of the two"
            yield Finding(("rules", index, "after"), problem, True)


def _shadowed(policy: Policy) -> Iterator[Finding]:
    """The first pattern that matches wins, so a narrow one after a wide one never does."""
    for wide, narrow in combinations(policy.tool_patterns, 2):
        if wildcards.matches(wide, narrow):
            yield Finding(("tools", narrow), f"is never used, as {wide} matches first; put it before {wide}", False)


def _misnamed(rule: Rule, index: int) -> Iterator[Finding]:
    """A name that no tool has leaves a rule without effect, and nothing else would say so."""
    for key, names in _names(rule).items():
        for name in names:
            if _OTHER_PATTERNS.search(name):
                problem = f"only * is special in {name}; list each tool, or write a name such as send_*"
                yield Finding(("rules", index, key), problem, False)
            elif key == "from" and name != USER and name.lower().removesuffix("s") == USER:
                yield Finding(("rules", index, key), f"{name} is taken for a tool; did you mean {USER}?", False)


def _names(rule: Rule) -> dict[str, list[str]]:
    """The tools that a rule names, by key."""
    keys = {"tools": rule.tools, "after": rule.after, "since": rule.since, "notAfter": rule.not_after}
    return {key: [entry.tool for entry in entries or ()] for key, entries in (keys | {"from": rule.from_}).items()}


def _unlisted(policy: Policy, rule: Rule, index: int) -> Iterator[Finding]:
    """Under `unknownTools: refuse`, no call of a tool that is not listed is ever allowed."""
    if not policy.tools or policy.unknown_tools != "refuse":
        return
    for key, names in _names(rule).items():
        absent = [name for name in names if not _may_be_listed(policy, name) and (key, name) != ("from", USER)]
        for name in absent:
            is_needed = key in ("after", "from") and absent == names
            effect = "the rule can never be met" if is_needed else "its calls are refused"
            advice = suggest(name, policy.tools) or "; list it, or set unknownTools: score"
            yield Finding(("rules", index, key), f"{name} is not under tools, so {effect}{advice}", is_needed)


def _may_be_listed(policy: Policy, name: str) -> bool:
    if "*" not in name:
        return policy.tool(name) is not None
    return any(wildcards.overlap(name, key) if "*" in key else wildcards.matches(name, key) for key in policy.tools)


def _selects(entries: list[Calls], tool: str) -> bool:
    return any(entry.if_ is None and wildcards.matches(entry.tool, tool) for entry in entries)


def _holds_back(other: Rule, rule: Rule) -> bool:
    """Whether `other` applies to a tool that `rule` waits for."""
    return any(_selects(other.tools, entry.tool) for entry in rule.after or ())


def _stuck(rules: list[Rule]) -> list[str]:
    """The rules that stay unmet, however the calls are ordered: bans, and `after` rules that wait for such rules."""
    waiting = [rule for rule in rules if rule.after or rule.require == "false"]
    while True:
        held = [entry for rule in waiting for entry in rule.tools]
        still = [rule for rule in waiting if all(_selects(held, entry.tool) for entry in rule.after or ())]
        if len(still) == len(waiting):
            return [rule.id for rule in still]
        waiting = still


def _excludes(ban: Rule, rule: Rule) -> bool:
    """Whether `ban` forbids every call of `rule` once its `after` is met."""
    if (
        not ban.not_after
        or not rule.after
        or ban.within
        or ban.reach != rule.reach
        or ban.same not in (None, rule.same)
    ):
        return False
    same_calls = all(_selects(ban.tools, entry.tool) for entry in rule.tools)
    return same_calls and all(_selects(ban.not_after, entry.tool) for entry in rule.after)
