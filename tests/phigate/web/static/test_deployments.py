"""The desk as it is run in production. Every gate here has tokens and an operator key."""

import asyncio
import ssl
import threading

import aiohttp
import orjson
import pytest
import trustme
from aiohttp import web
from playwright.sync_api import expect

from phigate.alerts.slack import webhook_body
from phigate.models.messages import Alert
from tests.phigate.web.gates import Http, event, soon, waiting, world_on
from tests.phigate.web.static.steps import confirm, expect_notice, go, review

PREFIX = "/ops/phigate"


@pytest.fixture
def proxy(pair):
    """The address of a proxy that ends TLS, and passes on only what is under a path, without that path."""

    async def forward(request):
        target = f"{pair.urls[0]}{request.raw_path.removeprefix(PREFIX)}"
        headers = {name: request.headers[name] for name in request.headers if name != "Content-Length"}
        async with aiohttp.request(request.method, target, headers=headers, data=await request.read()) as reply:
            return web.Response(status=reply.status, headers=reply.headers, body=await reply.read())

    async def start():
        trustme.CA().issue_cert("127.0.0.1").configure_cert(tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()

    app = web.Application()
    app.router.add_route("*", PREFIX + "/{rest:.*}", forward)
    runner, loop = web.AppRunner(app, shutdown_timeout=0.1), asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield f"https://127.0.0.1:{runner.addresses[0][1]}{PREFIX}"
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def test_an_asks_alert_leads_to_its_approval_behind_a_tls_proxy_under_a_path(pair, proxy, visit, world):
    rule = {"id": "every-payment", "tools": ["pay"], "require": "false", "else": "ask"}
    pair("olga").control(event("policy", world, policy={"rules": [rule]}))
    with pair("viewer").stream(world=world, topic="alerts") as alerts:
        block = pair("ann").propose(event("action", world, session="s", name="pay", waitUntil=soon(600)))
        alert = next(Alert.model_validate(message) for _, message in alerts if message["kind"] == "ask")
    page = visit(Http(proxy, pair.secrets["olga"]), "fleet", name=world)
    expect(page.locator("td[data-label=Waiting]")).to_have_text("1")
    page.goto(orjson.loads(webhook_body(alert, proxy))["url"])
    review(page, "Approve")
    confirm(page, "Approve")
    expect_notice(page, "Approved: pay")
    assert pair("ann").read("decision", world=world, action=block["action"])["approval"]["by"] == "olga"


def test_when_a_worker_is_killed_the_desk_says_so_and_its_waiting_action_can_still_be_approved(own_pair, visit):
    [doomed] = own_pair.workers[1].logged("assigned")[-1]["partitions"]
    world = world_on(doomed)
    block = waiting(own_pair("ann"), world, args={"version": "two point three"})
    own_pair("olga").control(event("halt", world, agent="bob"))
    page = visit(own_pair("olga"), "queue")
    expect(page.locator(".entry")).to_contain_text("two point three")
    expect(page.locator("#live strong")).to_have_text("Live")

    own_pair.workers[1].kill()
    expect(page.locator("#live")).to_contain_text("no worker answers for 1 of 2 partitions")
    expect(page.locator("#halts")).to_contain_text("agent bob")
    review(page, "Approve")
    confirm(page, "Approve")
    expect(page.locator("#notices")).to_contain_text("Approved: deploy", timeout=90_000)
    assert own_pair("ann").read("decision", world=world, action=block["action"])["status"] == "allowed"
    expect(page.locator("#live strong")).to_have_text("Live")
    go(page, "search", world=world)
    expect(page.locator(".decision summary .pill")).to_have_text(["approved", "allowed"])
