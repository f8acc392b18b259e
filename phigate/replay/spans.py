"""Reads OpenTelemetry spans with the GenAI conventions, as OTLP JSON or as the SDK's console exporter prints them.

A call can show twice: as an `execute_tool` span, and in the messages of the model's spans around it. The tool's span
gives its times, and the messages fill in the arguments and result that it may lack.
"""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from phigate.models.errors import InputError
from phigate.replay.entries import seconds_of
from phigate.replay.messages import KNOWN_LAYOUTS, Data, read_message
from phigate.replay.runs import AGENT, Answered, Called, Conversation, Happening, Turn, arguments_of
from phigate.results import ToolResult, read_result

NO_CALLS = f"no span is an execute_tool span, or has a call in gen_ai.output.messages; replay knows {KNOWN_LAYOUTS}"
_FAILED = (2, "STATUS_CODE_ERROR", "ERROR")


class Span(NamedTuple):
    """`inputs` and `outputs` are what the messages of a model's span hold."""

    line: int
    trace: str
    id: str
    parent: str
    start: float
    end: float
    failed: bool
    attributes: Data
    inputs: list[Happening]
    outputs: list[Happening]

    @property
    def tool(self) -> Any:
        return self.attributes.get("gen_ai.tool.name")

    @property
    def runs_a_tool(self) -> bool:
        """Some instrumentations name the tool, and no operation."""
        operation = self.attributes.get("gen_ai.operation.name")
        return operation == "execute_tool" or (operation is None and self.tool is not None)


def has_spans(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_printed = isinstance(value.get("context"), dict) and "trace_id" in value["context"]
    return "resourceSpans" in value or ("attributes" in value and (is_printed or "traceId" in value))


def spans_in(document: Data) -> list[Any]:
    """Raises InputError."""
    if "resourceSpans" not in document:
        return [document]
    with _explaining():
        scopes = [scope for resource in document["resourceSpans"] for scope in resource.get("scopeSpans", ())]
        return [span for scope in scopes for span in scope.get("spans", ())]


def read_span(span: Any, line: int) -> Span:
    """Raises InputError, as for messages that a limit on an attribute's length has cut."""
    with _explaining():
        return _span(span, line)


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"not a span as OpenTelemetry writes it ({type(error).__name__}: {error})") from None


def runs_of(spans: list[Span]) -> Iterator[Conversation]:
    """One for each conversation, and for each trace that names none."""
    spans = sorted({(span.trace, span.id or n): span for n, span in enumerate(spans)}.values(), key=lambda s: s.start)
    names = {span.trace: name for span in spans[::-1] if (name := span.attributes.get("gen_ai.conversation.id"))}
    conversations = defaultdict(list)
    for span in spans:
        conversations[str(names.get(span.trace, span.trace))].append(span)
    for name, members in conversations.items():
        yield Conversation(name, sorted(_turns(members), key=lambda turn: turn.at or 0.0))


def _span(span: Data, line: int) -> Span:
    attributes, ids = span.get("attributes") or {}, span.get("context", {})
    attributes = _pairs(attributes) if isinstance(attributes, list) else dict(attributes)
    if str(span.get("name")).startswith("execute_tool "):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": span["name"][13:]} | attributes
    status = span.get("status") or {}
    failed = status.get("code", status.get("status_code")) in _FAILED or "error.type" in attributes
    start = _time(span, "start") or 0.0
    return Span(
        line,
        str(span.get("traceId") or ids["trace_id"]).removeprefix("0x"),
        str(span.get("spanId") or ids.get("span_id") or ""),
        str(span.get("parentSpanId") or span.get("parent_id")),
        start,
        max(start, _time(span, "end") or 0.0),
        failed,
        attributes,
        _messages(attributes.get("gen_ai.input.messages")),
        _messages(attributes.get("gen_ai.output.messages")),
    )


def _time(span: Data, edge: str) -> float | None:
    nanoseconds = span.get(f"{edge}TimeUnixNano")
    return seconds_of(span.get(f"{edge}_time") if nanoseconds is None else int(nanoseconds) / 1e9)


