import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.client import Gate
from phigate.models.policy.file import parse_policy
from phigate.models.policy.model import Policy
from tests.client_fixtures import SHOP, an_hour_ago

WORLD = "watched"
HOSTILE = "[red]\u202e\x1b[2J\nallowed"


@pytest.fixture(scope="module")
def phigate(shared_worker):
    """Runs a command against a world with an allow, an approved block, a block, an alert and a reject."""
    with Gate.kafka(shared_worker.broker, world=WORLD, agent="clerk", timeout=60) as gate, gate.rejects() as rejects:
        gate.set_policy(parse_policy(SHOP))
        gate.claim("order:7", {"status": "open"}, observed_at=an_hour_ago())
        gate.propose("note", action_id="watched-1")
        gate.propose("note", action_id="watched-1")
        gate.propose("cancel_order", {"order": "7"}, action_id="watched-10")
        gate.approve("watched-10", by="on-call", reason=HOSTILE)
        gate.propose("cancel_order", {"order": "\u202e8"}, action_id="watched-2")
        gate.link("order:7", "REQUIRES", "user:unknown")
        next(rejects)
    return lambda *args: CliRunner().invoke(main, [*args, "--broker", shared_worker.broker])


def tail(phigate, *args):
    return phigate("tail", "--world", WORLD, "--from-start", *args).stdout.splitlines()


def test_tail_shows_each_decision_once_with_its_reason(phigate):
    lines = tail(phigate, "--topic", "decisions", "--limit", "4")
    assert [line.split("  ")[2] for line in lines] == ["allowed", "blocked", "allowed (approved)", "blocked"]
    assert "clerk cancel_order" in lines[1]
    assert "order:7" in lines[1]
    assert all(line.isprintable() for line in lines)


def test_tail_can_keep_to_blocks_and_print_json(phigate):
    lines = tail(phigate, "--topic", "decisions", "--blocked", "--json", "--limit", "2")
    assert [json.loads(line)["action"] for line in lines] == ["watched-10", "watched-2"]
    assert all(line.isascii() for line in lines)


@pytest.mark.parametrize(("topic", "text"), [("coherence", "Φ"), ("alerts", "monitor"), ("rejects", "user:unknown")])
def test_tail_shows_the_other_topics(phigate, topic, text):
    [line] = tail(phigate, "--topic", topic, "--limit", "1")
    assert text in line


def test_tail_follows_an_http_gate_live(shared_worker):
    command = [sys.executable, "-m", "phigate", "tail", "--url", shared_worker.url, "--world", "live", "--limit", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert "Following" in process.stderr.readline()
        with Gate.http(shared_worker.url, world="live", timeout=60) as gate:
            gate.propose("note", action_id="seen-live")
        assert "seen-live" in process.stdout.read()
    assert process.returncode == 0


def test_explain_gives_every_revision_with_reasons_remedies_and_terms(phigate):
    output = phigate("explain", "watched-10").stdout
    for part in ("was blocked", "To lift it:", "exposure      0.9", "was allowed (approved)", "revision 2", "on-call"):
        assert part in output
    assert ascii(HOSTILE)[1:-1] in output


def test_explain_takes_no_action_for_one_whose_id_it_begins(phigate):
    lines = phigate("explain", "watched-1", "--world", WORLD, "--json").stdout.splitlines()
    assert [json.loads(line)["action"] for line in lines] == ["watched-1"]


def test_explain_reads_the_latest_revision_over_http(phigate, shared_worker):
    assert "revision 2" in phigate("explain", "watched-10", "--world", WORLD, "--url", shared_worker.url).stdout


def test_explain_tells_of_warnings_asks_and_an_unknown_outcome(phigate, shared_worker):
    rules = [{"id": kind, "tools": [kind], "require": "false", "else": kind} for kind in ("warn", "ask")]
    with Gate.http(shared_worker.url, world="explained", timeout=60) as gate:
        gate.set_policy(Policy(rules=rules))
        gate.report(gate.propose("warn", action_id="warned"), ok=None)
        gate.propose("ask", action_id="asked")
    where = ("--world", "explained", "--url", shared_worker.url)
    warned = phigate("explain", "warned", *where).stdout
    assert "outcome  unknown" in warned and "\nWarning: " in warned
    assert phigate("explain", "asked", *where).stdout.startswith("ask was blocked (asks a person)")


def test_explain_says_when_there_is_no_such_action(phigate, shared_worker):
    for where in ([], ["--url", shared_worker.url]):
        result = phigate("explain", "nothing", "--world", WORLD, *where)
        assert (result.exit_code, "no decision for the action 'nothing'" in result.stderr) == (2, True)


def test_a_gate_that_is_down_is_one_line_and_no_traceback(unused_tcp_port):
    for where in (["--broker", f"127.0.0.1:{unused_tcp_port}"], ["--url", f"http://127.0.0.1:{unused_tcp_port}"]):
        result = CliRunner().invoke(main, ["tail", *where])
        assert (result.exit_code, result.stderr.splitlines()[-1].startswith("Error: cannot")) == (1, True)


@pytest.mark.parametrize(
    "args", [["explain", "\udcff"], ["explain", "a", "--world", "\udcff"], ["tail", "--world", ""]]
)
def test_a_name_that_nothing_can_have_is_a_usage_error(args, unused_tcp_port):
    result = CliRunner().invoke(main, [*args, "--broker", f"127.0.0.1:{unused_tcp_port}"])
    assert (result.exit_code, "not a valid name" in result.stderr) == (2, True)
