"""The words that carry a sentence's topic, and the patterns that find the words that frame it."""

import re
from functools import lru_cache

_WORD = re.compile(r"[^\W\d_]\w*+(?:['’][a-z]{1,2}\b)?")
_ENDING = re.compile(r"(?:(?<=...)(?:ies|ied|ing|est|ed|er|es|ly)|(?<=..[^s])s)\Z")
_NEGATION = re.compile(r"\b(?:not(?! only)|no|never|cannot|none|neither)\b|n['’]t\b", re.IGNORECASE)

_GRAMMAR_WORDS = """
    a an the this that these those it its he she they them him his her hers their we us our i me my you your who whom
    whose which what when where why how there here is are was were be been being am do does did done have has had having
    will would shall should can could may might must and or but nor not no so if then than as at by for from in into of
    off on onto out over to up down with within without about after before between during per each every all any some
    both either other another such same own also too very just only still yet now again more most less least much many
    because since while therefore thus hence however let get gets got make makes made don doesn didn isn aren cannot
    one two three four five six seven eight nine ten s t x
"""
# Words about reasoning itself fit any subject, so they say nothing of the topic.
_METHOD_ROOTS = """
    first next last final step answer question problem solution solve result total altogether together overall number
    amount value quantity sum add subtract multiply divide plus minus equal calculate calculation compute computation
    find determine figure know known unknown need mean give given use equation expression formula operation arithmetic
    math combine simplify substitute side term check recheck double verify confirm proceed continue think see look go
    start begin okay ok well wait hmm yes right correct consistent conclude conclusion follow consider assume suppose
    note recall careful identify relevant information detail approach plan reason understand analyze analyse ask
    through everything nothing something anything thing way try want help sure ensure expect
"""
_METHOD = frozenset(
    form
    for root in _METHOD_ROOTS.split()
    for form in (root, f"{root}s", f"{root}ly", f"{root}ing", *(root.removesuffix("e") + end for end in ("ed", "ing")))
) | {"times", "found", "multiplied", "verified"}
GRAMMAR = frozenset(_GRAMMAR_WORDS.split())
_EMPTY = _METHOD | GRAMMAR


def words(text: str) -> list[str]:
    """The lower-case words of `text`, without possessive or contracted endings."""
    return [re.split("['’]", word)[0] for word in _WORD.findall(text.lower())]


def topic_words(text: str) -> frozenset[str]:
    """The stems of the words in `text` that say what it is about."""
    return frozenset(stem(word) for word in words(text) if word not in _EMPTY)


def count_method_words(text: str) -> int:
    """How many words of `text` are about reasoning itself."""
    return sum(word in _METHOD for word in words(text))


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """A rough root, so that "faster" meets "fast" and "berries" meets "berry"."""
    root = _ENDING.sub("", _ENDING.sub("", word[:40]))
    if len(root) > 3 and (root[-1] in "eiy" or root[-1] == root[-2]):
        return root[:-1]
    return root


def phrases(listing: str) -> re.Pattern[str]:
    """A pattern for any of the comma-separated whole phrases in `listing`, each of which may be a regex."""
    entries = (" ".join(entry.split()).replace("'", "['’]") for entry in re.split(r",(?=\s|\Z)", listing))
    return re.compile(rf"(?<!\w)(?:{'|'.join(filter(None, entries))})(?!\w)", re.IGNORECASE)


def is_negative(text: str) -> bool:
    """Whether `text` holds an odd number of negations."""
    return len(_NEGATION.findall(text)) % 2 == 1
