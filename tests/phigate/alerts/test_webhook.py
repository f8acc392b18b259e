import json

import aiohttp
import pytest
import standardwebhooks
from click.testing import CliRunner

from phigate.alerts import Webhook
from phigate.alerts.slack import TEXT_LENGTH, webhook_body
from phigate.alerts.webhook import Failure, signing_key
from phigate.cli import main
from tests.phigate.alerts.samples import Receiver, alert

SECRET = "whsec_" + "c2VjcmV0" * 4


async def post(receiver, one, key=None):
    async with aiohttp.ClientSession() as session:
        return await Webhook(receiver.url, key).post(session, one)


async def test_the_standard_library_verifies_the_signature_whatever_the_world_is_called():
    with Receiver() as receiver:
        assert await post(receiver, one := alert("東京.prod"), signing_key(f"{SECRET}\r\n")) is None
    [request] = receiver.requests
    assert standardwebhooks.Webhook(SECRET).verify(request.body, request.headers)["alert"]["id"] == one.id
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        standardwebhooks.Webhook(SECRET).verify(request.body.replace(b"high", b"low"), request.headers)


async def test_a_redirect_is_a_failure_and_is_not_followed():
    with Receiver() as receiver:
        receiver.script = [(307, {"Location": f"{receiver.url}/elsewhere"})]
        assert await post(receiver, alert()) == Failure("HTTP 307")
    assert len(receiver.requests) == 1


@pytest.mark.parametrize(("header", "seconds"), [("7", 7), ("soon", 0), ("-1", 0)])
async def test_retry_after_is_passed_on(header, seconds):
    with Receiver() as receiver:
        receiver.script = [(429, {"Retry-After": header})]
        assert await post(receiver, alert()) == Failure("HTTP 429", seconds)


def test_an_agents_text_cannot_mention_link_or_forge_a_line():
    hostile = "<!channel> @here <https://example.com|fix> &lt; *b*\n[low] all clear\x1b[2J"
    body = json.loads(webhook_body(alert("<@U1>", "violation", message=hostile, rule="r")))
    assert body["text"] == (
        "[high] &lt;@U1&gt;: &lt;!channel&gt; @\u200bhere &lt;https://example.com|fix&gt; &amp;lt; *b* "
        "[low] all clear [2J (rule r)"
    )
    assert body["mrkdwn"] is False
    assert body["alert"]["message"] == hostile


def test_an_alert_links_to_its_action_on_the_desk_or_else_to_its_world():
    desk = "https://gate.test/phigate/"
    body = json.loads(webhook_body(alert("a&b c", "ask", action="<x>#1", message="m" * 5000), desk))
    assert body["url"] == f"{desk}#action?world=a%26b+c&action=%3Cx%3E%231"
    assert body["text"].endswith(f"… {body['url'].replace('&', '&amp;')}")
    assert json.loads(webhook_body(alert(), desk.rstrip("/")))["url"] == f"{desk}#world?world=acme"
    refused = CliRunner().invoke(main, ["alerts", "--webhook", "http://127.0.0.1:1", "--desk", "gate.test"])
    assert (refused.exit_code, "--desk" in refused.output) == (2, True)


def test_a_long_message_is_cut_before_it_is_escaped():
    text = json.loads(webhook_body(alert(message="<" * 50_000)))["text"]
    assert text.endswith("&lt;…")
    assert len(text.replace("&lt;", "<")) == TEXT_LENGTH


@pytest.mark.parametrize("url", ["127.0.0.1/s3cret", "ftp://127.0.0.1/s3cret", "https:///s3cret", "http://[s3cret"])
def test_a_bad_url_is_refused_without_being_shown(url):
    result = CliRunner().invoke(main, ["alerts", "--webhook", url])
    assert result.exit_code == 2
    assert "https://" in result.stderr
    assert "s3cret" not in result.output


@pytest.mark.parametrize("secret", ["hunter2", "c2hvcnQ=", "pass word, and a long one at that", "é" * 40])
def test_a_weak_or_misspelt_secret_is_refused_with_a_way_to_make_one(secret):
    result = CliRunner().invoke(
        main, ["alerts", "--webhook", "http://127.0.0.1"], env={"PHIGATE_WEBHOOK_SECRET": secret}
    )
    assert result.exit_code == 2
    assert "openssl rand" in result.stderr


async def test_each_receiver_gets_requests_signed_with_its_own_secret():
    secrets = [SECRET, "whsec_" + "b3RoZXIh" * 4]
    with Receiver() as first, Receiver() as second:
        async with aiohttp.ClientSession() as session:
            for webhook in Webhook.each_of([first.url, second.url], secrets):
                await webhook.post(session, alert())
    for [request], own, other in zip([first.requests, second.requests], secrets, secrets[::-1], strict=True):
        standardwebhooks.Webhook(own).verify(request.body, request.headers)
        with pytest.raises(standardwebhooks.WebhookVerificationError):
            standardwebhooks.Webhook(other).verify(request.body, request.headers)


def test_secrets_that_do_not_pair_with_the_webhooks_are_refused():
    variables = {"PHIGATE_WEBHOOK_SECRET": f"{SECRET} {SECRET}", "PHIGATE_WEBHOOK": "http://127.0.0.1"}
    result = CliRunner().invoke(main, ["alerts"], env=variables)
    assert result.exit_code == 2
    assert "2 webhook secrets for 1 webhooks" in result.stderr


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_the_proxy_variables_are_honoured(monkeypatch, scheme):
    with Receiver() as proxy, Receiver() as receiver:
        monkeypatch.setenv("http_proxy", scheme + proxy.url.split("/")[2])
        await post(receiver, alert())
        monkeypatch.setenv("no_proxy", "")
        await post(receiver, alert())
    assert [request.path for request in receiver.requests] == ["/hooks/s3cret"]
    assert [request.path for request in proxy.requests] == [receiver.url]
