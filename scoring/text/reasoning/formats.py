"""Splits a trace into steps. No format drops prose: what stands outside the markers becomes a step of its own."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from xml.sax.saxutils import unescape

from phigate.models.errors import InputError
from phigate.models.reasoning import ReasoningStep, TraceInput
from phigate.scoring.text.markup import CODE_BLOCK, DISPLAY_MATHS, END_OF_THOUGHT, THOUGHT_TAGS

MAX_CHARACTERS = 250_000
MAX_STEPS = 20_000

Parser = Callable[[str], list[ReasoningStep]]

_STEP_LABEL = r"[*_]{0,2}step[ ]?\d{1,5}[*_]{0,2}(?:[ ]?[:)–—-]|\.(?!\d)|[ ]*+$)[*_]{0,2}"
_NUMBER_MARK = re.compile(r"^[ \t]{0,8}\(?\d{1,5}[.)](?=[ \t])", re.MULTILINE)
_STEP_MARK = re.compile(rf"(?:^[ \t]{{0,8}}(?:[-*][ ])?|(?<=[.!?][ ])){_STEP_LABEL}", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(rf"^[ \t]{{0,8}}#{{1,6}}[ \t]++(?:{_STEP_LABEL}|\d{{1,5}}[.)])?", re.MULTILINE | re.IGNORECASE)
_BULLET = re.compile(r"^[ \t]{0,8}[-*+•][ \t]", re.MULTILINE)
_STEP_TAG = re.compile(r"</?step(?:[ _-]?\d{1,5}|\s[^<>]{0,200})?>", re.IGNORECASE)
_WRAPPER_TAG = re.compile(rf"</?(?:{THOUGHT_TAGS}|steps|answer)(?:\s[^<>]{{0,200}})?>|\[/?think\]", re.IGNORECASE)
_QUOTES = {"&quot;": '"', "&apos;": "'"}
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]{0,32}m")
_BLANK_LINE = re.compile(r"\n[ \t]*+\n")
_LINE_END = re.compile("\n")


def register_parser(name: str, parser: Parser) -> None:
    """Makes `parser` the reader of `trace_format=name`, for the whole process."""
    if name == "auto":
        raise InputError('"auto" is reserved for format detection: choose another name')
    _PARSERS[name] = parser


def parse_trace(trace_input: TraceInput) -> list[ReasoningStep]:
    """The steps of a trace. A blank one among `steps` is left out, and the others keep their index."""
    text, given = trace_input.text or "", trace_input.steps or []
    if text and given:
        raise InputError("give either text or steps, not both")
    if trace_input.trace_format not in ("auto", *_PARSERS):
        raise InputError(f"unknown trace format {trace_input.trace_format!r}: use auto, {', '.join(_PARSERS)}")
    _refuse_past(MAX_STEPS, len(given), "steps")
    _refuse_past(MAX_CHARACTERS, sum(map(len, [text, trace_input.original_question, *given])), "characters")
    if given:
        cleaned = enumerate(map(clean, given))
        return [ReasoningStep(index=index, text=step.strip(), raw_text=step) for index, step in cleaned if step.strip()]
    steps = _PARSERS.get(trace_input.trace_format, _detected)(clean(text))
    _refuse_past(MAX_STEPS, len(steps), "steps")
    return steps


def clean(text: str) -> str:
    """`text` with plain line ends, and no byte order mark, colour code or lone surrogate."""
    encodable = text.encode(errors="replace").decode("utf-8-sig")
    return _COLOUR_CODE.sub("", encodable).replace("\r\n", "\n").replace("\r", "\n")


def _refuse_past(limit: int, count: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"the trace has {count:,} {unit}, and the limit is {limit:,}: analyse it in parts")


def _detected(text: str) -> list[ReasoningStep]:
    prose = _prose_of(text)
    return _xml(text) if _STEP_TAG.search(prose) or _WRAPPER_TAG.search(prose) else _untagged(text)


def _untagged(text: str) -> list[ReasoningStep]:
    prose = _prose_of(text)
    numbered = _STEP_MARK.search(prose) or len(_NUMBER_MARK.findall(prose)) > 1
    if len(_HEADING.findall(prose)) > (1 if numbered else 0):
        return _markdown(text)
    if numbered:
        return _numbered(text)
    return _markdown(text) if _BULLET.match(text.lstrip("\n")) else _blocks(text)


def _numbered(text: str) -> list[ReasoningStep]:
    return _cut_at(_STEP_MARK if _STEP_MARK.search(_prose_of(text)) else _NUMBER_MARK, text)


def _markdown(text: str) -> list[ReasoningStep]:
    return _cut_at(_HEADING if _HEADING.search(_prose_of(text)) else _BULLET, text)


def _xml(text: str) -> list[ReasoningStep]:
    """Where an answer follows the thinking, the thinking's steps say so in their metadata."""
    *thought, answer = END_OF_THOUGHT.split(text, maxsplit=1)
    thinking = [step.model_copy(update={"metadata": {"thinking": True}}) for part in thought for step in _tagged(part)]
    return [step.model_copy(update={"index": index}) for index, step in enumerate(thinking + _tagged(answer))]


def _tagged(text: str) -> list[ReasoningStep]:
    inner = _WRAPPER_TAG.sub("\n", text)
    if not _STEP_TAG.search(inner):
        return _untagged(unescape(inner, _QUOTES))
    return _steps((unescape(part, _QUOTES), part) for part in _STEP_TAG.split(inner))


def _blocks(text: str) -> list[ReasoningStep]:
    """Blocks between blank lines or, where there is only one block, its lines."""
    return _cut_at(_BLANK_LINE if _BLANK_LINE.search(_prose_of(text).strip()) else _LINE_END, text)


def _cut_at(marker: re.Pattern[str], text: str) -> list[ReasoningStep]:
    marks = [(0, 0), *(match.span() for match in marker.finditer(_prose_of(text))), (len(text), len(text))]
    return _steps((text[body:end], text[start:end]) for (start, body), (end, _) in pairwise(marks))


def _prose_of(text: str) -> str:
    """As long as `text`. No line of a code block or of a displayed formula marks a step."""
    for pattern in (CODE_BLOCK, DISPLAY_MATHS):
        text = pattern.sub(lambda block: "`" * len(block[0]), text)
    return text


def _steps(parts: Iterable[tuple[str, str]]) -> list[ReasoningStep]:
    kept = ((text.strip(), raw.strip()) for text, raw in parts if text.strip())
    return [ReasoningStep(index=index, text=text, raw_text=raw) for index, (text, raw) in enumerate(kept)]


_PARSERS: dict[str, Parser] = {"numbered": _numbered, "xml": _xml, "markdown": _markdown, "newline": _blocks}
