"""Contradiction: a statement that denies an earlier one, by negation, by an opposite, or by another value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.numbers import find_numbers
from phigate.scoring.text.reasoning.flags import flag
from phigate.scoring.text.reasoning.stance import CERTAINTY
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace, once_per_trace
from phigate.scoring.text.reasoning.words import is_negative, phrases, stem, topic_words, words

_OPPOSITES = """
    fast/slow quick/slow safe/dangerous safe/risky high/low large/small big/small cheap/expensive good/bad best/worst
    better/worse true/false open/closed full/empty easy/hard easy/difficult simple/complex strong/weak hot/cold
    increase/decrease rise/fall rising/falling rose/fell pass/fail succeed/fail success/failure present/absent
    allowed/forbidden allowed/prohibited accept/reject approved/denied enabled/disabled online/offline running/stopped
    healthy/broken working/broken public/private required/optional even/odd positive/negative alive/dead guilty/innocent
    early/late old/young long/short heavy/light tall/short secure/vulnerable profit/loss win/lose won/lost
"""
_PAIRS = {frozenset(map(stem, pair.split("/"))) for pair in _OPPOSITES.split()}
_POLES: defaultdict[str, set[str]] = defaultdict(set)
for _one, _other in _PAIRS:
    _POLES[_one].add(_other)
    _POLES[_other].add(_one)

_CLAUSE_BREAK = re.compile(r";| (?:so|but|because|since|although|whereas|and(?= it\b| the\b))\b| (?=which\b)", re.I)
_NOT_ASSERTED = phrases("if, whether, unless, when, either, or, would, suppose, some")
_MAYBE = phrases("might, may, could, maybe, perhaps, possibly")
_REVISION = phrases(r"wait, i was wrong, my mistake, correction, i misread, on second thought, scratch that, turns out")
_TIME = phrases(
    r"now, then, after\w*, before, later, earlier, initially, originally, previously, was, were, will, again"
)
_STATES = phrases("is, are, has, have, costs?, takes?, weighs?, contains?, holds?, earns?, equals")
_NAME = re.compile(r"(?<= )[A-Z]\b|\b(?=\w{0,40}\d)(?=\w{0,40}[A-Z_])\w++|\b\d{7,}+")
_LABEL = phrases("first, second, third, last, other, each, total, most, least, more, less")
_FILLER = topic_words("actually really fact indeed quite available currently")
_MAX_CLAUSES = 6
_COMPARED = 30


class Conflict(NamedTuple):
    earlier: Statement
    later: Statement
    confidence: float


class _Clause(NamedTuple):
    statement: Statement
    text: str
    subject: str
    topic: frozenset[str]
    values: tuple[float, ...]
    negative: bool
    time: frozenset[str]
    tentative: bool


def detect(trace: Trace) -> Iterator[IncoherenceFlag]:
    for earlier, later, confidence in conflicts(trace):
        summary = f"The step contradicts {'an earlier one' if earlier.step >= 0 else 'the question'}."
        yield flag(IncoherenceType.CONTRADICTION, Severity.CRITICAL, confidence, summary, earlier, later)


@once_per_trace
def conflicts(trace: Trace) -> list[Conflict]:
    """At most one for each statement. A writer who owns up to a mistake starts afresh."""
    by_subject: defaultdict[str, list[_Clause]] = defaultdict(list)
    found = []
    for statement in [*trace.question_parts, *trace.statements]:
        if _REVISION.search(statement.text):
            by_subject.clear()
        clauses = list(_clauses(statement))
        rivals = [(rival, clause) for clause in clauses for rival in by_subject[clause.subject][-_COMPARED:]]
        judged = [Conflict(rival.statement, statement, _opposition(rival, clause)) for rival, clause in rivals]
        best = max(judged, key=lambda conflict: conflict.confidence, default=None)
        if best and best.confidence and statement.step >= 0:
            found.append(best)
        for clause in clauses:
            by_subject[clause.subject].append(clause)
    return found


def _clauses(statement: Statement) -> Iterator[_Clause]:
    if statement.text.endswith(("?", ":")) or statement.equations or _NOT_ASSERTED.search(statement.text):
        return
    subject, names = "", frozenset[str]()
    for text in _CLAUSE_BREAK.split(statement.claim)[:_MAX_CLAUSES]:
        topic, spoken = topic_words(text) - _FILLER, words(text)
        if not subject or {"it", "they", "them", "which"}.isdisjoint(spoken[:3]):
            subject = next((stem(word) for word in spoken if stem(word) in topic), "")
            names = frozenset(_NAME.findall(text))
        if subject:
            topic |= {subject, *names, *_NAME.findall(text), *_LABEL.findall(text.lower())}
            values = tuple(number.value for number in find_numbers(text) if number.kind != "ordinal")
            negative = is_negative(text) != (" never " in statement.text)  # the claim has lost "never" as emphasis
            time = frozenset(_TIME.findall(text.lower()))
            yield _Clause(statement, text, subject, topic, values, negative, time, bool(_MAYBE.search(statement.text)))


def _opposition(earlier: _Clause, later: _Clause) -> float:
    """The confidence that two clauses with one subject cannot both hold."""
    if earlier.time != later.time or later.tentative:
        return 0.0
    only_earlier, only_later = earlier.topic - later.topic, later.topic - earlier.topic
    extra = len(only_earlier) + len(only_later)
    opposite = not earlier.negative and not later.negative and any(_are_opposite(w, only_later) for w in only_earlier)
    # "Slow at X" and "fast at Y" can both hold, but "the fastest" leaves no room for "slow" of any kind.
    if opposite and any(_is_superlative(word, only_earlier) for word in words(later.text)):
        return 0.0 if earlier.tentative and not CERTAINTY.search(later.statement.text) else 0.85
    if earlier.tentative:
        return 0.0
    if earlier.values != later.values:
        return 0.65 if not extra and _state_one_figure(earlier, later) else 0.0
    if earlier.negative != later.negative:
        is_same_claim = not (only_earlier and only_later) and extra <= (len(earlier.topic & later.topic) > 1)
        return 0.9 - 0.25 * extra if is_same_claim and len(later.topic) + len(later.values) > 1 else 0.0
    if opposite and min(len(only_earlier), len(only_later)) == 1:
        return 0.85 if extra == 2 else 0.6
    return 0.0


def _state_one_figure(earlier: _Clause, later: _Clause) -> bool:
    is_plain = all(len(c.values) == 1 and len(c.topic) > 1 and not c.negative for c in (earlier, later))
    return is_plain and _STATES.findall(earlier.text) == _STATES.findall(later.text) != []


def _is_superlative(word: str, opposites: frozenset[str]) -> bool:
    return word.endswith("est") and _are_opposite(stem(word), opposites)


def _are_opposite(word: str, others: frozenset[str]) -> bool:
    prefixed = {prefix + word for prefix in ("un", "in", "im", "dis", "non")} if len(word) > 2 else set()
    bare = {word.removeprefix(prefix) for prefix in ("un", "in", "im", "dis", "non")} - {word}
    return not others.isdisjoint(_POLES.get(word, set()) | prefixed | bare)
