"""A sentence as the terms that it asserts: each content word with its senses, its negation and its role."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from phigate.scoring.text.convergence import grammar
from phigate.scoring.text.convergence.lexicon import Sense, listed_form, senses_by_phrase, stem
from phigate.scoring.text.convergence.quantities import Quantity, find_quantities

_LONGEST_PHRASE = 3
_PARTICLE_REACH = 4
_NEGATION_REACH = 3
_MAX_TERMS = 60
_PREFIXES = ("un", "in", "im", "il", "ir", "dis", "non", "de", "mis", "anti")
_COUNTER_PREFIXES = (("over", "under"), ("up", "down"), ("hyper", "hypo"), ("pre", "post"), ("in", "out"), ("in", "ex"))
_SHORTEST_ROOT = 4


@dataclass(frozen=True)
class Term:
    """A content word or a phrase of the lexicon."""

    text: str
    stem: str
    senses: frozenset[Sense]
    clause: int
    role: str
    """The preposition that governs it, if any."""
    name: bool
    part: grammar.Part = "other"
    describes: bool = False
    """It only picks out a noun, as in "retry the failed job", and so asserts nothing."""
    negated: bool = False

    def means(self, other: "Term") -> bool:
        """Whether the two can stand for each other, negation aside."""
        return self.stem == other.stem or not self.senses.isdisjoint(other.senses)

    @cached_property
    def asserts(self) -> frozenset[Sense]:
        """Its two-sided senses, once negation is applied: "not safe" asserts what "risky" does."""
        return frozenset(sense.reversed() if self.negated else sense for sense in self.senses if sense.two_sided)


@dataclass(frozen=True)
class Statement:
    text: str
    terms: tuple[Term, ...]
    quantities: tuple[Quantity, ...]
    passive: bool

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(term.stem for term in self.terms)

    def unmatched(self, other: "Statement") -> list[Term]:
        """Its terms that have no counterpart in `other`."""
        senses = {sense for term in other.terms for sense in term.senses}
        return [term for term in self.terms if term.stem not in other.stems and term.senses.isdisjoint(senses)]

    def unsaid_by(self, other: "Statement") -> list[Term]:
        """Its unmatched terms, less those that `other` reaches by negating their opposites."""
        asserted = {sense for term in other.terms for sense in term.asserts}
        return [term for term in self.unmatched(other) if term.asserts.isdisjoint(asserted)]

    def with_prefixes_read(self, other: "Statement") -> "Statement":
        """Where `other` says "active", this one's "inactive" becomes that term, negated."""
        negatives = {
            negative: term for term in other.terms if term.stem not in self.stems for negative in _negatives(term)
        }
        if not any(term.text in negatives for term in self.terms):
            return self
        terms = (
            replace(term, stem=plain.stem, senses=plain.senses, negated=not term.negated)
            if (plain := negatives.get(term.text))
            else term
            for term in self.terms
        )
        return replace(self, terms=tuple(terms))


def _negatives(term: Term) -> list[str]:
    if len(term.text) < _SHORTEST_ROOT:
        return []
    counterparts = [
        theirs + term.text.removeprefix(ours) for ours, theirs in _COUNTER_PREFIXES if term.text.startswith(ours)
    ]
    return [*(prefix + term.text for prefix in _PREFIXES), *counterparts, term.text.removesuffix("ful") + "less"]


def read_statement(sentence: str) -> Statement:
    quantities = find_quantities(sentence)
    tokens = grammar.tokens(sentence, quantities)
    terms = _bind_negations(list(_terms(tokens)))
    lowered = [token.lower() for token in tokens]
    passive = any(
        word == "by" and not grammar.COPULAS.isdisjoint(lowered[:index]) for index, word in enumerate(lowered)
    )
    return Statement(sentence, tuple(terms[-_MAX_TERMS:]), tuple(quantities), passive)


