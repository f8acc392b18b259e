"""Contradiction: a statement that denies an earlier one, by negation, by an opposite, or by another value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.numbers import find_numbers
from phigate.scoring.text.reasoning.flags import flag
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

_CLAUSE_BREAK = re.compile(r"[;,]? \b(?:so|but|because|since|although|whereas|which|and(?= it\b| the\b))\b|;", re.I)
_NOT_ASSERTED = phrases(
    r"if, whether, unless, when, either, or, might, may, could, would, maybe, perhaps, suppose, some"
)
_REVISION = phrases(r"wait, i was wrong, my mistake, correction, i misread, on second thought, scratch that, turns out")
_TIME = phrases(
    r"now, then, after\w*, before, later, earlier, initially, originally, previously, was, were, will, again"
)
_STATES = phrases("is, are, has, have, costs?, takes?, weighs?, contains?, holds?, earns?, equals")
_NAME = re.compile(r"(?<= )[A-Z]\b|\b(?=\w{0,40}\d)(?=\w{0,40}[A-Z_])\w++|\b\d{7,}+")
_LABEL = phrases("first, second, third, last, other, each, total")
_FILLER = topic_words("actually really fact indeed quite available currently")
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
    for text in _CLAUSE_BREAK.split(statement.claim)[:6]:
        topic, spoken = topic_words(text) - _FILLER, words(text)
        if not subject or spoken[:1] not in (["it"], ["they"]):
            subject = next((stem(word) for word in spoken if stem(word) in topic), "")
        else:
            topic |= names
        names = frozenset(_NAME.findall(text)) or names
        labels = frozenset(_LABEL.findall(text)) | frozenset(_NAME.findall(text))
        values = tuple(number.value for number in find_numbers(text) if number.kind != "ordinal")
        negative = is_negative(text) != (" never " in statement.text)
        if subject:
            time = frozenset(word.lower() for word in _TIME.findall(text))
            yield _Clause(statement, text, subject, topic | labels | {subject}, values, negative, time)


def _opposition(earlier: _Clause, later: _Clause) -> float:
    if earlier.time != later.time:
        return 0.0
    only_earlier, only_later = earlier.topic - later.topic, later.topic - earlier.topic
    extra = len(only_earlier) + len(only_later)
    if earlier.values != later.values:
        is_one_fact = len(earlier.values) == len(later.values) == 1 and not extra and len(later.topic) > 1
        is_stated = is_one_fact and _STATES.findall(earlier.text) == _STATES.findall(later.text) != []
        return 0.65 if is_stated and earlier.negative == later.negative is False else 0.0
    if earlier.negative != later.negative:
        is_same_claim = not (only_earlier and only_later) and extra <= (len(earlier.topic & later.topic) > 1)
        return 0.9 - 0.25 * extra if is_same_claim and len(later.topic) + len(later.values) > 1 else 0.0
    if not any(_are_opposite(word, only_later) for word in only_earlier) or earlier.negative:
        return 0.0
    # "Slow at X" and "fast at Y" can both hold, but "the fastest" leaves no room for "slow" of any kind.
    if any(word.endswith("est") and stem(word) in only_later & _POLES.keys() for word in words(later.text)):
        return 0.85
    return 0.85 if extra == 2 else 0.6 if min(len(only_earlier), len(only_later)) == 1 else 0.0


def _are_opposite(word: str, others: frozenset[str]) -> bool:
    prefixed = {prefix + word for prefix in ("un", "in", "im", "dis", "non")} if len(word) > 2 else set()
    bare = {word.removeprefix(prefix) for prefix in ("un", "in", "im", "dis", "non")} - {word}
    return not others.isdisjoint(_POLES.get(word, set()) | prefixed | bare)
