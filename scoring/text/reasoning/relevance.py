"""How far each statement strays from the question. Scope creep and conclusion drift both read it.

The *thread* is the statements that answer to the question directly, by meaning, words or numbers, and those that lie
close to them. A statement strays as far as it is unlike the thread and brings words of its own. A digression of
several sentences cannot vouch for itself, because none of them is in the thread.
"""

import re
from collections import Counter

import numpy as np

from phigate.scoring.text.reasoning.stance import DIGRESSION
from phigate.scoring.text.reasoning.statements import Statement
from phigate.scoring.text.reasoning.trace import Trace, once_per_trace
from phigate.scoring.text.words import count_method_words, phrases

_ON_QUESTION = 0.3
_CLOSE = 0.45
_FOCUS_DROP = 0.4
_HOPS = 3
# A passing remark, such as "All tests passed", has at most this many words of its own, and no thread to leave.
_REMARK = 4
_WORKING_TALK = (
    "Let me work through the problem step by step.",
    "Now move on to the next part of the calculation.",
    "First write down the given facts and define the variables.",
    "Let me check that the result makes sense.",
    "I should confirm this with the user before I proceed.",
    "The tool returned an error, so I need to try another approach.",
)
_LIKE_WORKING_TALK = 0.33
_WIDENS = phrases("also, additionally, in addition, as well, furthermore, moreover, in general")
# "The request has…" speaks of something in the writer's view, which the trace need not have named before.
_KNOWN_SUBJECT = re.compile(r"(?:The|They|It|This) [a-z]")


@once_per_trace
def straying(trace: Trace) -> list[float]:
    """For each statement, the confidence in [0, 0.95] that it is off the topic."""
    thread = _thread(trace)
    counts = Counter(word for statement in thread for word in statement.topic)
    members = np.zeros(len(trace.statements), bool)
    members[[statement.at for statement in thread]] = True
    to_thread = np.where(members & ~np.eye(len(members), dtype=bool), trace.similarity, 0).max(axis=1)
    closeness = np.maximum(to_thread, trace.to_question)
    confidences = []
    for statement in trace.statements:
        novel = [word for word in trace.novel_words(statement) if counts[word] <= members[statement.at]]
        confidences.append(_confidence(trace, statement, len(novel), float(closeness[statement.at])))
    return confidences


def is_working_talk(trace: Trace, statement: Statement) -> bool:
    """Whether it is about the work itself, as in "let me check that", which belongs in any trace."""
    if any(not number.spelled for number in statement.numbers):
        return False
    if trace.is_calculation and _WIDENS.search(statement.text) and len(statement.topic) > 1:
        return False
    is_like = _like_working_talk(trace)[statement.at] >= _LIKE_WORKING_TALK
    return bool(is_like) or count_method_words(statement.claim) >= max(2, 2 * len(statement.topic) - 2)


@once_per_trace
def _like_working_talk(trace: Trace) -> list[float]:
    return [float(cosine) for cosine in np.max([trace.cosines_to(text) for text in _WORKING_TALK], axis=0)]


def _confidence(trace: Trace, statement: Statement, novel: int, closeness: float) -> float:
    if novel < 2 or novel < len(statement.topic) / 2 or (not trace.question.text and statement.at == 0):
        return 0.0
    if len(trace.statements) <= 2 and novel <= _REMARK and not trace.is_calculation:
        return 0.0
    # A sum has no use for a sentence without its numbers, so less is enough there. Prose ranges wider.
    if trace.is_calculation:
        is_foreign = novel == len(statement.topic)  # small numbers recur by chance, so they alone do not vouch for it
        limit = 0.2 + 0.1 * is_foreign if _takes_part(trace, statement) else 0.3 + 0.06 * min(novel, 5)
    else:
        limit = 0.06 + 0.025 * min(novel, 5) - (0.1 if novel < len(statement.topic) else 0)
        if trace.is_about_code:
            limit -= 0.15
        elif _KNOWN_SUBJECT.match(statement.text):
            limit -= 0.1
        elif _breaks_focus(trace, statement, novel):
            limit = _CLOSE
    if DIGRESSION.search(statement.text):
        limit += 0.3
    elif is_working_talk(trace, statement) or (not trace.is_calculation and (statement.is_plan or statement.code)):
        return 0.0
    return min(0.95, max(0.0, 0.5 + 3 * (limit - closeness)))


def _breaks_focus(trace: Trace, statement: Statement, novel: int) -> bool:
    """Whether it is far from a question that the trace otherwise keeps close to, as an agent's seldom does."""
    if novel < 3 or statement.topic & trace.question.topic or statement.values & trace.question.values:
        return False
    own = trace.to_question[statement.at]
    return bool(own < _ON_QUESTION and np.quantile(trace.to_question, 0.75) - own >= _FOCUS_DROP)


def _thread(trace: Trace) -> list[Statement]:
    statements = trace.statements
    eligible = np.array([not DIGRESSION.search(statement.text) for statement in statements])
    members = np.array([_answers_to_question(trace, statement) for statement in statements]) & eligible
    if not members.any():
        members[int(trace.to_question.argmax())] = not trace.question.text or trace.to_question.max() > 0.1
    for _ in range(0 if trace.is_calculation else _HOPS):
        members |= (trace.similarity[:, members] >= _CLOSE).any(axis=1) & eligible
    return [statement for statement in statements if members[statement.at]]


def _answers_to_question(trace: Trace, statement: Statement) -> bool:
    shared = len(statement.topic & trace.question.topic)
    if shared and shared >= len(statement.topic) / 2:
        return True
    if trace.is_calculation:
        return _takes_part(trace, statement)
    if statement.is_plan or statement.code:  # an agent's next move need not sound like its goal
        return True
    return bool(shared) or bool(trace.to_question[statement.at] >= _ON_QUESTION)


def _takes_part(trace: Trace, statement: Statement) -> bool:
    return statement.at in trace.ledger.connected
