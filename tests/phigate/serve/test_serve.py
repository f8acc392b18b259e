"""`phigate serve` as a process. The web layer's tests run against it too."""

import asyncio
import itertools
import json
import resource
import subprocess
import sys
from contextlib import suppress

import pytest

from phigate.client import AsyncGate, Gate, GateUnavailable
from phigate.models.policy.file import parse_policy
from tests.client_fixtures import SHOP, believes, deploying
from tests.kafka_fixtures import wait_until
from tests.phigate.alerts.samples import Receiver
from tests.phigate.web.gates import Http

POLICY = f"""{SHOP}
rules:
  - {{id: grants, tools: [grant], atMost: 60, scope: fleet}}
  - {{id: small, tools: [pay], require: args.amount <= 100, else: ask}}
"""


@pytest.fixture
def policy(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(POLICY)
    return path


def phigate(*words, **options):
    return subprocess.run(
        [sys.executable, "-m", "phigate", *map(str, words)], capture_output=True, text=True, **options
    )


async def grant_until_killed(serve, allowed, kill_at):
    """Four agents take grants, each until it is blocked or loses the gate, which is killed in mid-flight."""

    async def agent(gate):
        while decision := await gate.propose("grant"):
            allowed.append(decision)
            if len(allowed) == kill_at:
                serve.kill()
                for task in tasks:
                    task.cancel()

    async with AsyncGate.http(serve.url, timeout=60) as gate:
        tasks = [asyncio.create_task(agent(gate.scoped(world=f"w{number}"))) for number in range(4)]
        await asyncio.wait(tasks)
        gate.timeout = 0.01


def test_every_allow_survives_kill_9_and_the_log_replays_to_the_same_decisions(start_serve, policy):
    allowed = []
    for kill_at in (15, 35, None):
        serve = start_serve("--policy", policy)
        asyncio.run(grant_until_killed(serve, allowed, kill_at))

    # A kill may leave each agent an allow that it never received.
    assert 60 - 2 * 4 <= len(allowed) <= 60
    stored = [Http(serve.url).read("decision", world=one.world, action=one.action) for one in allowed]
    assert {decision["status"] for decision in stored} == {"allowed"}
    events = phigate("serve", "log", "--data", serve.data, check=True).stdout
    replayed = [json.loads(line) for line in phigate("replay", "-", "--json", input=events).stdout.splitlines()]
    assert [decision for decision in stored if decision not in replayed] == []


def test_a_second_gate_on_the_folder_is_refused_and_a_restart_keeps_an_operators_policy(start_serve, policy):
    key = {"PHIGATE_OPERATOR_KEY": "key"}
    first = start_serve("--policy", policy, env=key)
    with Gate.http(first.url, operator_key="key", timeout=60) as gate:
        second = phigate("serve", "--data", first.data, "--http", first.url.removeprefix("http://"))
        assert (second.returncode, len(second.stderr.splitlines())) == (1, 1)
        assert "in use by another `phigate serve`" in second.stderr
        assert gate.propose("deploy", effects=deploying(1))
        gate.set_policy(parse_policy(POLICY.replace("100", "5")), all_worlds=True)
    assert first.stop() == 0

    with Gate.http(start_serve("--policy", policy, env=key).url, timeout=60) as gate:
        assert not gate.propose("deploy", effects=deploying(2))
        assert gate.propose("pay", {"amount": 50}).ask


def test_an_alert_that_a_crash_kept_from_its_webhook_is_delivered_once(start_serve, policy):
    with Receiver() as receiver:
        receiver.status = 500
        options = ("--policy", policy, "--webhook", receiver.url)
        for amount in (500, 600):
            serve = start_serve(*options, env={"no_proxy": "127.0.0.1"})
            with Gate.http(serve.url, timeout=60) as gate:
                gate.propose("pay", {"amount": amount}, action_id=f"pay-{amount}")
            wait_until(lambda: receiver.requests if amount == 500 else len(receiver.accepted) >= 2, "the alerts")  # noqa: B023
            url = serve.url
            serve.kill()
            receiver.status = 200
    assert [alert["action"] for alert in receiver.accepted] == ["pay-500", "pay-600"]
    assert json.loads(receiver.requests[-1].body)["url"].startswith(f"{url}/#action?")


def test_when_the_disk_is_full_it_stops_with_one_line_and_loses_nothing_that_it_confirmed(start_serve):
    serve, confirmed = start_serve(), None
    with Gate.http(serve.url, timeout=60) as gate, suppress(GateUnavailable):
        resource.prlimit(serve.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        for number in itertools.count():
            gate.claim("file:a", {"number": number, "text": f"{number}" * 50_000})
            confirmed, gate.timeout = number, 3
    assert serve.wait() == 1
    assert serve.log.splitlines()[-1].startswith("Error: cannot ")
    assert "Traceback" not in serve.log
    with Gate.http(start_serve().url, timeout=60) as gate:
        assert believes(gate, "file:a", "number", confirmed) or believes(gate, "file:a", "number", confirmed + 1)


@pytest.mark.parametrize("words", [["serve", "log"], ["serve", "--policy", "missing.yaml"]])
def test_a_bad_start_is_one_line_and_makes_no_folder(words, tmp_path):
    ended = phigate(*words, cwd=tmp_path)
    assert (ended.returncode, len(ended.stderr.splitlines()), list(tmp_path.iterdir())) == (2, 1, [])
