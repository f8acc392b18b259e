"""Finds rules across calls that cannot be met because of the rest of the policy."""

from collections.abc import Iterator

from phigate.models.kinds import suggest
from phigate.models.policy import wildcards
from phigate.models.policy.model import Policy
from phigate.models.policy.review.findings import Finding
from phigate.models.policy.rules import USER, Calls, Rule


def unreachable(policy: Policy) -> Iterator[Finding]:
    """Rules that name a tool which is never allowed, or that wait for each other."""
    binding = [rule for rule in policy.rules if rule.if_ is None and rule.else_ in ("block", "forbid")]
    stuck = _stuck(binding)
    for index, rule in enumerate(policy.rules):
        yield from _unlisted(policy, rule, index)
        if rule.id in stuck:
            problem = f"can never be met, as each tool here is itself held back by {', '.join(stuck)}"
            yield Finding(("rules", index, "after"), f"{problem}; let one of them come first", True)
        elif rule in binding and (other := next((other for other in binding if _excludes(other, rule)), None)):
            problem = f"can never be met, as {other.id} forbids the call after these same tools; change one of the two"
            yield Finding(("rules", index, "after"), problem, True)


def _unlisted(policy: Policy, rule: Rule, index: int) -> Iterator[Finding]:
    """Under `unknownTools: refuse`, no call of a tool that is not listed is ever allowed."""
    if not policy.tools or policy.unknown_tools != "refuse":
        return
    sections = {"tools": rule.tools, "after": rule.after, "since": rule.since, "notAfter": rule.not_after}
    for key, entries in (sections | {"from": rule.from_}).items():
        names = [entry.tool for entry in entries or ()]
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


def _stuck(rules: list[Rule]) -> list[str]:
    """The `after` rules that stay unmet, however the calls are ordered."""
    waiting = [rule for rule in rules if rule.after]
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
