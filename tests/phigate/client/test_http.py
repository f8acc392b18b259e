import time

import pytest
from aiohttp import web

from phigate.client import AsyncGate, Gate, GateUnavailable, NoDecision
from phigate.models.errors import EventError, InputError
from phigate.models.policy.file import parse_policy
from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine
from phigate.web.tokens import add_token
from tests.client_fixtures import SHOP


@pytest.fixture
async def serve():
    """serve(handler) -> the address of a server that stands in for a faulty gate, and the bodies that it was sent."""
    runners = []

    async def serve(handler):
        bodies = []

        async def handle(request):
            bodies.append(await request.read())
            return handler(request, bodies)

        runners.append(runner := web.ServerRunner(web.Server(handle)))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}", bodies

    yield serve
    for runner in runners:
        await runner.cleanup()


def decided(raw):
    outputs = Engine(Policy()).step(parse_event(raw), time.time())
    return web.Response(body=next(output.body for output in outputs if output.topic == "decisions"))


async def test_a_busy_gate_is_asked_again_with_the_same_bytes(serve):
    url, bodies = await serve(lambda _, bodies: web.Response(status=503) if len(bodies) < 3 else decided(bodies[-1]))
    async with AsyncGate.http(url, timeout=60) as gate:
        assert await gate.propose("note")
    assert bodies == [bodies[0]] * 3


@pytest.mark.parametrize(
    "reply",
    [lambda raw: web.Response(text="<h1>Welcome</h1>"), lambda raw: decided(raw.replace(b"900", b"9"))],
    ids=["not a gate", "another action's allow"],
)
async def test_a_200_is_not_an_allow(serve, reply):
    url, _ = await serve(lambda request, bodies: reply(bodies[0]))
    async with AsyncGate.http(url, timeout=0.3) as gate:
        with pytest.raises(NoDecision):
            await gate.propose("pay", {"amount": 900})


async def test_a_tools_result_is_returned_while_its_outcome_is_still_being_retried(serve):
    down = True

    def reply(request, bodies):
        return decided(bodies[-1]) if request.path == "/v1/actions" else web.Response(status=503 if down else 202)

    url, bodies = await serve(reply)
    async with AsyncGate.http(url, timeout=60) as gate:
        async with gate.attempt("note") as attempt:
            gate.timeout = 0.1
            attempt.result = "done"
        tried, down, gate.timeout = len(bodies), False, 60
    assert len(bodies) == tried + 1
    assert parse_event(bodies[-1]).result == "done"


async def test_a_redirect_is_not_followed(serve):
    url, bodies = await serve(lambda *_: web.Response(status=307, headers={"Location": "/elsewhere"}))
    async with AsyncGate.http(url, "secret", agent="a") as gate:
        with pytest.raises(InputError, match="307"):
            await gate.propose("note")
    assert len(bodies) == 1


async def test_the_proxy_variables_are_followed(serve, monkeypatch):
    (proxy, by_proxy), (url, direct) = [await serve(lambda _, bodies: decided(bodies[-1])) for _ in range(2)]
    monkeypatch.setenv("http_proxy", proxy)
    for bypassed in ("example.invalid", "127.0.0.1"):
        monkeypatch.setenv("no_proxy", bypassed)
        async with AsyncGate.http(url, timeout=60) as gate:
            assert await gate.propose(bypassed)
    assert [parse_event(body).name for body in (*by_proxy, *direct)] == ["example.invalid", "127.0.0.1"]
    assert len(by_proxy) == 1


async def test_a_subscription_that_is_cut_off_raises(serve):
    url, _ = await serve(lambda *_: web.Response(text=": ping\n\n"))
    async with AsyncGate.http(url) as gate, gate.alerts() as alerts:
        with pytest.raises(GateUnavailable, match="ended the subscription"):
            await anext(alerts)


@pytest.mark.parametrize("url", ["127.0.0.1:6066", "ftp://gate", "http://", "http://gate:port", "http://a:b@gate"])
def test_a_bad_address_is_refused_at_once(url):
    with pytest.raises(InputError, match="such as"):
        Gate.http(url)


def test_tokens_and_the_operator_key_decide_who_may_do_what(start_worker, connection, tmp_path):
    tokens = tmp_path / "tokens.yaml"
    agents, operators = add_token(tokens, "support", "agent", ["w"]), add_token(tokens, "on-call", "operator", ["*"])
    worker = start_worker("--http", "127.0.0.1:0", "--tokens", tokens, env={"PHIGATE_OPERATOR_KEY": "key"})
    url, settings = worker.wait_for_log("serving HTTP")["url"], {"world": "w", "timeout": 60}
    with (
        Gate.http(url, f"{agents}\r\n", **settings) as agent,
        Gate.http(url, operators, **settings) as operator,
        Gate.http(url, "wrong", **settings) as stranger,
        Gate.kafka(connection, operator_key="key", **settings) as signer,
        Gate.kafka(connection, operator_key="other", **settings) as forger,
    ):
        signer.set_policy(parse_policy(SHOP), all_worlds=True)
        first, second = (agent.propose("cancel_order", {"order": order}) for order in "12")
        assert (first.agent, first.allowed) == ("support", False)

        with pytest.raises(InputError, match="401"):
            stranger.propose("note")
        with pytest.raises(InputError, match="403"):
            agent.approve(first)
        with pytest.raises(EventError, match="signature"):
            forger.approve(first)
        with pytest.raises(EventError, match="signature"):
            forger.set_policy(Policy(), all_worlds=True)
        assert signer.approve(first).allowed
        assert operator.approve(second).approval.by == "on-call"
