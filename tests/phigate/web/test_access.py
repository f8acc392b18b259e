import socket

import pytest

from phigate.models.errors import InputError, PhigateError
from phigate.web.api import ROUTES
from phigate.web.server import WebServer
from phigate.web.tokens import add_token
from tests.kafka_fixtures import wait_until
from tests.phigate.web.gates import Http, claim, deploy, event


@pytest.mark.parametrize("token", [None, "wrong", "é"])
def test_every_api_route_needs_a_known_token(pair, token):
    for route in ROUTES:
        reply = Http(pair.urls[0], token).request(route.method, route.path)
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), route.path


@pytest.mark.parametrize("path", ["/", "/static/desk.js", "/healthz", "/readyz", "/metrics", "/openapi.json"])
def test_the_page_and_the_probes_need_no_token(pair, path):
    assert pair().get(path).status == 200


def test_a_token_reaches_only_its_worlds(pair, world):
    tenant = pair("tenant")
    pair("monitor").send(claim(world))
    for route in ROUTES:
        if "world" in (fields := route.parameters.model_fields):
            query = {name: "service:api" for name, field in fields.items() if field.is_required()}
            assert tenant.get(route.path, **{**query, "world": world}).status == 403, route.path
    assert tenant.get("/v1/stream", world="*").status == 403
    assert tenant.post("/v1/events", claim(world)).status == 403
    assert tenant.post("/v1/actions", deploy(world)).status == 403
    assert tenant.read("worlds") == ["mine"]
    assert tenant.read("me") == {"name": "tenant", "role": "agent", "worlds": ["mine"]}


def test_only_an_operator_sees_what_others_sent(pair, world):
    pair("ann").propose(deploy(world))
    wanted = {"world": world, "action": pair("bob").propose(deploy(world, args={"key": "private"}))["action"]}
    assert pair("olga").read("proposal", **wanted)["args"] == {"key": "private"}
    assert pair("ann").get("/v1/proposal", **wanted).status == 403
    assert pair("ann").get("/v1/stream", topic="rejects").status == 403


def test_an_agent_cannot_free_anothers_lease(pair, world):
    held = pair("ann").propose(deploy(world, lease=600))
    failure = {"action": held["action"], "ok": False}
    pair("bob").send(event("outcome", world, **failure))
    assert pair("bob").propose(deploy(world))["status"] == "blocked"
    pair("ann").send(event("outcome", world, **failure))
    assert pair("bob").propose(deploy(world))["status"] == "allowed"


def test_an_operator_can_free_any_lease(pair, world):
    held = pair("ann").propose(deploy(world, lease=600))
    pair("olga").send(event("outcome", world, action=held["action"], ok=False))
    assert pair("bob").propose(deploy(world))["status"] == "allowed"


def test_an_agent_cannot_close_or_spend_anothers_session(pair, world):
    pair("ann").send(event("session", world, session="s"))
    pair("bob").send(event("session", world, session="s", close=True))
    assert pair("bob").propose(deploy(world, session="s"))["status"] == "blocked"
    assert pair("ann").propose(deploy(world, session="s"))["status"] == "allowed"


def test_the_gate_signs_an_operators_policy(pair, world):
    pair("olga").send(event("policy", world, policy={"epsilon": 1}))
    assert [pair("ann").propose(deploy(world))["status"] for _ in range(2)] == ["allowed", "allowed"]


def test_a_token_is_added_and_revoked_without_a_restart(pair, world):
    before = pair.tokens.read_bytes()
    newcomer = Http(pair.urls[0], add_token(pair.tokens, "newcomer", "viewer", [world]))
    wait_until(lambda: newcomer.get("/v1/me").status == 200, "the new token to be read")
    with newcomer.stream() as stream:
        (draft := pair.tokens.with_suffix(".new")).write_bytes(before)
        draft.replace(pair.tokens)
        wait_until(lambda: newcomer.get("/v1/me").status == 401, "the token to be revoked")
        pair("ann").propose(deploy(world))
        assert list(stream) == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "pages.example:6066"},
        {"Host": "127.0.0.1.pages.example"},
        {"Origin": "https://pages.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_without_tokens_other_sites_pages_are_refused(local, world, headers):
    assert local.post("/v1/events", claim(world, source="s"), headers).status == 403
    assert local.get("/v1/worlds", headers).status == 403


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "[::1]:6066", "[::1]"])
def test_without_tokens_any_name_for_loopback_is_served(local, host):
    assert local.get("/v1/me", {"Host": host, "Origin": f"http://{host}"}).body["name"] is None


def test_a_form_or_plain_text_is_not_taken_for_an_event(local, world):
    assert local.post("/v1/events", claim(world, source="s"), {"Content-Type": "text/plain"}).status == 415


def test_the_desk_cannot_be_framed(local):
    assert "frame-ancestors 'none'" in local.get("/").headers["Content-Security-Policy"]


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "gate.example:0"])
def test_an_address_beyond_loopback_needs_tokens(address):
    with pytest.raises(InputError, match="needs --tokens"):
        WebServer(address, None)


@pytest.mark.parametrize("address", ["", "localhost", "127.0.0.1:65536", "http://127.0.0.1:6066"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        WebServer(address, None)


def test_a_chosen_port_that_is_taken_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(PhigateError, match="cannot listen"):
        WebServer(str(taken.getsockname()[1]), None)


def test_two_workers_start_on_one_machine_with_no_address_given():
    first, second = WebServer(None, None), WebServer(None, None)
    assert first.url != second.url
    assert second.url.startswith("http://127.0.0.1:")
