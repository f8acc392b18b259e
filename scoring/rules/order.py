"""The tests of order: `after`, with or without `since`, and `notAfter`."""

from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

from phigate.models.policy.rules import Rule, Selector
from phigate.scoring.rules import wording
from phigate.scoring.rules.calls import ANY_KEY, Breach, Candidate, Check, Ending, Mark, Past, same_key
from phigate.scoring.rules.memory import Memory, last_moment, record_table

FOLLOWED_AT_ONCE = 64
"""How many unconfirmed `since` calls a rule follows one by one. It only counts those beyond."""

_NO_OUTCOME = 2**62
"""In place of the step of an outcome. It sorts after every step at the same time."""


class Sighting(NamedTuple):
    """The latest call that counts."""

    past: Past
    until: float | None


class End(NamedTuple):
    """When a `since` call ended; or, with no outcome, when it will be taken to have."""

    at: float
    step: int
    past: Past

    def row(self) -> tuple[Any, ...]:
        return self.at, self.step, *self.past


def _end(row: list[Any] | None) -> End | None:
    return End(row[0], row[1], Past(*row[2:])) if row else None


@dataclass(slots=True)
class Spoilers:
    """The `since` calls that could void an `after` call: the last to end for certain, and those that may yet fail."""

    until: float | None = None
    settled: End | None = None
    unsettled: dict[str, End] = field(default_factory=dict)
    crowd: int = 0
    """How many calls with no outcome found no room in `unsettled`."""
    crowd_began: int = 0
    """The step of the first of them."""
    crowd_end: End | None = None

    def last(self) -> End | None:
        """The one that ends last."""
        return max(filter(None, (self.settled, self.crowd_end, *self.unsettled.values())), default=None)

    def settle(self, end: End) -> None:
        """Counts a call for good."""
        self.settled = max(end, self.settled or end)

    def begin(self, end: End, now: float) -> None:
        """Counts a call that was allowed. One that is over makes room, and can then no longer be taken back."""
        if self.crowd_end is not None and self.crowd_end.at < now:
            self.settle(self.crowd_end)
            self.crowd, self.crowd_end = 0, None
        if len(self.unsettled) >= FOLLOWED_AT_ONCE and (oldest := next(iter(self.unsettled.values()))).at <= now:
            self.settle(self.unsettled.pop(oldest.past.action))
        if len(self.unsettled) < FOLLOWED_AT_ONCE:
            self.unsettled[end.past.action] = end
        else:
            self.crowd_began = self.crowd_began if self.crowd else end.past.step
            self.crowd, self.crowd_end = self.crowd + 1, max(end, self.crowd_end or end)

    def finish(self, end: End, ending: Ending, crowded: bool) -> None:
        """Takes in an outcome. An unknown one is an end too, but a failure can still take it back."""
        followed = self.unsettled.pop(end.past.action, None) is not None
        if crowded and ending.first and self.crowd and end.past.step >= self.crowd_began:
            self.crowd -= 1
            self.crowd_end = self.crowd_end if self.crowd else None
        if ending.ok is None and followed:
            self.unsettled[end.past.action] = end
        elif ending.ok is not False:
            self.settle(end)

    def row(self) -> tuple[Any, ...]:
        settled, crowd_end = (end and end.row() for end in (self.settled, self.crowd_end))
        unsettled = [end.row() for end in self.unsettled.values()]
        return self.until, settled, unsettled, self.crowd, self.crowd_began, crowd_end


def _spoilers(until: float | None, settled: Any, unsettled: Any, crowd: int, began: int, crowd_end: Any) -> Spoilers:
    followed = {end.past.action: end for end in map(_end, unsettled) if end is not None}
    return Spoilers(until, _end(settled), followed, crowd, began, _end(crowd_end))


SIGHTINGS = record_table(
    "rule-sighting", lambda it: (it.until, *it.past), lambda until, *past: Sighting(Past(*past), until)
)
SPOILERS = record_table("rule-spoilers", Spoilers.row, _spoilers)