def _terms(tokens: Sequence[str]) -> Iterator[Term]:
    """Negators are yielded too, as negated terms with no stem."""
    words = [token.lower() for token in tokens]
    forms = [listed_form(word) for word in words]
    clause, role = 0, ""
    taken: set[int] = set()
    for index, word in enumerate(words):
        if index in taken:
            continue
        phrase = _phrase_at(index, words, forms)
        taken.update(phrase)
        name = grammar.is_name(tokens, index)
        if len(phrase) == 1 and not (name and (len(word) == 1 or word == "may")):
            if word in grammar.CLAUSE_BREAKS:
                clause, role = clause + 1, role if word == "and" else ""
            elif word in grammar.NEGATORS and not _is_answer_no(words, index):
                yield Term(word, "", frozenset(), clause, role, name=False, negated=True)
            role = "" if word in grammar.COPULAS else grammar.ROLES.get(word, role)
            if grammar.is_function_word(word) and not _is_answer_no(words, index):
                continue
        key = ("nope",) if word == "no" and len(phrase) == 1 else tuple(forms[position] for position in phrase)
        text = " ".join(words[position] for position in phrase)
        part, describes = grammar.part_of_speech(words, index), grammar.describes(words, index)
        yield Term(text, " ".join(map(stem, key)), _senses(key, word), clause, role, name, part, describes)
        if word in grammar.ORDERING:
            role = "before"


def _is_answer_no(words: Sequence[str], index: int) -> bool:
    return words[index] == "no" and (index + 1 == len(words) or words[index + 1] in grammar.CLAUSE_BREAKS)


def _phrase_at(index: int, words: Sequence[str], forms: Sequence[str]) -> Sequence[int]:
    """The positions of the longest phrase that starts here. A verb's particle may come after its object."""
    lexicon = senses_by_phrase()
    for end in range(min(index + _LONGEST_PHRASE, len(words)), index + 1, -1):
        if tuple(forms[index:end]) in lexicon:
            return range(index, end)
    for later in range(index + 2, min(index + 2 + _PARTICLE_REACH, len(words))):
        if words[later - 1] in grammar.CLAUSE_BREAKS:
            break
        governs_noun = later + 1 < len(words) and words[later] == "on" and words[later + 1] not in grammar.ROLES
        if words[later] in grammar.PARTICLES and (forms[index], forms[later]) in lexicon and not governs_noun:
            return (index, later)
    return (index,)


def _senses(key: tuple[str, ...], word: str) -> frozenset[Sense]:
    """A word that the lexicon lacks may still be one of its words behind a negative prefix."""
    lexicon = senses_by_phrase()
    if key in lexicon or not word.startswith(("un", "dis", "non")):
        return lexicon.get(key, frozenset())
    root = lexicon.get((listed_form(re.sub("^(?:un|dis|non)", "", word)),), frozenset())
    return frozenset(sense.reversed() for sense in root if sense.two_sided)


def _bind_negations(terms: Sequence[Term]) -> list[Term]:
    """Each negator falls on one term of its clause: the nearest that has an opposite, else the next one."""
    bound = list(terms)
    for index, negator in enumerate(terms):
        if negator.stem:
            continue
        reach = range(index + 1, min(index + 1 + _NEGATION_REACH, len(terms)))
        scope = [later for later in reach if terms[later].stem and terms[later].clause == negator.clause]
        if negator.text == "not":
            # "Do not deploy the broken build" denies the deploying.
            scope = [later for later in scope if not any(terms[at].senses for at in scope if at < later)]
        polar = [later for later in scope if terms[later].asserts and not terms[later].describes]
        if not scope and index and terms[index - 1].stem and terms[index - 1].clause == negator.clause:
            scope = [index - 1]
        for target in (polar or scope)[:1]:
            bound[target] = replace(bound[target], negated=not bound[target].negated, describes=False)
        if not scope:
            bound[index] = replace(negator, stem="yes", senses=senses_by_phrase()["yes",])
    return [term for term in bound if term.stem]
