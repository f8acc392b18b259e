"""As much English grammar as comparing two conclusions needs: function words, and what a word's neighbours show."""

import re
from collections.abc import Sequence
from typing import Literal

from phigate.scoring.text.convergence.quantities import CODE, Quantity


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATORS = _words("not no never none nobody nothing nowhere neither nor without hardly barely")
CLAUSE_BREAKS = _words(", ; : ( ) — and but so because since although though however while whereas if unless which")
COPULAS = _words("is are was were be been being am")
DETERMINERS = _words("the a an this that these those its their his her our your my")
ORDERING = _words("before after then until prior")
PARTICLES = _words("back off on up down out over through again away")
# The prepositions that give a noun its role. Those of one group can stand for each other.
ROLES = {
    word: group.split()[0]
    for group in ("to into onto toward towards", "from", "by", "with", "of", "for", "in on at within", "than over")
    for word in group.split()
}
_MODALS = _words("do does did will would shall should can could may might must please not never")
_PRONOUNS = _words("i we you he she it they me us him them")
_FILLERS = _words("""
    there here has have had ought or as also just very quite really too still yet already currently actually simply let
    therefore thus hence consequently finally overall think believe recommend recommendation suggest advise advice say
    what who how when where any anything anyone thing such both only well fully completely perfectly clearly
""")
_FUNCTION_WORDS = NEGATORS.union(CLAUSE_BREAKS, COPULAS, DETERMINERS, ROLES, _MODALS, _PRONOUNS, _FILLERS)

_AMOUNT = "0"
_TOKEN = re.compile(r"\b[OΘ]\([^()]{1,20}\)|\w+(?:[./@]\w+|-\d\w*|(?<=\d)-\w+)*(?:\+\+|#)?|[,;:()—]")
# The many ways to say one thing, each rewritten as the plainest.
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        (r"\bcan't\b|\bcannot\b", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"\b(it|that|there|he|she|what)'s\b", r"\1 is"),
        (r"'(?:s|re|ve|ll|d|m)\b", ""),
        (r"\b(?:not only|no doubt|whether or not|if not|make sure|be sure)\b", ""),
        (r"\b(?:instead of|rather than|as opposed to)\b", ", not"),
        (r"\b(?:no longer|far from|nowhere near|anything but|yet to|unable to|(?:fail|refus|neglect)\w* to)\b", "not"),
        (r"\b(?:recommend|advis|vot|decid|argu|caution|warn)\w* against\b", "not"),
        (r"\bnot (?:find|found|see|seen|detect|notice|have|show|contain) any\b", "no"),
        (r"\bno (?:signs?|evidence|indication|trace) of\b", "no"),
        (r"\bno (?:known|apparent|obvious|real|significant|meaningful|further|such)\b", "no"),
        (r"\b(?:under|in|on|by|at) no (?:circumstances?|case|way|account|means|point|time)\b", "not"),
        (r"\b(?:get|gets|got|gotten) (?=\w{3,30}ed\b)", "is "),
        (r"\bno one\b", "nobody"),
        (r"\b(?:afraid|think|guess) not\b|\bnot think so\b", ", no"),
        (r"\Aon(?=\W*\Z)|(?<=\bis )on(?=\W*\Z)", "enabled"),
        (r"\Aoff(?=\W*\Z)|(?<=\bis )off(?=\W*\Z)", "disabled"),
        (r"\bnon-", "not "),
        (r"\b(?:(?:is|are|was|were) (?:due to|because of)|(?:result|stem)\w* from)\b", "is caused by"),
        (rf"\bover (?={_AMOUNT} )|(?<= )>=?(?= )", " above "),
        (r"(?<= )<=?(?= )", "below"),
        (r"(?<= )!=(?= )", "differs"),
        (r"(?<= )==(?= )", "equals"),
    )
]

Part = Literal["noun", "verb", "other"]


def tokens(sentence: str, quantities: Sequence[Quantity]) -> list[str]:
    """Words and the marks between clauses. Amounts are compared elsewhere, so each is only a placeholder here."""
    text, start = "", 0
    for quantity in quantities:
        none_of = quantity.value == 0 and quantity.counts
        text += f"{sentence[start : quantity.start]} {'no' if none_of else _AMOUNT} "
        start = quantity.end
    text = " ".join((text + sentence[start:]).split())
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    return _TOKEN.findall(text)


def is_function_word(word: str) -> bool:
    return word == _AMOUNT or word in _FUNCTION_WORDS


def part_of_speech(words: Sequence[str], index: int) -> Part:
    before = words[index - 1] if index else ""
    after = words[index + 1] if index + 1 < len(words) else ""
    if before in DETERMINERS:
        return "noun"
    takes_object = after in DETERMINERS or after in _PRONOUNS or after == _AMOUNT
    participle = before in COPULAS and words[index].endswith(("ed", "ing"))
    if before in _MODALS or takes_object or participle:
        return "verb"
    return "noun" if before in ROLES and before != "to" else "other"


def is_name(tokens: Sequence[str], index: int) -> bool:
    """A proper noun, an option's letter or an identifier. A sentence's first capital shows none of these."""
    token = tokens[index]
    if CODE.fullmatch(token) or (len(token) > 1 and not token.isalpha()):
        return True
    if index == 0 or tokens[index - 1] == ":":
        alone = index + 1 == len(tokens) or tokens[index + 1].lower() in COPULAS | CLAUSE_BREAKS
        return (alone and token != "I" and token.isalpha()) if len(token) == 1 else not token[1:].islower()
    return token != "I" and token[0].isupper()


def describes(words: Sequence[str], index: int) -> bool:
    """Whether the word stands between an article and a noun, outside a predicate such as "is a good idea"."""
    before = words[max(0, index - 2) : index]
    noun_follows = index + 1 < len(words) and not is_function_word(words[index + 1])
    if not noun_follows or not before or before[-1] not in DETERMINERS or before[0] in COPULAS:
        return False
    # In "the build failed", the word after the article is the subject.
    return index > 1 or index + 2 < len(words)
