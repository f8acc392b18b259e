"""Applies a policy's rules across calls: judges a call, and tells each rule of allows, outcomes and messages.

Theory of operation
-------------------
No rule reads the log. Each keeps a small memory (memory.py) that holds just what its test needs, so a decision costs
the same however long the session is. Only the gate's own allows, the outcomes and the user's messages change it.

What may have happened counts against a call, and what may not have happened never counts for it. So a call enters the
memories of `notAfter`, `since` and `atMost` at its allow, and those of `after` and `from` only at its success. An
allow leaves a *trail* with the action's record: the marks that say which memories its outcome must reach.

A rule that cannot be evaluated on a call fails it. An earlier call on which an entry cannot be evaluated counts
against later calls, and never for them.
"""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from phigate.models.errors import EventError
from phigate.models.events import Action, Outcome, UserMessage
from phigate.models.limits import REASON_LENGTH
from phigate.models.policy.cel.values import as_variable
from phigate.models.policy.rules import Concern, Rule, TestName
from phigate.models.policy.templates import Template
from phigate.scoring.actions.calls import built_ins
from phigate.scoring.actions.causes import Cause
from phigate.scoring.rules import origins, wording
from phigate.scoring.rules.calls import (
    ANY_KEY,
    Breach,
    Candidate,
    Check,
    Ending,
    Mark,
    Past,
    Unchecked,
    Variables,
    holds,
    may_select,
    same_key,
    selects,
)
from phigate.scoring.rules.demands import Counts
from phigate.scoring.rules.limits import AtMost
from phigate.scoring.rules.memory import Memory, keyed, spaces_in_force
from phigate.scoring.rules.order import After, NotAfter
from phigate.scoring.rules.retries import FailuresAtMost
from phigate.scoring.world.sessions import StoredSession
from phigate.scoring.world.world import World

_HELPER = "helper"
_WORLD = keyed("world")
_NOT_STORED = ("constants", "now")
_CHECKS: dict[TestName, Check] = {
    "after": After(),
    "notAfter": NotAfter(),
    "atMost": AtMost(),
    "from": origins.From(),
    "failuresAtMost": FailuresAtMost(),
}


class Trail(NamedTuple):
    """What an allowed call's outcome needs. It is stored with the action as plain JSON, so its parts are lists."""

    past: Any
    marks: list[Any]
    """For each: its rule's fingerprint, space and owner, then the fields of the Mark."""
    variables: Variables | None
    state: str
    """`open`, then `unknown` or `failed`."""


class Hearing:
    """The rules' view of one call. `blocks` and `warnings` are the rules that it fails."""

    __slots__ = ("_call", "_parties", "_world", "blocks", "only_asks", "warnings")

    def __init__(self, world: World, call: Candidate, concerns: list[Concern], spaces: dict[str, str]) -> None:
        self.blocks: list[Cause] = []
        self.warnings: list[Cause] = []
        self.only_asks = True
        """Whether each rule in `blocks` has `else: ask`."""
        self._world, self._call = world, call
        self._parties: list[tuple[Concern, Memory, bool]] = []
        """Each rule that remembers, its memory, and whether it applies to this call."""
        for concern in concerns:
            rule = concern.rule
            memory = None
            if rule.require is None:
                memory = Memory(world, spaces[rule.fingerprint], *call.owners[rule.keeper])
            applies = bool(concern.tools) and self._try(concern, memory)
            if memory is not None:
                self._parties.append((concern, memory, applies))

    def note_allow(self, lease: float, *, bypassed: bool = False) -> list[Any] | None:
        """Enters the call in the rules' memories, and returns its trail. One that ignored a block earns nothing."""
        world, call = self._world, self._call
        marks: list[Any] = []
        needs_variables = False
        for (rule, _, helpers, spoilers, _), memory, applies in self._parties:
            check, place = _CHECKS[rule.test], (rule.fingerprint, memory.prefix[0], memory.owner[:])
            if applies and (mark := check.applied(rule, call, memory)):
                marks.append(place + mark)
            if spoilers and may_select(spoilers, call.variables):
                ends_by = world.now + (lease or world.policy.retention.ids)
                if mark := check.spoiled(rule, _key_or_any(rule, call), call.past, memory, ends_by):
                    marks.append(place + mark)
            if helpers and not bypassed and (key := _key_or_any(rule, call)) != ANY_KEY:
                marks.append((*place, _HELPER, key, None))
                for helper in helpers:
                    needs_variables |= helper.condition is not None or helper.values is not None
        if not marks:
            return None
        stored = None
        if needs_variables:
            stored = {name: it for name, it in call.variables.items() if name not in _NOT_STORED}
        return [call.past[:], marks, stored, "open"]

    def _try(self, concern: Concern, memory: Memory | None) -> bool:
        """Notes the rule if the call fails it. Returns whether it applies, or may."""
        rule, variables = concern.rule, self._call.variables
        compiled = rule.compiled
        try:
            if not (concern.always or (selects(concern.tools, variables) and holds(compiled.condition, variables))):
                return False
            if memory is None:
                breach = None if holds(compiled.require, variables) else _unmet(rule, self._call)
            else:
                breach = _CHECKS[rule.test].breach(rule, self._call, memory)
                if memory.has_overflowed():
                    raise Unchecked(wording.OVERFLOWED)
        except Unchecked as error:
            remedy = "check the arguments, or tell an operator"
            self._fail(rule, Breach(f"{rule.id} cannot be checked: {error}", remedy))
            return True
        if breach is not None:
            evidence = breach.evidence
            if (message := _text(compiled.message, variables)) is not None:
                evidence = message if memory is None else f"{message} ({evidence})"
            self._fail(rule, Breach(evidence, _text(compiled.remedy, variables) or breach.remedy, breach.excess))
        return True

    def _fail(self, rule: Rule, breach: Breach) -> None:
        message, remedy = breach.evidence[:REASON_LENGTH], breach.remedy[:REASON_LENGTH]
        cause = Cause(
            "rule", 1.0, message, remedy, rule=rule.id, excess=breach.excess, forbidden=rule.else_ == "forbid"
        )
        (self.warnings if rule.else_ == "warn" else self.blocks).append(cause)
        self.only_asks = self.only_asks and rule.else_ in ("warn", "ask")


