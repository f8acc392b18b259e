"""Splits a file into JSON documents: one on each line, indented ones, or the items of an array."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

from phigate.models.errors import InputError

DOCUMENT_BYTES = 128 << 20
_TOO_LARGE = f"a line, or a file that is not JSON lines, is at most {DOCUMENT_BYTES >> 20} MiB"
# Each failure costs a pass over the text before it.
_MOST_FAILURES = 100
_BETWEEN = re.compile(r"[\s,]*")
_ARRAY = re.compile(r"\s*\[\s*[\[{]")
_DECODER = json.JSONDecoder()


class JsonText(NamedTuple):
    """Text that should be one JSON value. `array` is the line of the array that it stands in, or 0."""

    line: int
    raw: bytes
    array: int = 0

    def load(self) -> Any:
        """Raises InputError. Not orjson, which refuses a whole run for one NaN or half an emoji."""
        if len(self.raw) > DOCUMENT_BYTES:
            raise InputError(_TOO_LARGE)
        try:
            return json.loads(self.raw.decode())
        except json.JSONDecodeError as error:
            place = f"line {self.line + error.lineno - 1}, " if error.lineno > 1 else ""
            raise InputError(f"not valid JSON: {error.msg}: {place}column {error.colno}{self.hint}") from None
        except UnicodeDecodeError:
            raise InputError("not valid JSON: save the file as UTF-8") from None
        except (RecursionError, ValueError):
            raise InputError("not valid JSON: it is nested too deeply, or a number is too long") from None

    @property
    def hint(self) -> str:
        """The end of the message for a line that is a remark, or for what stands for an array that was cut off."""
        if self.raw == b"[":
            return "; the array that begins here has no end"
        is_remark = self.raw.lstrip().startswith((b"#", b"//", b"```"))
        return "; the file can hold no comments or Markdown fences" if is_remark else ""


def read_documents(file: BinaryIO) -> Iterator[JsonText]:
    """Each in turn, so that one which is broken loses no other. JSON lines are streamed. Raises InputError."""
    lines = _lines(file)
    first = list(islice(lines, 2))
    if _spans_lines([text for _, text in first]):
        yield from _split(_joined(chain(first, lines)), 1)
        return
    for number, text in chain(first, lines):
        if _ARRAY.match(text) and len(text) <= DOCUMENT_BYTES:
            yield from _split(text, number)
        else:
            yield JsonText(number, _encoded(text))


def _lines(file: BinaryIO) -> Iterator[tuple[int, str]]:
    """The lines that are not blank. One past the limit is cut there, so that it cannot fill the memory."""
    # Bytes that are not UTF-8 pass through, so that they spoil only their own document.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    try:
        for number, line in enumerate(iter(lambda: text.readline(DOCUMENT_BYTES + 1), ""), 1):
            rest = line
            while rest and not rest.endswith("\n"):
                rest = text.readline(DOCUMENT_BYTES)
            if not line.isspace():
                yield number, line.removesuffix("\n")
    finally:
        if not file.closed:
            text.detach()


def _spans_lines(first: list[str]) -> bool:
    """Whether a file that begins with these two lines is not JSON lines, of which the first may be broken."""
    if len(first) < 2 or not first[0].lstrip().startswith(("{", "[")) or _is_whole(first[0]):
        return False
    return first[0].lstrip().startswith("[") or first[0].rstrip().endswith("[") or not _is_whole(first[1])


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _joined(lines: Iterable[tuple[int, str]]) -> str:
    text, last = io.StringIO(), 1
    for number, line in lines:
        text.write("\n" * (number - last) + line)
        last = number
        if text.tell() > DOCUMENT_BYTES:
            raise InputError(f"{_TOO_LARGE}; `jq -c '.[]'` writes an array as JSON lines")
    return text.getvalue()


def _split(text: str, line: int) -> Iterator[JsonText]:
    """The values in a text, with the outermost arrays opened."""
    end = counted = array = failures = 0
    while (start := _next_value(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if text[start] == "]" if array else _ARRAY.match(text, start):
            array, end = 0 if array else line, start + 1
            continue
        try:
            end = _DECODER.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            failures += 1
            end = _next_sibling(text, start) if failures < _MOST_FAILURES else len(text)
            array = array if end < len(text) else 0
        yield JsonText(line, _encoded(text[start:end]), array)
    if array:
        # The file was cut off between two items, and must not pass for a whole one.
        yield JsonText(array, b"[")


def _next_value(text: str, start: int) -> int:
    between = _BETWEEN.match(text, start)
    return between.end() if between else start


def _next_sibling(text: str, start: int) -> int:
    """Where the next object with the same indentation begins."""
    indentation = text[text.rfind("\n", 0, start) + 1 : start]
    found = -1 if indentation.strip() else text.find(f"\n{indentation}{{", start)
    return len(text) if found < 0 else found


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
