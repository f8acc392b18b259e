"""`phigate mcp` as a process, between the official SDK's client and real servers."""

import asyncio
import json
import os
import socket
import subprocess
import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import ElicitResult

from phigate.client import AsyncGate
from phigate.mcp.listing import list_tools
from phigate.models.errors import PhigateError
from phigate.models.policy.file import parse_policy
from tests.client_fixtures import SHOP, SHOP_SERVER
from tests.kafka_fixtures import wait_until

PROXY = [sys.executable, "-m", "phigate", "mcp"]
SHOP_COMMAND = [sys.executable, SHOP_SERVER]
POLICY = f"""{SHOP}
rules:
  - {{id: abroad, tools: [ship], require: 'args.region == "home"', else: ask, message: it goes abroad}}
  - {{id: one-shipment, tools: [ship], atMost: 1, scope: session}}
"""


@pytest.fixture
def policy(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(POLICY)
    return str(path)


@pytest.fixture(scope="module")
def http_shop():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SHOP_COMMAND, str(port)], stdin=subprocess.DEVNULL) as server:
        try:
            wait_until(listening, "the MCP server to listen")
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def through_proxy(*arguments, **options):
    command = StdioServerParameters(command=PROXY[0], args=[*PROXY[1:], *arguments], env=dict(os.environ))
    return Client(command, **options)


async def said(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return f"{'error' if result.is_error else 'ok'}: {result.content[0].text}"


@pytest.mark.parametrize("upstream", ["stdio", "http"])
@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_a_session_is_guarded_and_all_else_passes(policy, request, upstream, revision):
    questions, progress = [], asyncio.Queue()

    async def user(_, question):
        questions.append(question.message)
        if "Mars" in question.message:
            return ElicitResult(action="decline")
        return ElicitResult(action="accept", content={"city": "Oslo"} if question.message == "Where to?" else {})

    async def note_progress(done, *_):
        progress.put_nowait(done)

    server = ["--", *SHOP_COMMAND] if upstream == "stdio" else ["--upstream", request.getfixturevalue("http_shop")]
    mode = revision if revision == "2026-07-28" else "legacy"
    async with through_proxy("--policy", policy, *server, mode=mode, elicitation_callback=user) as client:
        assert client.protocol_version == revision
        assert [tool.name for tool in (await client.list_tools()).tools] == ["get_order", "cancel_order", "ship"]
        assert (await client.read_resource("shop://hours")).contents[0].text == "9 to 5"
        assert (await client.get_prompt("greet", {"name": "Ann"})).messages[0].content.text == "Greet Ann"

        assert (await said(client, "cancel_order", order="7")).startswith("error: The gate blocked cancel_order")
        for order in ("7", "slow"):
            await client.call_tool("get_order", {"order": order})
        slow = asyncio.create_task(client.call_tool("cancel_order", {"order": "slow"}, progress_callback=note_progress))
        assert await progress.get() == 1
        assert await said(client, "cancel_order", order="7") == "ok: cancelled"
        slow.cancel()

        assert "the user declined" in await said(client, "ship", region="Mars")
        assert await said(client, "ship", region="Nørge") == "ok: shipped to Oslo in Nørge"
        assert questions[1:] == ['Allow ship with {"region": "Nørge"}?\n- it goes abroad', "Where to?"]


async def test_on_a_shared_gate_an_ask_waits_for_an_operator_and_a_dead_server_leaves_doubt(shared_worker):
    async with AsyncGate.http(shared_worker.url, world="mcp", timeout=60) as operator:
        await operator.set_policy(parse_policy(POLICY))
        await operator.claim("order:fatal", {"status": "open"})
        proxy = through_proxy("--url", shared_worker.url, "--world", "mcp", "--", *SHOP_COMMAND)
        async with proxy as client, operator.decisions() as decisions:
            shipping = asyncio.create_task(said(client, "ship", region="Mars"))
            await operator.deny(await anext(decisions), reason="too far")
            assert "too far" in await shipping
            with pytest.raises(MCPError, match="exited with status 3"):
                await client.call_tool("cancel_order", {"order": "fatal"})
        still_open = [{"entity": "order:fatal", "attribute": "status", "value": "open"}]
        assert (await operator.propose("refund", relies_on=still_open)).reasons[0].waits_for


def converse(arguments, *messages, **options):
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    return subprocess.run([*PROXY, *arguments], input=lines, capture_output=True, text=True, **options)


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-06-18"])
def test_the_published_git_server_is_guarded_on_an_early_revision(tmp_path, revision):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"]
        return subprocess.check_output(["git", *identity, *words], cwd=tmp_path, text=True)

    def branch(number, name):
        arguments = {"repo_path": str(tmp_path), "branch_name": name}
        return {"id": number, "method": "tools/call", "params": {"name": "git_create_branch", "arguments": arguments}}

    git("init", "--quiet", "--initial-branch", "main")
    git("commit", "--quiet", "--allow-empty", "--message", "first")
    rule = """{id: own, require: 'args.branch_name.startsWith("agent/")'}"""
    (tmp_path / "policy.yaml").write_text(f"tools: {{git_create_branch: {{rules: [{rule}]}}}}")
    hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    ended = converse(
        ["--policy", "policy.yaml", "--", sys.executable, "-m", "mcp_server_git"],
        {"id": 0, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        branch(1, "release"),
        branch(2, "agent/fix"),
        cwd=tmp_path,
    )
    assert ended.returncode == 0, ended.stderr
    results = {reply["id"]: reply["result"] for reply in map(json.loads, ended.stdout.splitlines())}
    assert (results[0]["protocolVersion"], results[1]["isError"], results[2]["isError"]) == (revision, True, False)
    assert git("branch", "--format=%(refname:short)").split() == ["agent/fix", "main"]


def test_the_policy_may_be_named_in_the_environment(policy):
    call = {"id": 1, "method": "tools/call", "params": {"name": "cancel_order", "arguments": {"order": "7"}}}
    ended = converse(["cat"], call, env=os.environ | {"PHIGATE_POLICY": policy})
    assert "The gate blocked cancel_order" in json.loads(ended.stdout)["result"]["content"][0]["text"]


def test_the_server_is_not_given_the_gates_credentials():
    server = "import json, os; print(json.dumps({'method': 'env', 'params': dict(os.environ)}), flush=True); input()"
    environment = os.environ | {"PHIGATE_TOKEN": "secret", "SHOP_KEY": "its own"}
    ended = converse([sys.executable, "-c", server], {"id": 1, "method": "ping"}, env=environment)
    seen, unanswered = map(json.loads, ended.stdout.splitlines())
    assert (seen["params"].get("PHIGATE_TOKEN"), seen["params"]["SHOP_KEY"]) == (None, "its own")
    assert (ended.returncode, unanswered["error"]["code"]) == (1, -32000)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--", "no-such-server"], "cannot start the MCP server 'no-such-server'"),
        (["--upstream", "shop"], "such as"),
        (["--policy", "missing.yaml", "server"], "missing.yaml"),
        (["--world", " ", "server"], "world"),
    ],
)
def test_a_bad_start_is_one_line(arguments, told, tmp_path):
    ended = converse(arguments, {"id": 1, "method": "ping"}, cwd=tmp_path)
    assert (ended.returncode, len(ended.stderr.splitlines())) == (2, 1), ended.stderr
    assert told in ended.stderr


async def test_a_servers_tools_can_be_listed(http_shop):
    for server in (SHOP_COMMAND, http_shop):
        assert (await list_tools(server))[0]["inputSchema"]["required"] == ["order"]
    with pytest.raises(PhigateError, match="cannot list"):
        await list_tools(["no-such-server"])
