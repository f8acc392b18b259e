"""The test `value` with `from`: a value must come from the user, or from a field of some tool's result."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from phigate.models.policy.cel.expressions import EvalError
from phigate.models.policy.cel.meter import TooCostly, current_meter
from phigate.models.policy.cel.values import as_json
from phigate.models.policy.rules import USER, Rule, Selector
from phigate.scoring.rules import wording, words
from phigate.scoring.rules.calls import Breach, Candidate, Check, Ending, Unchecked, evaluate, key_of, same_key
from phigate.scoring.rules.memory import Memory, last_moment, record_table

VALUES_PER_CALL = 256
FIELDS_PER_RESULT = 4096
MESSAGES_KEPT = 1024
CHARACTERS_KEPT = 256 * 1024
"""Of a session's messages, the latest are kept, up to so many and so long."""

_WORK_OF_A_SEARCH = 100


class Returned(NamedTuple):
    """That a tool returned the value in the record's key."""

    until: float | None


class Utterance(NamedTuple):
    """A message, as `words.spaced` gives it."""

    text: str
    until: float | None


@dataclass(slots=True)
class KeptMessages:
    """The length of each message that is kept, oldest first, and the number of the first."""

    first: int
    lengths: list[int]
    until: float | None


RETURNED = record_table("rule-returned", tuple, Returned)
SAID = record_table("rule-said", tuple, Utterance)
KEPT_MESSAGES = record_table("rule-messages", lambda it: (it.first, it.lengths, it.until), KeptMessages)


def hear(rule: Rule, text: str, memory: Memory) -> None:
    """Keeps a message of the user in the rule's memory for the session."""
    said = Utterance(_spaced(text), last_moment(memory.world.now, rule.within))
    kept: KeptMessages = memory.get(KEPT_MESSAGES, "") or KeptMessages(0, [], None)
    memory.put(SAID, (str(kept.first + len(kept.lengths)),), said)
    kept.lengths.append(len(said.text))
    while len(kept.lengths) > MESSAGES_KEPT or sum(kept.lengths) > CHARACTERS_KEPT:
        if memory.get(SAID, str(kept.first)) is not None:
            memory.trim()
        memory.take(SAID, str(kept.first))
        kept.first += 1
        del kept.lengths[0]
    kept.until = said.until
    memory.put(KEPT_MESSAGES, ("",), kept)


@lru_cache(maxsize=64)
def _spaced(text: str) -> str:
    return words.spaced(words.folded(text) or "")


def _unsaid(values: list[str], goal: str | None, memory: Memory) -> list[str]:
    """Those of the values that stand neither in the goal nor in a message. Raises Unchecked."""
    phrases = {value: words.phrase(value) for value in values}
    kept: KeptMessages | None = memory.get(KEPT_MESSAGES, "")
    numbers = range(kept.first, kept.first + len(kept.lengths)) if kept else range(0)
    messages = (said.text for number in reversed(numbers) if (said := memory.get(SAID, str(number))) is not None)
    for text in chain([_spaced(goal)] if goal else (), messages):
        try:
            current_meter().charge(len(phrases) * (len(text) + _WORK_OF_A_SEARCH))
        except TooCostly as error:
            raise Unchecked(str(error)) from None
        phrases = {value: phrase for value, phrase in phrases.items() if phrase is None or phrase not in text}
        if not phrases:
            break
    return list(phrases)


def _values(rule: Rule, call: Candidate) -> dict[str, Any]:
    """The values to trace, by their folded form. Raises Unchecked."""
    found = evaluate(rule.compiled.value, call.variables) if rule.compiled.value else []
    found = found if type(found) is str else as_json(found)
    listed = found if isinstance(found, list) else [found]
    if len(listed) > VALUES_PER_CALL:
        raise Unchecked(f"{wording.one_line(rule.value)} has more than {VALUES_PER_CALL} values")
    values = {}
    for value in listed:
        if (folded := words.folded(value)) is None:
            raise Unchecked(f"{wording.one_line(rule.value)} should be text or a number, or a list of those")
        values[folded] = value
    return values


class From(Check):
    """Each value stands in what the user said in this session, or equals a field that one of the tools returned."""

    def breach(self, rule: Rule, call: Candidate, memory: Memory) -> Breach | None:
        values, key = _values(rule, call), same_key(rule, call.variables)
        untraced = list(values)
        if rule.compiled.helpers:
            untraced = [value for value in untraced if memory.get(RETURNED, key, key_of(value)) is None]
        if not untraced:
            return None
        heard = Memory(memory.world, memory.prefix[0], *call.owners["session"])
        if rule.hears_user and not (untraced := _unsaid(untraced, call.goal, heard)):
            return None
        tools = wording.tools([origin for origin in rule.from_ or () if origin.tool != USER])
        origins = ["the user"] * rule.hears_user + [tools + wording.sameness(rule, call.variables)] * bool(tools)
        named = ", ".join(wording.value(values[value]) for value in untraced[:3])
        evidence = f"{wording.field(rule.value)} {named} did not come from {' or '.join(origins)}"
        if memory.was_trimmed() or heard.was_trimmed():
            evidence += ", as far as is known: some messages or fields were past the limit of what is remembered"
        remedies = ["ask the user to name it"] * rule.hears_user + [f"take it from a result of {tools}"] * bool(tools)
        return Breach(evidence + wording.window(rule), ", or ".join(remedies))

    def helped(self, rule: Rule, key: str, ending: Ending, selectors: list[Selector], memory: Memory) -> None:
        picked = [
            ending.variables["result"] if selector.values is None else selector.values.value(ending.variables)
            for selector in selectors
        ]
        fields = dict.fromkeys(words.fields([values for values in picked if type(values) is not EvalError]))
        returned = Returned(last_moment(ending.past.at, rule.within))
        for value in islice(fields, FIELDS_PER_RESULT):
            before: Returned | None = memory.get(RETURNED, key, key_of(value))
            if before is None or (before.until or 0) < (returned.until or 0):
                memory.put(RETURNED, (key, key_of(value)), returned)
        if len(fields) > FIELDS_PER_RESULT:
            memory.trim()
