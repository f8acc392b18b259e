"""The test `atMost`, with or without `sum`."""

from decimal import Decimal
from math import inf

from phigate.models.policy.rules import Rule
from phigate.scoring.rules import tallies, wording
from phigate.scoring.rules.calls import Breach, Candidate, Check, Ending, Mark, Unchecked, evaluate, same_key
from phigate.scoring.rules.demands import ONE, Demand, exact
from phigate.scoring.rules.memory import Memory


def _demand(rule: Rule, call: Candidate) -> Demand:
    """Raises Unchecked."""
    amount = ONE
    if rule.compiled.sum is not None:
        number = evaluate(rule.compiled.sum, call.variables)
        if type(number) not in (int, float) or not 0 <= number < inf:
            raise Unchecked(f"{wording.one_line(rule.sum)} should be a number of 0 or more, but is {number!r:.60}")
        amount = exact(number)
    return _of(rule, same_key(rule, call.variables), amount)


def _of(rule: Rule, key: str, amount: int) -> Demand:
    return Demand(rule.fingerprint, key, amount, exact(rule.at_most or 0.0), rule.within)


def _number(amount: int) -> str:
    return f"{Decimal(amount).scaleb(-18).normalize():f}"[:40]


class AtMost(Check):
    """The count or the total, with this call, is within the limit. A call counts from its allow, unless it failed."""

    def breach(self, rule: Rule, call: Candidate, memory: Memory) -> Breach | None:
        demand = call.pending[rule.id] = _demand(rule, call)
        found = call.counts.level(demand) if rule.scope == "fleet" else tallies.level(memory, demand)
        if found.admits(demand):
            return None
        if found.overflowed:
            raise Unchecked(wording.OVERFLOWED)
        total, limit = _number(found.total), _number(demand.limit)
        among = f"{wording.sameness(rule, call.variables)} {wording.place(rule)}{wording.window(rule)}"
        if rule.sum is None:
            calls = "1 call" if found.total == ONE else f"{total} calls"
            evidence = f"{calls} of {wording.tools(rule.tools)}{among}, and the limit is {limit}"
            remedies = []
        else:
            evidence = f"{wording.field(rule.sum)} totals {total}{among}"
            evidence += f", and {_number(demand.amount)} more would pass the limit of {limit}"
            left = demand.limit - found.total
            remedies = [f"keep {wording.field(rule.sum)} to {_number(left)} or less"] if left > 0 else []
        if found.free_at is not None:
            when = wording.moment(found.free_at, memory.world.now)
            evidence += f"; the next is possible at {when}"
            remedies.append(f"wait until {when}")
        excess = (found.total + demand.amount - demand.limit) / ONE
        return Breach(evidence, ", or ".join(remedies) or "do without this call", min(excess, 1e300))

    def applied(self, rule: Rule, call: Candidate, memory: Memory) -> Mark | None:
        demand, past = call.pending.get(rule.id), call.past
        if demand is None:
            return None
        if rule.scope == "fleet":
            receipt = call.counts.add(demand, f"{memory.world.name}/{past.action}")
        else:
            receipt = tallies.add(memory, demand, past.action, past.at)
        return Mark("counted", demand.key, (str(demand.amount), receipt))

    def ended(self, rule: Rule, mark: Mark, ending: Ending, memory: Memory) -> None:
        counts = ending.ok is not False
        if counts != ending.had_failed:
            return
        amount, receipt = int(mark.detail[0]), mark.detail[1]
        if rule.scope == "fleet":
            ending.counts.recount(_of(rule, mark.key, amount), receipt, counts=counts)
        else:
            tallies.recount(memory, mark.key, ending.past.action, receipt, amount if counts else -amount)
