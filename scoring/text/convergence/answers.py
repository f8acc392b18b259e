"""An answer split into its premises and its conclusion."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from phigate.scoring.text.convergence.quantities import Quantity, results
from phigate.scoring.text.convergence.statements import Statement, read_statement
from phigate.scoring.text.sentences import split_sentences

# A longer answer is read at its two ends, which is where answers put their conclusions.
_OPENING_SENTENCES = 8
_CLOSING_SENTENCES = 24
_SENTENCE_CHARACTERS = 1000

_MARKUP = re.compile(r"\*\*|`|\\boxed|\\text|\\[()\[\]]|[{}]|<<[^<>]{0,200}>>|</?[a-z_]{1,20}>")
_ISO_DATE = re.compile(r"(?<![\w/-])(\d{4})-(0[1-9]|1[0-2])-([0-3]\d)(?![\w/-])")
_MONTHS = "January February March April May June July August September October November December"
_BULLET = re.compile(r"\A(?:[-*•>]|#{1,3}|(?:step )?\d{1,2}[.):])\s+(?=\S)", re.IGNORECASE)
_COURTESY = re.compile(
    r"(?:i )?hope (?:this|that)|(?:please )?let me know|feel free|thanks?\b|good luck|would you like|do you want"
    r"|is there anything|if you (?:have|need|want|would)|happy to|(?:sure|great question|of course)[.!]\Z",
    re.IGNORECASE,
)
_LABEL = re.compile(
    r"(?:\A####|\AA:|\b(?:answer|verdict|decision|conclusion|recommendation|tl;dr|bottom line)(?: is\b:?|:))\s*",
    re.IGNORECASE,
)
_INFERENCE = re.compile(
    r"\A(?:so|overall|ultimately|in (?:conclusion|summary|short|the end)|on balance|all in all|to sum up)\b"
    r"|\b(?:therefore|thus|hence|consequently)\b",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"\b(?:should|shouldn't|must|ought|recommend|(?:i|we) (?:suggest|advise|conclude)|advice|let's|i would|i'd"
    r"|best (?:course|option|choice))\b|\A(?:do not|don't|never|please)\b",
    re.IGNORECASE,
)
_PREAMBLE = re.compile(
    r"\b(?:look at|consider|think|start by|begin by|first|note|remember|recall|see)\b", re.IGNORECASE
)
_AFTERWORD = re.compile(r"(?:that|this)(?: is|'s) (?:the|our|my|how|all|it)\b|done\b|qed\b", re.IGNORECASE)
_YES_OR_NO = re.compile(r"(?:yes|no)(?:[,.!:;]|\s[-—–]|\Z)", re.IGNORECASE)
_LEAD_IN = re.compile(
    r"\A(?:(?:so|therefore|thus|hence|overall|on balance|in (?:conclusion|summary|short)),? )?"
    r"(?:(?:we|you|i) (?:should|must|recommend|suggest) (?!against))?",
    re.IGNORECASE,
)
_CONSEQUENCE = re.compile(
    r"[,;] (?:and )?(?:so|therefore|thus|hence),? (?!that (?!means|is|makes|leaves|gives))", re.IGNORECASE
)
_REASON = re.compile(
    r",? (?:because|given that|so that(?! means| is| makes| leaves| gives))\b|, (?:since|as)\b", re.IGNORECASE
)
_FRONTED_REASON = re.compile(r"\A(?:because|since|given|although|though|despite|while)\b[^,]*, ", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    statements: tuple[Statement, ...]
    conclusion: Statement
    signposted: bool
    """Its wording marks the conclusion. Otherwise that is taken to be the last sentence."""
    lead: Statement | None
    """Its first sentence, if that could be the conclusion instead: many answers conclude first and explain after."""
    worked: bool
    """It is a calculation, so that its result is what it concludes."""
    results: tuple[Quantity, ...]
    says_yes: bool | None

    def results_of(self, statement: Statement) -> Sequence[Quantity]:
        return self.results if statement is self.conclusion else results(statement.quantities, ())


def read_answer(text: str, given: Sequence[Quantity] = ()) -> Answer:
    """`given` are the amounts in the question, which an answer may repeat without concluding them."""
    statements = [read_statement(sentence) for sentence in _sentences(text)] or [read_statement("")]
    index, signposted = _find_conclusion(statements)
    chosen = statements[index]
    conclusion = _claim(chosen)
    worked = bool(conclusion.quantities) and _calculates(statements)
    inferred = worked or _LABEL.search(chosen.text) or _INFERENCE.search(chosen.text)
    may_lead = index > 0 and not inferred and (not signposted or _is_signposted(statements[0]))
    reply = _YES_OR_NO.match(statements[0].text) or _YES_OR_NO.match(conclusion.text)
    return Answer(
        tuple(statements),
        conclusion,
        signposted,
        _claim(statements[0]) if may_lead else None,
        worked,
        tuple(results(conclusion.quantities, given)),
        reply[0].lower().startswith("yes") if reply else None,
    )


def _sentences(text: str) -> list[str]:
    plain = _MARKUP.sub("", unicodedata.normalize("NFC", text).replace("’", "'").replace("\\$", "$"))
    plain = _ISO_DATE.sub(_in_words, plain)
    sentences = [" ".join(_BULLET.sub("", sentence).split()) for sentence in split_sentences(plain)]
    if len(sentences) > _OPENING_SENTENCES + _CLOSING_SENTENCES:
        sentences = sentences[:_OPENING_SENTENCES] + sentences[-_CLOSING_SENTENCES:]
    substantial = [each for each in sentences if not _COURTESY.match(each) and any(map(str.isalnum, each))]
    return [sentence[-_SENTENCE_CHARACTERS:] for sentence in substantial or sentences]


def _in_words(date: re.Match[str]) -> str:
    """So that 2024-03-05 meets "March 5"."""
    year, month, day = map(int, date.groups())
    return f"{day} {_MONTHS.split()[month - 1]} {year}"


def _find_conclusion(statements: Sequence[Statement]) -> tuple[int, bool]:
    """The last labelled answer; else the last inference, advice or step of a calculation; else the last sentence."""
    indexes = range(len(statements) - 1, -1, -1)
    for index in indexes:
        if label := _LABEL.search(statements[index].text):
            heading = label.end() == len(statements[index].text)
            return min(index + heading, len(statements) - 1), True
    calculates = _calculates(statements)
    for index in indexes:
        statement = statements[index]
        if _is_signposted(statement) or (calculates and (statement.quantities or not _AFTERWORD.match(statement.text))):
            moves_on = statement.quantities and index < indexes[0] and statements[-1].quantities
            if not moves_on or not _INFERENCE.search(statement.text):
                return index, True
    if _YES_OR_NO.match(statements[0].text):
        return 0, True
    return indexes[0], len(statements) == 1 or bool(statements[0].quantities and statements[-1].quantities)


def _calculates(statements: Sequence[Statement]) -> bool:
    return any(quantity.computed for statement in statements for quantity in statement.quantities)


def _takes_a_side(statement: Statement) -> bool:
    return any(term.negated or term.asserts for term in statement.terms)


def _is_signposted(statement: Statement) -> bool:
    text = statement.text
    advises = (bool(_ADVICE.search(text)) or _is_order(statement)) and not _PREAMBLE.search(text)
    return advises or bool(_INFERENCE.search(text) or _CONSEQUENCE.search(text))


def _is_order(statement: Statement) -> bool:
    """It opens with the bare form of a known verb, which no second verb shows to be a noun."""
    if not statement.terms or not statement.terms[0].senses:
        return False
    first, *rest = statement.text.lower().rstrip(".!").split()
    opens = statement.terms[0].text.split()[0] == first and not first.endswith(("s", "ed", "ing"))
    return opens and {"the", "a", "an", "it", "them", "this", "that", "back", "off", "with"}.issuperset(rest[:1])


def _claim(statement: Statement) -> Statement:
    """The sentence without its label and its reasons."""
    text = _LEAD_IN.sub("", _CONSEQUENCE.split(_LABEL.split(statement.text)[-1])[-1])
    claim = read_statement(_REASON.split(_FRONTED_REASON.sub("", text))[0])
    if _calculates([statement]) and not _calculates([claim]) and not _takes_a_side(claim):
        return read_statement(text) if claim.quantities else statement
    return claim if claim.terms or claim.quantities else statement
