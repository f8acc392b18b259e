"""What tools' schemas and recorded calls say about each tool."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from phigate.models.errors import InputError
from phigate.models.events import Action, Outcome, PolicyEvent
from phigate.models.wire import InvalidEvent
from phigate.replay import Entry, read_log
from phigate.replay.documents import JsonText
from phigate.replay.layouts import holding

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")
_BUILT_IN = re.compile(r"(web_search|file_search|code_interpreter|image_generation|computer|mcp)(_\w+)?")
_TYPE_NAMES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


@dataclass
class Argument:
    """`types` are JSON Schema's, with integers as numbers. `uses` and `largest` come from recorded calls."""

    types: set[str] = field(default_factory=set)
    required: bool = False
    uses: int = 0
    largest: float | None = None


@dataclass
class KnownTool:
    """`hints` are MCP's annotations."""

    name: str
    description: str = ""
    hints: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Argument] = field(default_factory=dict)
    result_fields: dict[str, None] = field(default_factory=dict)
    calls: int = 0

    def always_has(self, name: str) -> bool:
        argument = self.arguments.get(name)
        return argument is not None and (argument.required or argument.uses == self.calls > 0)


class Evidence:
    """`logs` holds the entries of each file of runs, on which the guesses are tried."""

    def __init__(self) -> None:
        self.tools: dict[str, KnownTool] = {}
        self.logs: list[list[Entry]] = []

    def add_file(self, documents: Iterable[JsonText]) -> list[Entry]:
        """Takes in schemas, runs or both, and returns the entries that are bad."""
        others = []
        for document in documents:
            if not self._add_schemas_in(document) or holding(document):
                others.append(document)
        entries = list(read_log(iter(others)))
        # A log's own policy would replace the draft.
        self._add_log([entry for entry in entries if not isinstance(entry.event, InvalidEvent | PolicyEvent)])
        return [entry for entry in entries if isinstance(entry.event, InvalidEvent)]

    def add_schema(self, schema: dict[str, Any]) -> None:
        """A tool as MCP, OpenAI or Anthropic describes it."""
        tool = self._tool(schema["name"])
        tool.description = str(schema.get("description") or tool.description)
        tool.hints |= _object(schema.get("annotations"))
        tool.result_fields |= dict.fromkeys(_object(_object(schema.get("outputSchema")).get("properties")))
        parameters = _object(next(filter(None, map(schema.get, _SCHEMA_KEYS)), None))
        required = parameters.get("required")
        for name, described in _object(parameters.get("properties")).items():
            argument = tool.arguments.setdefault(name, Argument())
            argument.types |= set(_types(described))
            argument.required = isinstance(required, list) and name in required

    def _add_schemas_in(self, document: JsonText) -> bool:
        try:
            schemas = list(_schemas(value := document.load()))
        except (InputError, RecursionError):
            return False
        for schema in schemas:
            self.add_schema(schema)
        # Such as {"type": "web_search"}, which the model's provider runs itself.
        is_built_in = _BUILT_IN.fullmatch(str(_object(value).get("type"))) is not None
        return bool(schemas) or is_built_in

    def _add_log(self, entries: list[Entry]) -> None:
        self.logs.append(entries)
        tools: dict[tuple[str, str], KnownTool] = {}
        for event in (entry.event for entry in entries):
            if isinstance(event, Action):
                tool = tools[event.world, event.id] = self._tool(event.name)
                tool.calls += 1
                for name, value in event.args.items():
                    _note_use(tool.arguments.setdefault(name, Argument()), value)
            elif isinstance(event, Outcome) and event.ok and (event.world, event.action) in tools:
                tools[event.world, event.action].result_fields |= dict.fromkeys(_object(event.result))

    def _tool(self, name: str) -> KnownTool:
        return self.tools.setdefault(name, KnownTool(name))


def _note_use(argument: Argument, value: Any) -> None:
    argument.uses += 1
    argument.types.add(kind := _TYPE_NAMES.get(type(value), "null"))
    if kind == "number":
        argument.largest = value if argument.largest is None else max(value, argument.largest)


def _schemas(value: Any) -> Iterator[dict[str, Any]]:
    """The tools in a schema, a list of them, a request or a `tools/list` reply."""
    if isinstance(value, list):
        for item in value:
            yield from _schemas(item)
    elif isinstance(value, dict):
        is_described = value.get("type") in ("function", "custom") or value.keys() & {*_SCHEMA_KEYS, "description"}
        if isinstance(value.get("name"), str) and is_described and not value.keys() & {"world", "tools"}:
            yield value
        elif isinstance(inner := value.get("function") or value.get("custom"), dict):
            yield from _schemas(inner | {"type": "function"})
        else:
            for key in ("tools", "functions", "result", "request", "body"):
                yield from _schemas(value.get(key))


def _types(schema: Any) -> Iterator[str]:
    kinds, choices = _object(schema).get("type"), _object(schema).get("anyOf")
    for kind in kinds if isinstance(kinds, list) else [kinds] if kinds else []:
        yield "number" if kind == "integer" else str(kind)
    for choice in choices if isinstance(choices, list) else []:
        yield from _types(choice)


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
