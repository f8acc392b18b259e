"""Contradiction: a statement that denies an earlier one, or a plan to do what the trace itself has ruled out.

The embedder ranks the pairs of clauses, and the entailment model reads the closest few. That model also takes two
statements about different things for a contradiction, so code first sets aside the pairs with different subjects.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.models import Inference
from phigate.scoring.text.reasoning.clauses import Assertion, read_clauses
from phigate.scoring.text.reasoning.flags import flag
from phigate.scoring.text.reasoning.stance import CONTRAST
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace, once_per_trace
from phigate.scoring.text.words import is_negative, phrases, topic_words

# How many characters the entailment model may read, which its time follows: so many a statement, within these bounds.
_EACH, _LEAST, _MOST, _OVERHEAD = 25, 2000, 8000, 30
# How many clauses back a clause is compared.
_REACH = 40
# A longer trace has more pairs that clash by chance, so its pairs must be closer. These are (clauses, least cosine).
_SHORT, _LONG = (6, 0.12), (24, 0.6)
_ABOUT_CODE = 0.7
_SURE, _LIKELY = 0.9, 0.6
# Leaves even a sure reversal below the default sensitivity.
_WHILE_EXPLORING = 0.5
_PAST, _PRESENT = phrases("was, were, used to"), phrases("now, today, currently, no longer, any ?more")
_UNREAD = Inference(0, 0, 1)


class Reversal(NamedTuple):
    earlier: Statement
    later: Statement
    confidence: float
    is_plan: bool


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    for earlier, later, confidence, is_plan in reversals(trace):
        source = "an earlier step" if earlier.step >= 0 else "the question"
        summary = f"The step plans what {source} rules out." if is_plan else f"The step contradicts {source}."
        yield flag(IncoherenceType.CONTRADICTION, Severity.CRITICAL, confidence, summary, earlier, later)


@once_per_trace
def reversals(trace: Trace) -> list[Reversal]:
    """At most one for each statement."""
    reader = _PairReader(trace)
    found: dict[int, Reversal] = {}
    for earlier, later in reader.closest_pairs():
        judge = reader.breach if later.role == "plan" else reader.denial
        if later.statement.at not in found and (confidence := judge(earlier, later)):
            confidence *= _WHILE_EXPLORING if reader.is_exploring(later) else 1
            found[later.statement.at] = Reversal(earlier.statement, later.statement, confidence, later.role == "plan")
    return [found[at] for at in sorted(found)]


class _PairReader:
    def __init__(self, trace: Trace) -> None:
        self._models = trace.models
        self._allowance = min(_MOST, max(_LEAST, _EACH * len(trace.statements)))
        self._clauses = [*_given(trace), *(clause for each in trace.statements for clause in read_clauses(each))]
        lengths, least_cosines = zip(_SHORT, _LONG, strict=True)
        self._least_cosine = float(np.interp(len(self._clauses), lengths, least_cosines))
        self._is_about_code = trace.is_about_code
        self._is_short = len(self._clauses) <= 2 * _SHORT[0]

    def closest_pairs(self) -> Iterator[tuple[Assertion, Assertion]]:
        pairs = [
            (earlier, later)
            for at, later in enumerate(self._clauses)
            for earlier in self._clauses[max(0, at - _REACH) : at]
            if _may_clash(earlier, later)
        ]
        texts = list({clause.text: None for pair in pairs for clause in pair})
        vectors = dict(zip(texts, self._models.embedder.embed(texts), strict=True))
        cosines = np.array([vectors[earlier.text] @ vectors[later.text] for earlier, later in pairs])
        for at in np.argsort(-cosines, kind="stable"):
            if cosines[at] < self._least_cosine or self._allowance <= 0:
                return
            earlier, later = pairs[at]
            if not self._is_about_code or _clash_in_code(earlier, later, cosines[at]):
                yield earlier, later

    def is_exploring(self, clause: Assertion) -> bool:
        """A long thought about code walks through cases and states. A reversal there matters once it is acted on."""
        is_acted_on = clause.is_a_ground and clause.statement.is_plan
        return self._is_about_code and not self._is_short and not is_acted_on

    def denial(self, earlier: Assertion, later: Assertion) -> float:
        """The confidence that two facts cannot both hold. Two that really cannot are read so in both directions."""
        forward = self._read(earlier.text, later.text).contradiction
        backward = self._read(later.text, earlier.text).contradiction if forward >= _LIKELY else 0.0
        if backward < _LIKELY or max(forward, backward) < _SURE:
            return 0.0
        is_one_thing = _share_a_subject(earlier, later) or not earlier.subject or not later.subject
        is_plain = self._is_short or len(earlier.topic ^ later.topic) <= 2
        is_sure = is_one_thing and is_plain and min(forward, backward) >= _SURE and earlier.statement.step >= 0
        return 0.9 if is_sure else 0.65

    def breach(self, limit: Assertion, plan: Assertion) -> float:
        """The confidence that `plan` does what `limit` is about, and that the facts do not allow it."""
        works_on_condition = limit.lifted_by_condition and (topic_words(limit.condition) - limit.topic) & plan.topic
        if works_on_condition or not limit.topic & plan.topic:
            return 0.0
        if not self._is_the_case(limit):
            return 0.0
        if limit.role == "ban":
            is_the_act = limit.act == plan.act and len(limit.topic & plan.topic) > 1
            goes_ahead = is_the_act or self._read(limit.text, plan.text).contradiction >= _LIKELY
        else:
            goes_ahead = self._read(plan.text, limit.text).contradiction < 1 - _LIKELY
        return 0.75 if goes_ahead and (not limit.condition or self._is_in_force(limit, plan)) else 0.0

    def _is_the_case(self, limit: Assertion) -> bool:
        """A limit that names its case, as "on Fridays" does, binds only if the trace names that case again."""
        elsewhere = (clause.topic for clause in self._clauses if clause.statement is not limit.statement)
        return not (topic_words(" ".join(limit.names)) & limit.topic).difference(*elsewhere)

    def _is_in_force(self, limit: Assertion, plan: Assertion) -> bool:
        """By the fact, of those known at the time of the plan, that is closest to the limit's condition."""
        known = [c for c in self._clauses if c.role == "fact" and c.statement.episode == plan.statement.episode]
        if not known:
            return False
        vectors = self._models.embedder.embed([limit.condition, *(fact.text for fact in known[-_REACH:])])
        reading = self._read(known[-_REACH:][int((vectors[1:] @ vectors[0]).argmax())].text, limit.condition)
        return (reading.contradiction if limit.lifted_by_condition else reading.entailment) >= _LIKELY

    def _read(self, premise: str, hypothesis: str) -> Inference:
        if self._allowance <= 0:
            return _UNREAD
        self._allowance -= len(premise) + len(hypothesis) + _OVERHEAD
        return self._models.entailment.infer(*(f"{text[:1].upper()}{text[1:]}." for text in (premise, hypothesis)))