def _sight(rule: Rule, key: str, past: Past, memory: Memory) -> None:
    latest: Sighting | None = memory.get(SIGHTINGS, key)
    if latest is None or latest.past.step < past.step:
        memory.put(SIGHTINGS, (key,), Sighting(past, last_moment(past.at, rule.within)))


def _keys(key: str) -> tuple[str, ...]:
    """Where the calls that count against a call with this key are kept."""
    return (key, ANY_KEY) if key else (key,)


class After(Check):
    """Such a call has succeeded, and it was allowed after every `since` call had ended."""

    def breach(self, rule: Rule, call: Candidate, memory: Memory) -> Breach | None:
        key = same_key(rule, call.variables)
        passed: Sighting | None = memory.get(SIGHTINGS, key)
        if passed is None:
            wanted = wording.tools(rule.after) + wording.sameness(rule, call.variables)
            evidence = f"no {wanted} has succeeded {wording.place(rule)}{wording.window(rule)}"
            return Breach(evidence, f"call {wanted} first, and wait for it to succeed")
        if rule.since is None:
            return None
        ends = [spoilers.last() for kept in _keys(key) if (spoilers := memory.get(SPOILERS, kept)) is not None]
        last = max(filter(None, ends), default=None)
        if last is None or (last.at, last.step) < (passed.past.at, passed.past.step):
            return None
        again = f"call {wording.tools(rule.after)}{wording.sameness(rule, call.variables)} again"
        how = "came after" if last.past.step > passed.past.step else "had not ended before"
        evidence = f"{last.past} {how} the last {passed.past}"
        if last.at >= memory.world.now and last.step == _NO_OUTCOME:
            return Breach(evidence, f"wait for the outcome of action {last.past.action}, then {again}")
        return Breach(evidence, again)

    def spoiled(self, rule: Rule, key: str, past: Past, memory: Memory, ends_by: float) -> Mark | None:
        spoilers: Spoilers = memory.get(SPOILERS, key) or Spoilers()
        spoilers.begin(End(ends_by, _NO_OUTCOME, past), memory.world.now)
        _keep(rule, key, spoilers, ends_by, memory)
        return Mark("since", key, past.action not in spoilers.unsettled)

    def helped(self, rule: Rule, key: str, ending: Ending, selectors: list[Selector], memory: Memory) -> None:
        _sight(rule, key, ending.past, memory)

    def ended(self, rule: Rule, mark: Mark, ending: Ending, memory: Memory) -> None:
        world = memory.world
        spoilers: Spoilers = memory.get(SPOILERS, mark.key) or Spoilers()
        spoilers.finish(End(world.now, world.step, ending.past), ending, crowded=mark.detail)
        _keep(rule, mark.key, spoilers, world.now, memory)


def _keep(rule: Rule, key: str, spoilers: Spoilers, ends_by: float, memory: Memory) -> None:
    """They matter as long as a call that was allowed before their end can be in the window."""
    if rule.within is not None:
        spoilers.until = max(ends_by + rule.within, spoilers.until or -inf)
    memory.put(SPOILERS, (key,), spoilers)


class NotAfter(Check):
    """No such call was allowed. One that failed counts too, as an error's text is content."""

    def breach(self, rule: Rule, call: Candidate, memory: Memory) -> Breach | None:
        seen: list[Sighting] = [
            it for key in _keys(same_key(rule, call.variables)) if (it := memory.get(SIGHTINGS, key))
        ]
        if not seen:
            return None
        past, until = max(seen, key=lambda sighting: sighting.past.step)
        evidence = f"{past} came before it{wording.sameness(rule, call.variables)} {wording.place(rule)}"
        remedy = "do without this call" if until is None else f"wait until {wording.moment(until, memory.world.now)}"
        return Breach(evidence, remedy)

    def spoiled(self, rule: Rule, key: str, past: Past, memory: Memory, ends_by: float) -> Mark | None:
        _sight(rule, key, past, memory)
        return None
