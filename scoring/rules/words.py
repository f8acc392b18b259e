"""How a value is compared with what the user said and with what a tool returned.

Letter case and Unicode form never count. A word runs on through the punctuation inside an address, a path or a
number, so `bob@example.com` does not stand in `bob@example.com.evil.org`, nor `100` in `1,100`.
"""

import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

# Scripts that put no space between words. Each of their letters is taken as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[\w--{_UNSPACED}]"
_JOINT = rf"[-.@+/\\]+|(?<=\d)[,:](?=\d)|['’](?!s(?!{_LETTER}))"


@cache
def _tokens() -> "regex.Pattern[str]":
    """A word, or any other character but a space. A run of dots is an ellipsis, and joins nothing."""
    return regex.compile(rf"{_LETTER}++(?:(?!\.\.|--)(?:{_JOINT}){_LETTER}++)*+|\S", regex.VERSION1)


def folded(value: Any) -> str | None:
    """A text, number or boolean in the form in which it is compared, so 7, 7.0 and "7" agree. None for any other."""
    kind = type(value)
    if kind is str:
        if value.isascii():
            return value.lower()  # type: ignore[no-any-return]
        return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", value).casefold())
    if kind is float and value.is_integer():
        return str(int(value))
    return str(value).lower() if kind in (int, float, bool) else None


def spaced(text: str) -> str:
    """Folded text with one space around each word and sign, so that `in` finds only whole words."""
    return f" {' '.join(_tokens().findall(text))} "


def phrase(value: str) -> str | None:
    """What to look for in `spaced` text. None if the folded value has no word, as it would be found anywhere."""
    return spaced(value) if any(character.isalnum() for character in value) else None


def fields(result: Any) -> Iterator[str]:
    """Each text, number and boolean in a result, at any depth, folded."""
    if isinstance(result, dict | list):
        for item in result.values() if isinstance(result, dict) else result:
            yield from fields(item)
    elif text := folded(result):
        yield text
