"""The proxy between a scripted client and a scripted server, for the orders of messages that an SDK will not make."""

import asyncio
import json

import pytest

from phigate.client import AsyncGate
from phigate.mcp.links import ProxySettings
from phigate.mcp.proxy import Proxy
from phigate.models.policy.file import parse_policy

POLICY = """
unknownTools: score
rules:
  - {id: small, tools: [pay], require: args.amount <= 100, else: ask}
  - {id: round, tools: [pay], require: args.amount != 7, else: warn, message: it is an odd sum}
  - {id: never, tools: [wipe], require: false}
"""
PAID = {"content": [{"type": "text", "text": '{"paid": true}'}]}
STATELESS = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
}


class Ends:
    """Both ends of a proxy, and the events that its gate was sent."""

    def __init__(self, gate, **settings):
        self.to_client, self.to_server, self.outcomes, self.actions = (asyncio.Queue() for _ in range(4))
        self.send = self.to_server.put_nowait
        settings = ProxySettings(**{"lease": 300, "wait": 60, **settings})
        self.proxy = Proxy(gate, settings, self, lambda line: self.to_client.put_nowait(json.loads(line)))
        transport = gate._exchange.transport

        async def send(encoded, send=transport.send):
            await send(encoded)
            if encoded.event.type in ("outcome", "action"):
                getattr(self, f"{encoded.event.type}s").put_nowait(encoded.event)

        transport.send = send

    def client(self, **message):
        self.proxy.from_client(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def server(self, **message):
        self.proxy.from_server(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def call(self, id=1, amount=5, **params):
        self.client(id=id, method="tools/call", params={"name": "pay", "arguments": {"amount": amount}, **params})

    async def started(self, **call):
        self.call(**call)
        return await self.to_server.get()

    async def ok(self):
        return (await self.outcomes.get()).ok


@pytest.fixture
async def start():
    async with AsyncGate.local(parse_policy(POLICY), timeout=60) as gate:
        made = []
        yield lambda **settings: made.append(Ends(gate, **settings)) or made[-1]
        await made[0].proxy.end("the test is over")


@pytest.fixture
def ends(start):
    return start()


async def test_what_is_no_tool_call_passes_both_ways_unchanged(ends):
    for message in (
        {"id": "a", "method": "tools/list", "params": {"cursor": "page 2"}},
        {"id": 2**70, "method": "x/unknown", "params": {"big": 10**30, "text": "\ud800\r"}, "extra": 1},
        {"method": "notifications/progress"},
        {"id": 99, "result": {}},
    ):
        ends.client(**message)
        ends.server(**message)
        assert ends.to_server.get_nowait() == ends.to_client.get_nowait() == {"jsonrpc": "2.0", **message}


@pytest.mark.parametrize(
    ("response", "ok"),
    [
        ({"result": PAID}, True),
        ({"result": PAID | {"isError": True}}, False),
        ({"error": {"code": -32602, "message": "no such tool"}}, False),
        ({"error": {"code": -32001, "message": "timed out"}}, None),
        ({"result": {"resultType": "from-a-later-revision"}}, None),
    ],
)
async def test_the_outcome_is_reported_before_the_client_has_the_response(ends, response, ok):
    await ends.started()
    ends.server(id=1, method="ping")
    ends.server(id=1, **response)
    assert (await ends.to_client.get())["method"] == "ping"
    assert await ends.to_client.get() == {"jsonrpc": "2.0", "id": 1, **response}
    assert ends.outcomes.get_nowait().ok is ok


@pytest.mark.parametrize(
    "line",
    [
        b'{"id": 1, "method": "tools/call", "params": {"name": "wipe"}',
        b'{"method": "tools/call", "params": {"name": "wipe"}}',
        b'{"id": [1], "method": "tools/call", "params": {"name": "wipe"}}',
        b'{"id": 1, "method": ["tools/call"], "params": {"name": "wipe"}}',
        b'{"id": 1, "method": "tools\\/call", "params": {"name": "wipe"}}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "pay", "name": "wipe"}}',
        b'{"id": 1, "method": "tools/call", "params": ["wipe"]}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": "{}"}}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": NaN}}}',
        b'{"id": 1, "method": "tools/call", "params": {"name": "wipe", "requestState": "", "inputResponses": {}}}',
        b'[[{"id": 1, "method": "tools/call", "params": {"name": "wipe"}}]]',
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
async def test_a_malformed_or_blocked_call_is_answered_and_never_sent(ends, line):
    ends.proxy.from_client(line)
    reply = await ends.to_client.get()
    assert "error" in reply or reply["result"]["isError"]
    assert ends.to_server.empty()


async def test_an_id_in_use_cannot_bring_another_requests_result_to_a_call(ends):
    await ends.started()
    ends.client(id=1, method="ping")
    assert "in use" in ends.to_client.get_nowait()["error"]["message"]
    assert ends.to_server.empty()


async def test_each_call_in_a_batch_is_decided_and_the_batch_answered_as_one(ends):
    calls = [{"id": name, "method": "tools/call", "params": {"name": name}} for name in ("wipe", "read")]
    ends.proxy.from_client(json.dumps([*calls, {"method": "notifications/initialized"}]).encode())
    assert [(await ends.to_server.get()).get("id") for _ in range(2)] == [None, "read"]
    ends.server(id="read", result=PAID)
    replies = await ends.to_client.get()
    assert {reply["id"]: "isError" in reply["result"] for reply in replies} == {"wipe": True, "read": False}


@pytest.mark.parametrize("late", [{"result": PAID}, {"error": {"code": 0, "message": "Request cancelled"}}])
async def test_a_cancelled_call_is_unknown_until_the_server_says_that_it_succeeded(ends, late):
    await ends.started()
    ends.client(method="notifications/cancelled", params={"requestId": 1})
    assert ends.to_server.get_nowait()["method"] == "notifications/cancelled"
    assert await ends.ok() is None
    ends.server(id=1, **late)
    await ends.started(id=2)
    assert [ends.outcomes.get_nowait().ok for _ in range(ends.outcomes.qsize())] == [True] * ("result" in late)
    assert ends.to_client.empty()


async def test_a_call_that_is_cancelled_before_its_decision_never_reaches_the_server(ends):
    ends.call()
    await asyncio.sleep(0)
    ends.client(method="notifications/cancelled", params={"requestId": 1})
    assert (await ends.started(id=2))["id"] == 2


async def test_a_timeout_is_unknown_and_the_model_is_told_so(start):
    ends = start(timeout=0.01)
    await ends.started()
    assert "may have done its work" in (await ends.to_client.get())["result"]["content"][0]["text"]
    assert (await ends.ok(), ends.to_server.get_nowait()["params"]["requestId"]) == (None, 1)
    ends.server(id=1, result=PAID)
    assert await ends.ok() is True
    assert ends.to_client.empty()


@pytest.mark.parametrize(
    ("begun", "method", "result", "ok"),
    [
        ({"task": {"taskId": "t"}}, "tasks/result", PAID, True),
        ({"task": {"taskId": "t"}}, "tasks/get", {"status": "failed"}, False),
        ({"task": {"taskId": "t"}}, "tasks/cancel", {"status": "cancelled"}, None),
        ({"resultType": "task", "taskId": "t"}, "tasks/get", {"status": "completed", "result": PAID}, True),
    ],
)
async def test_a_task_ends_its_call_when_it_ends_itself(ends, begun, method, result, ok):
    await ends.started()
    ends.server(id=1, result=begun)
    assert (await ends.to_client.get())["result"] == begun
    for number, (asked, answer) in enumerate([("tasks/get", {"status": "working"}), (method, result)], start=2):
        assert ends.outcomes.empty()
        ends.client(id=number, method=asked, params={"taskId": "t"})
        ends.server(id=number, result=answer)
        assert (await ends.to_client.get())["result"] == answer
    assert await ends.ok() is ok


async def test_a_client_that_asked_for_a_task_gets_its_block_as_an_error_that_it_can_read(ends):
    ends.call(amount=500, task={})
    assert "The gate blocked pay" in (await ends.to_client.get())["error"]["message"]


async def test_a_warning_is_added_to_what_the_model_reads(ends):
    await ends.started(amount=7)
    ends.server(id=1, result=PAID)
    own, warning = (await ends.to_client.get())["result"]["content"]
    assert own == PAID["content"][0]
    assert "it is an odd sum" in warning["text"]


async def test_an_answer_approves_only_the_call_that_was_asked_about_and_only_once(ends):
    ends.call(amount=500, _meta=STATELESS)
    state = (await ends.to_client.get())["result"]["requestState"]
    answer = {"_meta": STATELESS, "requestState": state, "inputResponses": {"phigate": {"action": "accept"}}}
    ends.call(id=2, amount=9000, **answer)
    assert (await ends.to_client.get())["result"]["isError"]
    sent = await ends.started(id=3, amount=500, **answer)
    assert (sent["id"], sent["params"]) == (3, {"name": "pay", "arguments": {"amount": 500}, "_meta": STATELESS})
    ends.call(id=4, amount=500, **answer)
    assert (await ends.to_client.get())["result"]["isError"]


@pytest.mark.parametrize("answer", [{"result": {"action": "cancel"}}, {"error": {"code": -32601}}, None])
async def test_an_ask_that_nobody_answers_is_a_block(start, answer):
    ends = start(wait=60 if answer else 0.01)
    ends.client(id=0, method="initialize", params={"capabilities": {"elicitation": {}}})
    ends.call(amount=500)
    question = await ends.to_client.get()
    if answer:
        ends.client(id=question["id"], **answer)
    else:
        assert (await ends.to_client.get())["params"]["requestId"] == question["id"]
    assert "A person must approve it" in (await ends.to_client.get())["result"]["content"][0]["text"]
    assert (await ends.ok(), ends.to_server.qsize()) == (False, 1)


async def test_the_action_has_the_prefix_and_the_clients_trace(start):
    ends, trace = start(tool_prefix="bank_"), f"00-{'a' * 32}-{'b' * 16}-01"
    assert (await ends.started(_meta={"traceparent": trace}))["params"]["name"] == "pay"
    action = ends.actions.get_nowait()
    assert (action.name, action.traceparent) == ("bank_pay", trace)


async def test_while_the_gate_is_down_no_call_is_sent(unused_tcp_port):
    async with AsyncGate.http(f"http://127.0.0.1:{unused_tcp_port}", timeout=0.05) as gate:
        (ends := Ends(gate)).call()
        assert "pay did not run" in (await ends.to_client.get())["result"]["content"][0]["text"]
        assert ends.to_server.empty()
