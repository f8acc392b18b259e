"""The test `failuresAtMost`, which stops an agent that repeats a call that keeps failing."""

import hashlib
from typing import NamedTuple

import orjson

from phigate.models.limits import FAILURES_IN_A_ROW
from phigate.models.policy.rules import Rule
from phigate.scoring.rules import wording
from phigate.scoring.rules.calls import Breach, Candidate, Check, Ending, Mark, same_key
from phigate.scoring.rules.memory import Memory, last_moment, record_table


class Streak(NamedTuple):
    """When a call's latest failures came, since its last success, and the action of the last one."""

    times: list[float]
    action: str
    until: float | None


STREAKS = record_table("rule-streak", tuple, Streak)


def _key(rule: Rule, call: Candidate) -> str:
    identity = call.past.tool, call.variables["args"], same_key(rule, call.variables)
    return hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


class FailuresAtMost(Check):
    """The same tool with the same arguments has failed at most so often since it last succeeded."""

    def breach(self, rule: Rule, call: Candidate, memory: Memory) -> Breach | None:
        key = call.pending[rule.id] = _key(rule, call)
        streak: Streak | None = memory.get(STREAKS, key)
        if streak is None:
            return None
        now = memory.world.now
        failures = sum(rule.within is None or now < at + rule.within for at in streak.times)
        if failures <= (rule.failures_at_most or 0):
            return None
        often = "once" if failures == 1 else f"{failures} times in a row"
        evidence = f"{call.past.tool} has failed {often} with these arguments{wording.window(rule)}"
        return Breach(f"{evidence}, last as action {streak.action}", "read the error, and try something else")

    def applied(self, rule: Rule, call: Candidate, memory: Memory) -> Mark | None:
        return Mark("attempt", call.pending[rule.id]) if rule.id in call.pending else None

    def ended(self, rule: Rule, mark: Mark, ending: Ending, memory: Memory) -> None:
        """An unknown outcome is no failure, nor does it end a streak."""
        if ending.ok:
            memory.take(STREAKS, mark.key)
        elif ending.ok is False:
            now, streak = memory.world.now, memory.get(STREAKS, mark.key)
            times = [*(streak.times[-FAILURES_IN_A_ROW:] if streak else ()), now]
            memory.put(STREAKS, (mark.key,), Streak(times, ending.past.action, last_moment(now, rule.within)))
