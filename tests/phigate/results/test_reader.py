import dataclasses
import enum
import json
import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal

import numpy
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage
from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import BaseModel

from phigate.models.wire import parse_event
from phigate.results import read_result

ORDER = {"status": "pending", "total": 19.5}
TEXT = json.dumps(ORDER)


class Status(enum.StrEnum):
    PENDING = "pending"


class Model(BaseModel):
    status: Status
    total: Decimal


@dataclasses.dataclass
class Record:
    status: str
    total: object


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def as_event(read):
    name = "\u2028".join("ß" * 128)
    return parse_event(orjson.dumps({"type": "outcome", "world": name, "id": name, "action": name, **read._asdict()}))


@pytest.mark.parametrize(
    "output",
    [
        ORDER,
        Model(status="pending", total="19.5"),
        Record("pending", numpy.float32(19.5)),
        TEXT,
        f"\ufeff {TEXT}\n",
        json.dumps(TEXT),
        blocks(TEXT),
        blocks(TEXT)[0],
        blocks(TEXT[:9], TEXT[9:]),
        blocks("Here is the order:", TEXT),
        [TextContent(text=TEXT), ImageContent(data="AAAA", mime_type="image/png")],
        [{"type": "resource", "resource": {"uri": "shop://7", "text": TEXT}}],
        {"content": blocks(TEXT)},
        json.dumps({"content": blocks(TEXT), "isError": False}),
        {"content": blocks(TEXT), "isError": False, "tookMs": 3},
        {"content": blocks("It is pending."), "structuredContent": ORDER},
        CallToolResult(content=[], structured_content=ORDER),
        CallToolResult(content=blocks(TEXT), structured_content={"result": TEXT}),
        {"type": "tool_result", "tool_use_id": "t", "content": blocks(TEXT)},
        ToolMessage(TEXT, tool_call_id="c"),
        ToolMessage(TEXT, tool_call_id="c", artifact=object()),
        ToolMessage("It is pending.", tool_call_id="c", artifact=Record("pending", 19.5)),
        ToolMessage('{"status": "pending"}', tool_call_id="c", artifact={"total": 19.5}),
        ToolMessage(blocks("It is pending."), tool_call_id="c", artifact={"structured_content": ORDER}),
    ],
)
def test_one_result_reads_the_same_in_every_wrapper(output):
    assert read_result(output) == (True, ORDER, False)


@pytest.mark.parametrize("value", [7, "text", [ORDER], [ORDER, ORDER], [1, 2], ["a", "b"], {"result": 7}])
async def test_a_value_reads_the_same_after_the_mcp_sdk_has_wrapped_it(value):
    from mcp.server.mcpserver import MCPServer

    def tool():
        return value

    tool.__annotations__["return"] = {list: list[object], dict: dict[str, int]}.get(type(value), type(value))
    server = MCPServer()
    server.add_tool(tool)
    assert read_result(await server.call_tool("tool", {})) == read_result(value) == (True, value, False)


@pytest.mark.parametrize(
    "output",
    [
        "Error: no space",
        blocks("error: no space", TEXT),
        CallToolResult(content=blocks("no space"), structured_content=ORDER, is_error=True),
        {"content": blocks("no space"), "isError": True},
        '{"isError": true, "message": "no space"}',
        {"type": "tool_result", "tool_use_id": "t", "content": "no space", "is_error": True},
        ToolMessage("no space", tool_call_id="c", status="error", artifact=ORDER),
    ],
)
def test_an_error_flag_or_an_error_text_is_a_failure(output):
    read = read_result(output)
    assert read.ok is False
    assert "no space" in str(read.result)


@pytest.mark.parametrize(
    "output",
    [
        {"status": "error", "error": "the job crashed"},
        {"title": "Notes", "content": blocks("hello")},
        {"content": "hello"},
        [{"type": "text", "text": "hello", "author": "ann"}],
        [{"type": "file", "name": "a.txt"}],
        {"type": "tool", "name": "hammer"},
        "Errors: 0",
        "error.log",
        "1.10",
        "007",
        "NaN",
        "1" * 30,
        [],
        None,
    ],
)
def test_a_tools_own_data_is_not_taken_for_a_wrapper_or_an_error(output):
    assert read_result(output) == (True, output, False)


@pytest.mark.parametrize(
    "awkward",
    [float("nan"), Decimal("Infinity"), 2**70, object(), iter([1]), "\ud800", b"\xff", [1, object()], "x" * 300_000],
    ids=type,
)
def test_a_field_that_cannot_be_sent_is_left_out_and_the_rest_kept(awkward):
    assert read_result({"rows": [ORDER | {"odd": awkward}]}) == (True, {"rows": [ORDER]}, True)
    assert read_result(awkward) == (True, None, True)


def test_a_nan_in_json_text_costs_only_its_field():
    assert read_result(json.dumps(ORDER | {"weight": float("nan")})) == (True, ORDER, True)


def test_dates_and_keys_are_written_as_json_would():
    assert read_result({7: datetime(2026, 3, 1, tzinfo=UTC)}).result == {"7": "2026-03-01T00:00:00Z"}


def test_objects_that_refer_to_each_other_are_cut_at_the_loop():
    order = dict(ORDER)
    order["customer"] = {"name": "ann", "last": order}
    assert read_result(order) == (True, ORDER | {"customer": {"name": "ann"}}, True)


def test_many_large_rows_keep_their_small_fields():
    read = read_result([{"id": number, "body": "é" * 5000} for number in range(100)])
    assert read == (True, [{"id": number} for number in range(100)], True)


@pytest.mark.parametrize("depth", [33, 34, 2000])
def test_deep_nesting_gives_an_event_that_the_gate_takes(depth):
    value = 1
    for _ in range(depth):
        value = {"inner": value}
    assert as_event(read_result(value)).incomplete == (depth > 33)


LEAVES = st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.integers(1, 200_000).map("é".__mul__)
KEYS = st.sampled_from(["type", "text", "content", "isError", "structuredContent", "result", "artifact", 1, None])


@settings(derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12))
def test_any_value_gives_an_event_that_the_gate_takes(value):
    read = read_result(value)
    assert as_event(read).result == read.result


def test_reading_json_loads_no_heavy_library():
    program = "import sys, phigate.results as r; r.read_result('{}'); print({'pydantic', 'asyncio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