def _pairs(pairs: list[Data]) -> Data:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs}


def _value(value: Data) -> Any:
    """An OTLP AnyValue, whose one key names its type."""
    for kind, content in value.items():
        if kind == "kvlistValue":
            return _pairs(content.get("values", []))
        if kind == "arrayValue":
            return [_value(item) for item in content.get("values", ())]
        return int(content) if kind == "intValue" else content
    return None


def _messages(attribute: Any) -> list[Happening]:
    messages = json.loads(attribute) if isinstance(attribute, str) else attribute or []
    return [happening for message in messages for happening in read_message(message)]


def _turns(spans: list[Span]) -> Iterator[Turn]:
    by_id = {span.id: span for span in spans if span.id}
    told = list(_told(spans, by_id))
    places: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    for place, turn in enumerate(told):
        if isinstance(happening := turn.happenings[0], Called):
            places["call", str(happening.id)].append(place)
            places["tool", str(happening.name)].append(place)
        elif isinstance(happening, Answered):
            places["answer", str(happening.id)].append(place)
    taken: set[int] = set()

    def take(kind: str, name: Any) -> Any:
        while queue := places[kind, str(name)]:
            if (place := queue.popleft()) not in taken:
                taken.add(place)
                return told[place].happenings[0]
        return None

    executed = []
    for number, span in enumerate(spans):
        # An MCP server records the call that its client has recorded too.
        parent = by_id.get(span.parent)
        if not span.runs_a_tool or (parent and parent.runs_a_tool and parent.tool == span.tool):
            continue
        call_id = span.attributes.get("gen_ai.tool.call.id")
        call = take("call", call_id) if call_id else take("tool", span.tool)
        args = span.attributes.get("gen_ai.tool.call.arguments", call and call.args)
        outcome = _outcome(span, take("answer", call.id) if call else None)
        executed.append(Turn([Called(number, span.tool, args, agent=_agent(span, by_id))], span.line, span.start))
        executed.append(Turn([Answered(number, outcome)], span.line, span.end))
    yield from (turn for place, turn in enumerate(told) if place not in taken)
    yield from executed


def _told(spans: list[Span], by_id: dict[str, Span]) -> Iterator[Turn]:
    """What the messages hold, once: each model span repeats the history, and an agent's span its children's."""
    sides = [(span.start, span, span.inputs) for span in spans] + [(span.end, span, span.outputs) for span in spans]
    wrappers = {span.parent for span in spans if span.outputs}
    seen: Counter[str] = Counter()
    for at, span, happenings in sorted(sides, key=lambda side: (side[0], side[1].start)):
        is_fresh = happenings is span.outputs and span.id not in wrappers
        here: Counter[str] = Counter()
        for happening in happenings:
            here[key := _key(happening)] += 1
            if is_fresh or here[key] > seen[key]:
                seen[key] += 1
                named = happening._replace(agent=_agent(span, by_id)) if isinstance(happening, Called) else happening
                yield Turn([named], span.line, at)


def _key(happening: Happening) -> str:
    if isinstance(happening, Called):
        return json.dumps([happening.id, happening.name, arguments_of(happening.args)], sort_keys=True)
    return json.dumps(happening)


def _outcome(span: Span, answer: Answered | None) -> ToolResult:
    if "gen_ai.tool.call.result" in span.attributes:
        return read_result(span.attributes["gen_ai.tool.call.result"], failed=span.failed)
    if span.failed:
        return ToolResult(False, answer and answer.outcome.result)
    # Recording results is opt-in. What the tool observes is then unknown.
    return answer.outcome if answer else ToolResult(True, incomplete=True)


def _agent(span: Span | None, by_id: dict[str, Span]) -> str:
    """The agent that the span or its nearest ancestor names."""
    for _ in range(64):
        if span is None:
            break
        if name := span.attributes.get("gen_ai.agent.name"):
            return str(name)
        span = by_id.get(span.parent)
    return AGENT
