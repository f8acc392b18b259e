"""A sentence as the terms that it asserts: each content word with its senses, its negation and its role."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from phigate.scoring.text.convergence.lexicon import Sense, listed_form, senses_by_phrase, stem
from phigate.scoring.text.convergence.quantities import CODE, Quantity, find_quantities


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TOKEN = re.compile(r"\w+(?:[./@]\w+|-\d\w*|(?<=\d)-\w+)*(?:\+\+|#)?|[,;:()—]")
_CONTRACTIONS = (
    (r"\bcan't\b|\bcannot\b", "can not"),
    (r"\bwon't\b", "will not"),
    (r"n't\b", " not"),
    (r"\b(it|that|there|he|she|what)'s\b", r"\1 is"),
    (r"'(?:s|re|ve|ll|d|m)\b", ""),
    (r"\b(?:not only|no doubt|whether or not|if not)\b", ""),
    (r"\b(?:instead of|rather than|as opposed to)\b", ", not"),
    (r"\bno longer\b", "not"),
    (r"\bnon-", "not "),
)
_NEGATORS = _words("not no never none nobody nothing nowhere neither nor without hardly barely")
_CLAUSE_BREAKS = _words(", ; : ( ) — and but so because since although though however while whereas if unless which")
_COPULAS = _words("is are was were be been being am")
_DETERMINERS = _words("the a an this that these those its their his her our your my")
_FILLERS = _words("""
    i we you he she it they me us him them there here do does did has have had will would shall should can could may
    might must ought to or as also just very quite really too still yet already currently actually simply please let
    therefore thus hence consequently finally overall think believe recommend recommendation suggest advise advice say
    what who how when where any anything thing such both only well fully completely perfectly clearly
""")
# The prepositions that give a noun its role. Those of one group can stand for each other.
_ROLES = {
    word: group.split()[0]
    for group in ("to into onto toward towards", "from", "by", "with", "of", "for", "in on at within", "than over")
    for word in group.split()
}
_ORDERING = _words("before after then until prior")
_PARTICLES = _words("back off on up down out over through again")
_LONGEST_PHRASE = 3
_PARTICLE_REACH = 4
_NEGATION_REACH = 3
MAX_TERMS = 60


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
    determined: bool = False
    """It follows an article or the like, and so is no verb."""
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
        return [term for term in self.terms if not any(term.means(theirs) for theirs in other.terms)]


def read_statement(sentence: str) -> Statement:
    quantities = find_quantities(sentence)
    tokens = _tokens(sentence, quantities)
    terms = _bind_negations(list(_terms(tokens)))
    lowered = [token.lower() for token in tokens]
    passive = any(word == "by" and not _COPULAS.isdisjoint(lowered[:index]) for index, word in enumerate(lowered))
    return Statement(sentence, tuple(terms[-MAX_TERMS:]), tuple(quantities), passive)


def _tokens(sentence: str, quantities: Sequence[Quantity]) -> list[str]:
    starts = [0, *(quantity.end for quantity in quantities)]
    ends = [*(quantity.start for quantity in quantities), len(sentence)]
    text = " 0 ".join(sentence[start:end] for start, end in zip(starts, ends, strict=True))
    for pattern, replacement in _CONTRACTIONS:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return _TOKEN.findall(text)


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
        name = _is_name(tokens, index)
        if len(phrase) == 1 and not (name and (len(word) == 1 or word == "may")):
            if word in _CLAUSE_BREAKS:
                clause, role = clause + 1, role if word == "and" else ""
            elif word in _NEGATORS and not _is_answer_no(words, index):
                yield Term(word, "", frozenset(), clause, role, name=False, negated=True)
            role = "" if word in _COPULAS else _ROLES.get(word, role)
            if _is_function_word(word) and not _is_answer_no(words, index):
                continue
        key = ("nope",) if word == "no" and len(phrase) == 1 else tuple(forms[position] for position in phrase)
        text = " ".join(words[position] for position in phrase)
        noun = index > 0 and words[index - 1] in _DETERMINERS
        describes = _describes(words, index)
        yield Term(text, " ".join(map(stem, key)), _senses(key, word), clause, role, name, noun, describes)
        if word in _ORDERING:
            role = "before"


def _is_function_word(word: str) -> bool:
    groups = (_CLAUSE_BREAKS, _NEGATORS, _COPULAS, _DETERMINERS, _FILLERS, _ROLES)
    return word.isdecimal() or any(word in group for group in groups)


def _is_answer_no(words: Sequence[str], index: int) -> bool:
    return words[index] == "no" and (index + 1 == len(words) or words[index + 1] in _CLAUSE_BREAKS)


def _phrase_at(index: int, words: Sequence[str], forms: Sequence[str]) -> Sequence[int]:
    """The positions of the longest phrase that starts here. A verb's particle may come after its object."""
    lexicon = senses_by_phrase()
    for end in range(min(index + _LONGEST_PHRASE, len(words)), index + 1, -1):
        if tuple(forms[index:end]) in lexicon:
            return range(index, end)
    for later in range(index + 2, min(index + 2 + _PARTICLE_REACH, len(words))):
        if words[later - 1] in _CLAUSE_BREAKS:
            break
        governs_noun = later + 1 < len(words) and words[later] == "on" and words[later + 1] not in _ROLES
        if words[later] in _PARTICLES and (forms[index], forms[later]) in lexicon and not governs_noun:
            return (index, later)
    return (index,)


def _senses(key: tuple[str, ...], word: str) -> frozenset[Sense]:
    """A word that the lexicon lacks may still be one of its words behind a negative prefix."""
    lexicon = senses_by_phrase()
    if key in lexicon or not word.startswith(("un", "dis", "non")):
        return lexicon.get(key, frozenset())
    root = lexicon.get((listed_form(re.sub("^(?:un|dis|non)", "", word)),), frozenset())
    return frozenset(sense.reversed() for sense in root if sense.two_sided)


def _is_name(tokens: Sequence[str], index: int) -> bool:
    """A proper noun, an option's letter or an identifier. A sentence's first capital shows none of these."""
    token = tokens[index]
    if CODE.fullmatch(token) or (not token.isalpha() and len(token) > 1 and not token.isdecimal()):
        return True
    if index == 0 or tokens[index - 1] == ":":
        alone = index + 1 == len(tokens) or tokens[index + 1].lower() in _COPULAS | _CLAUSE_BREAKS
        return (alone and token != "I" and token.isalpha()) if len(token) == 1 else not token[1:].islower()
    return token != "I" and token[0].isupper()


def _describes(words: Sequence[str], index: int) -> bool:
    before = words[max(0, index - 2) : index]
    noun_follows = index + 1 < len(words) and not _is_function_word(words[index + 1])
    return noun_follows and bool(before) and before[-1] in _DETERMINERS and before[0] not in _COPULAS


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