def hear_call(world: World, action: Action, session: StoredSession, counts: Counts) -> Hearing | None:
    """Judges a call by the rules that name its tool. None if there are none. Changes nothing that a rule counts."""
    index = world.policy.rule_index
    # An agent's memory lasts while it makes any call, whether or not a rule names that one.
    agent = world.agents.use(action.agent, world.now) if "agent" in index.keepers else None
    if not (concerns := index.concerns(action.name)):
        return None
    owners = {"session": keyed("session", action.session, session.opened), "world": _WORLD, "fleet": _WORLD}
    if agent is not None:
        owners["agent"] = keyed("agent", action.agent, agent.opened)
    if "window" in index.keepers:
        owners["window"] = keyed("window", action.agent)
    past = Past(action.id, action.name, world.now, world.step)
    call = Candidate(past, built_ins(world, action, index.reads_clock), session.goal, owners, counts, {})
    return Hearing(world, call, concerns, spaces_in_force(world))


def note_bypass(world: World, action: Action, counts: Counts) -> list[Any] | None:
    """Tells the rules of a blocked call that ran all the same, and returns its trail."""
    hearing = hear_call(world, action, world.sessions.use(action.session, world.now), counts)
    return None if hearing is None else hearing.note_allow(0.0, bypassed=True)


def note_outcome(world: World, stored: list[Any], outcome: Outcome, counts: Counts) -> list[Any] | None:
    """Tells the rules how an allowed call ended. Returns its trail, unless no outcome can follow."""
    trail, spaces, index = Trail(*stored), spaces_in_force(world), world.policy.rule_index
    past = Past(*trail.past)
    variables = {"result": outcome.result}
    if trail.variables is not None:
        variables = _completed(trail.variables | variables, world, past.at)
    ending = Ending(past, outcome.ok, trail.state == "failed", trail.state == "open", variables, counts)
    for fingerprint, space, owner, *fields in trail.marks:
        if spaces.get(fingerprint) != space:
            continue
        rule, mark = index.by_fingerprint[fingerprint], Mark(*fields)
        check, memory = _CHECKS[rule.test], Memory(world, space, *keyed(*owner))
        if mark.role != _HELPER:
            check.ended(rule, mark, ending, memory)
        elif outcome.ok:
            helpers = next(concern.helpers for concern in index.concerns(past.tool) if concern.rule is rule)
            if met := [it for it in helpers if it.condition is None or it.condition.test(variables) is True]:
                check.helped(rule, mark.key, ending, met, memory)
    return None if outcome.ok else list(trail._replace(state="unknown" if outcome.ok is None else "failed"))


def note_message(world: World, event: UserMessage, session: StoredSession) -> None:
    """Keeps what the user said for each rule that takes the user as an origin."""
    spaces, owner = spaces_in_force(world), keyed("session", event.session, session.opened)
    for rule in world.policy.rules:
        if rule.hears_user:
            origins.hear(rule, event.text, Memory(world, spaces[rule.fingerprint], *owner))


def _completed(variables: Variables, world: World, at: float) -> Variables:
    """Adds the variables that a trail does not store."""
    variables["constants"] = world.policy.constants
    if world.policy.rule_index.reads_clock:
        variables["now"] = as_variable(datetime.fromtimestamp(at, UTC))
    return variables


def _key_or_any(rule: Rule, call: Candidate) -> str:
    try:
        return same_key(rule, call.variables)
    except Unchecked:
        return ANY_KEY


def _unmet(rule: Rule, call: Candidate) -> Breach:
    # A model that is told to change the call would look for a way round the person, such as two smaller payments.
    asking = "have a person approve it" if rule.else_ == "ask" else None
    if (required := wording.one_line(rule.require)) != "false":
        return Breach(f"{call.past.tool} requires {required}", asking or f"change the call so that it meets {rule.id}")
    when = f" when {wording.one_line(rule.if_)}" if rule.if_ is not None else ""
    return Breach(f"{rule.id} stops {call.past.tool}{when}", asking or "do without this call")


def _text(template: Template, variables: Variables) -> str | None:
    """A fault in a rule's wording must not hide that the rule failed."""
    try:
        text = template.fill(variables)
    except EventError:
        return None
    return None if text is None else str(text)
