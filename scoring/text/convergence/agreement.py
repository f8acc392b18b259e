"""How far two answers agree: in what they conclude, and in what they take as fact.

Code compares amounts, and sentences that differ in one exact way. The entailment model judges the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from phigate.models.convergence import Conflict
from phigate.scoring.text.convergence import wording
from phigate.scoring.text.convergence.answers import Answer, Sentence
from phigate.scoring.text.convergence.quantities import are_asides, same_amounts
from phigate.scoring.text.models import Embeds, Infers, TextModels

# What adds to the log-odds that two sentences agree. The first two are for each unit of the model's own log-odds, in
# the proportion that a logistic regression on labelled pairs of answers gave.
_ENTAILMENT, _CONTRADICTION = 0.4, -0.7
_PRIOR, _EACH_NAMES_ANOTHER, _ONE_WORD_REPLACED, _SAME_AMOUNT, _QUOTED = -0.6, -2.0, -2.0, 2.5, 3.0
# After a first reading that finds this much entailment, the pair is not read the other way round.
_CLEAR = 0.9
# The cosine below which two conclusions are about different things.
_UNRELATED = 0.2
_MAX_FACTS = 2
# With no more topic words than this, a sentence is there to give its amount.
_BARE = 4
# What is left of an agreement when premises contradict each other outright, and when they only differ in a detail.
_CONTRADICTED, _DIFFERING = 0.15, 0.85


class Comparison(NamedTuple):
    conclusions: float
    premises: float = 1.0
    conflict: Conflict | None = None
    doubtful: bool = False
    """The conflict was read between sentences that are worded differently, and so may be only one of wording."""


def compare(one: Answer, other: Answer, models: TextModels) -> Comparison:
    if not one.conclusion.text or not other.conclusion.text:
        return Comparison(0, conflict="unrelated")
    if one.sentences == other.sentences:
        return Comparison(1)
    compared = _compare_conclusions(one, other, models)
    if compared.conflict:
        return compared
    premises = _premise_consistency(one, other, models.entailment)
    return Comparison(compared.conclusions, premises, "premise" if premises == _CONTRADICTED else None)


def _compare_conclusions(one: Answer, other: Answer, models: TextModels) -> Comparison:
    replies = {one.says_yes, other.says_yes}
    if replies == {True, False}:
        return Comparison(0, conflict="polarity")
    ours, theirs = _conclusions(one, other, models.embedder)
    amounts, calculated = (one.results_of(ours), other.results_of(theirs)), one.worked or other.worked
    amounts_differ = all(amounts) and not same_amounts(*amounts)
    if amounts_differ and not calculated and are_asides(*amounts) and min(len(ours.topic), len(theirs.topic)) > _BARE:
        amounts, amounts_differ = ([], []), False
    if amounts_differ or (calculated and not all(amounts)):
        return Comparison(0, conflict="number")
    if conflict := wording.exact_conflict(ours, theirs):
        return Comparison(0, conflict=conflict)
    each_names_another = bool(wording.own_names(ours, other) and wording.own_names(theirs, one))
    is_near_copy = wording.are_near_copies(ours, theirs)
    if calculated or replies in ({True}, {False}):
        # The result, or the yes or no, is the conclusion. Other words matter only if they are much the same words.
        may_differ = not calculated or each_names_another or ours.is_negative != theirs.is_negative
        replaces_a_word = ours.topic != theirs.topic and wording.is_substitution(ours, theirs)
        if not (is_near_copy and may_differ) and not replaces_a_word:
            return Comparison(1)
    odds = _PRIOR + _EACH_NAMES_ANOTHER * each_names_another + _SAME_AMOUNT * (all(amounts) and not is_near_copy)
    agreement = _chance_of_agreeing(ours, theirs, odds, models.entailment)
    if agreement >= 0.5:
        return Comparison(agreement)
    is_related = is_near_copy or _cosine(ours, theirs, models.embedder) >= _UNRELATED
    kind = wording.kind_of_conflict(ours, theirs) if is_related else "unrelated"
    # Cubed, so that a conflict fails the answers however alike they sound, and clearer conflicts still rank lower.
    return Comparison(agreement**3, conflict=kind, doubtful=not is_near_copy)


def _conclusions(one: Answer, other: Answer, embedder: Embeds) -> tuple[Sentence, Sentence]:
    """The likest of the sentences that could be conclusions. Where the answers share all the rest, the last."""
    if one.sentences[:-1] == other.sentences[:-1]:
        return one.conclusion, other.conclusion
    if one.sentences[1:] == other.sentences[1:]:
        return one.candidates[0], other.candidates[0]
    pairs = [(ours, theirs) for ours in one.candidates for theirs in other.candidates]
    return pairs[0] if len(pairs) == 1 else max(pairs, key=lambda pair: _cosine(pair[0], pair[1], embedder))


def _chance_of_agreeing(one: Sentence, other: Sentence, odds: float, model: Infers) -> float:
    """The longer sentence is the premise first, because it often implies the shorter."""
    shorter, longer = sorted((one, wording.with_amounts_of(one, other)), key=lambda sentence: len(sentence.text))
    if shorter.tokens == longer.tokens != []:
        return 1
    readings = [model.infer(longer.text, shorter.text)]
    if readings[0].entailment < _CLEAR:
        readings.append(model.infer(shorter.text, longer.text))
    odds += _ENTAILMENT * max(_log_odds(reading.entailment) for reading in readings)
    odds += _CONTRADICTION * sum(_log_odds(reading.contradiction) for reading in readings) / len(readings)
    odds += _ONE_WORD_REPLACED * wording.is_substitution(shorter, longer) + _QUOTED * wording.quotes(longer, shorter)
    return 1 / (1 + math.exp(-odds))


def _premise_consistency(one: Answer, other: Answer, model: Infers) -> float:
    consistency = 1.0
    for ours, theirs in _same_facts(one, other)[-_MAX_FACTS:]:
        amounts = one.results_of(ours), other.results_of(theirs)
        if all(amounts) and not same_amounts(*amounts):
            # Where nothing marks the conclusions, this may be one.
            consistency = min(consistency, _DIFFERING if one.signposted or other.signposted else _CONTRADICTED)
        elif (one.worked or other.worked) and any(amounts):
            continue
        elif wording.exact_conflict(ours, theirs) or _chance_of_agreeing(ours, theirs, 0, model) < _CONTRADICTED:
            return _CONTRADICTED
    return consistency


def _same_facts(one: Answer, other: Answer) -> list[tuple[Sentence, Sentence]]:
    """Each sentence that the other answer has only a near copy of, with that copy."""
    if len(one.sentences) == 1 or len(other.sentences) == 1:
        return []
    ours, theirs = ([s for s in a.sentences if s not in b.sentences] for a, b in ((one, other), (other, one)))
    return [(a, b) for a in ours for b in theirs if a.topic and wording.are_near_copies(a, b)]


def _cosine(one: Sentence, other: Sentence, embedder: Embeds) -> float:
    return float(np.dot(*embedder.embed([one.text, other.text])))


def _log_odds(chance: float) -> float:
    return math.log(max(chance, 0.001) / max(1 - chance, 0.001))