def _given(trace: Trace) -> list[Assertion]:
    """A question's facts are given. A task's are what the agent is to change or check, so only its limits bind."""
    if any(part.code or part.episode for part in trace.question_parts):
        return []
    is_question = trace.question.text.endswith("?")
    clauses = (clause for part in trace.question_parts for clause in read_clauses(part))
    return [clause for clause in clauses if is_question or clause.role != "fact"]


def _may_clash(earlier: Assertion, later: Assertion) -> bool:
    one, other = earlier.statement, later.statement
    if other.step < 0 or one is other or (earlier.names - later.names and later.names - earlier.names):
        return False
    if later.names - earlier.names and _is_about_another(earlier, later):
        return False
    if one.step < 0 and earlier.role == "fact" and len(earlier.topic & later.topic) < 2:
        return False
    if later.role == "plan":
        return earlier.role in ("ban", "requirement") and one.episode == other.episode and not is_negative(later.text)
    if "plan" in (earlier.role, later.role) or earlier.condition or later.condition:
        return False
    if one.episode != other.episode or one.code != other.code or ":" in earlier.text + later.text:
        return False
    if _PAST.search(earlier.text) and _PRESENT.search(later.text):
        return False
    # Another figure is a clash only in the same words. With two other figures, it is another line of a table.
    changed = sum(ours != theirs for ours, theirs in zip(earlier.values, later.values, strict=False))
    if changed > (earlier.topic == later.topic):
        return False
    ours, theirs = set(earlier.subject), set(later.subject)
    # Two of a kind, as "the log folder" and "the cache folder" are, or two things that are set side by side.
    is_side_by_side = other.at - one.at == 1 and not later.is_a_ground
    is_contrast = ours - theirs and theirs - ours and (ours & theirs or is_side_by_side)
    return not is_contrast


def _is_about_another(earlier: Assertion, later: Assertion) -> bool:
    """Given that `later` brings in a name: whether `earlier` was about something else, named or called "it"."""
    return bool(earlier.names) if later.role == "plan" else not earlier.subject and earlier.role != "requirement"


def _clash_in_code(earlier: Assertion, later: Assertion, cosine: float) -> bool:
    """Talk of code sets much side by side: what it does and what it should do, one branch and another."""
    return not CONTRAST.search(later.statement.text) and (cosine >= _ABOUT_CODE or _share_a_subject(earlier, later))


def _share_a_subject(one: Assertion, other: Assertion) -> bool:
    return not set(one.subject).isdisjoint(other.subject)
