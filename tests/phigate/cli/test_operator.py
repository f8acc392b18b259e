"""The operator's commands, over Kafka and over HTTP, on one worker with tokens and an operator key."""

import csv
import io
import json
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient

from phigate.cli import main
from phigate.models.policy.file import load_policy, parse_policy
from phigate.streams.kafka import Connection
from phigate.web.tokens import add_token
from tests.kafka_fixtures import PATIENCE, WorkerProcess
from tests.phigate.web.gates import Http, event, soon, url_of

KEY = "a key for the tests alone"
POLICY = """
redact: [password]
unknownTools: score
rules:
  - {id: big, tools: [pay], require: args.amount <= 100, else: ask, message: "${args.password} pays too much"}
"""
TOKENS = {
    "olga": ("operator", ["*"]),
    "nora": ("operator", ["north"]),
    "ann": ("agent", ["*"]),
    "vic": ("viewer", ["*"]),
}


class Running(NamedTuple):
    url: str
    secrets: dict
    options: tuple

    def __call__(self, *words, status=0, by="olga", key=KEY, input=None):
        env = {"PHIGATE_TOKEN": self.secrets[by], "PHIGATE_OPERATOR_KEY": None if "--url" in self.options else key}
        result = CliRunner().invoke(main, [*map(str, words), *self.options], env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def pay(self, world, amount=500, **fields):
        args = {"amount": amount, "password": "hunter2"}
        return self.agent.propose(event("action", world, **{"session": "s", "name": "pay", "args": args} | fields))

    def audit(self, *words, **settings):
        return [json.loads(line) for line in self("audit", *words, **settings).stdout.splitlines()]

    @property
    def agent(self):
        return Http(self.url, self.secrets["ann"])

    def over_http(self):
        return self._replace(options=("--url", self.url))


@pytest.fixture(scope="module")
def worker(kafka_broker, tmp_path_factory):
    folder, connection = tmp_path_factory.mktemp("operator"), Connection(kafka_broker.address, uuid.uuid4().hex[:8])
    secrets = {name: add_token(folder / "tokens.yaml", name, *grant) for name, grant in TOKENS.items()}
    (folder / "policy.yaml").write_text(POLICY)
    options = ("--partitions", 2, "--http", 0, "--policy", folder / "policy.yaml", "--tokens", folder / "tokens.yaml")
    process = WorkerProcess(connection, folder, *options, env={"PHIGATE_OPERATOR_KEY": KEY})
    try:
        yield Running(
            url_of(process.wait_ready()), secrets, ("--broker", connection.broker, "--prefix", connection.prefix)
        )
    finally:
        process.kill()
    assert not process.logged("a request failed") and "hunter2" not in process.log


@pytest.fixture(params=["kafka", "http"])
def phigate(request, worker):
    return worker if request.param == "kafka" else worker.over_http()


@pytest.fixture
def world():
    return f"world-{uuid.uuid4().hex[:8]}"


def test_an_approval_waits_for_its_decision_and_a_refusal_is_status_2(phigate, world):
    action = phigate.pay(world, waitUntil=soon(600))["action"]
    stale = phigate("approve", action, "--world", world, "--revision", 2, status=2)
    assert len(stale.stderr.splitlines()) == 1 and "revision" in stale.stderr
    assert "revision 2) is allowed" in phigate("approve", action, "--world", world, "--revision", 1).stdout
    phigate("approve", "no-such-action", "--world", world, status=2)


def test_a_denial_is_final(phigate, world):
    action = phigate.pay(world)["action"]
    assert "denied it: not today" in phigate("deny", action, "--world", world, "--reason", "not today").stdout
    phigate("approve", action, "--world", world, status=2)


def test_an_approval_that_leaves_the_action_blocked_is_status_1(worker, world):
    action = worker.pay(world, effects=[{"op": "set", "entity": "a:1", "attributes": {"n": 1}}])["action"]
    worker.pay(world, 1, effects=[{"op": "set", "entity": "a:1", "attributes": {"n": 2}}], lease=600)
    assert "is blocked\n" in worker.over_http()("approve", action, "--world", world, status=1).stdout


@pytest.mark.parametrize("scope", [("--world", "*"), ("--agent", "ann")])
def test_a_halt_is_in_force_on_every_partition_when_the_command_ends(phigate, scope):
    worlds = [f"{uuid.uuid4().hex}" for _ in range(6)]
    phigate("halt", *scope, "--reason", "a drill")
    try:
        assert {phigate.pay(world, 1)["reasons"][0]["code"] for world in worlds} == {"halted"}
    finally:
        phigate("resume", *scope)
    assert {phigate.pay(world, 1)["status"] for world in worlds} == {"allowed"}
    assert "there is no halt" in phigate("resume", *scope, status=2).stderr


def test_a_command_without_the_right_is_refused(worker, world):
    assert "signature" in worker("halt", "--world", world, key="another key", status=2).stderr
    for name in ("ann", "vic", "nora"):
        assert "403" in worker.over_http()("halt", "--world", world, by=name, status=2).stderr
    assert worker.pay(world, 1)["status"] == "allowed"


def test_show_prints_the_policy_in_force_and_push_names_the_worlds_that_keep_theirs(phigate, world, tmp_path):
    own = Path(__file__).parents[3] / "examples/airline/policy.yaml"
    (default := tmp_path / "default.yaml").write_text(POLICY)
    phigate.pay(world)
    shown = phigate("policy", "show", "--world", world)
    assert "is under the default" in shown.stdout and shown.stderr == ""
    phigate("policy", "push", own, "--world", world)
    assert parse_policy(phigate("policy", "show", "--world", world).stdout).version == load_policy(own).version
    assert world in phigate("policy", "push", default).stdout.splitlines()[1]
    slip = phigate("policy", "show", "--world", world.upper(), "--json")
    assert f"but there is '{world}'" in slip.stderr and json.loads(slip.stdout)["own"] is False
    phigate("policy", "push", "--reset", "--world", world)
    assert world not in phigate("policy", "show").stdout


def test_a_metric_carries_the_default_policy(worker):
    expected = f'phigate_policy_info{{mode="enforce",version="{parse_policy(POLICY).version}"}} 1.0'
    assert expected in Http(worker.url).get("/metrics").body


def test_an_export_says_who_did_what_under_which_policy_and_hides_what_it_redacts(phigate, world):
    action = phigate.pay(world)["action"]
    phigate("approve", action, "--world", world, "--by", "olga", "--reason", "hunter2 may")
    phigate.agent.send(event("outcome", world, action=action, ok=True, result={"echo": "hunter2"}))
    phigate("deny", action, "--world", world, "--by", "olga", status=2)
    phigate.pay(world, 1, name="look")
    records = phigate.audit("--world", world, "--tool", "pay")
    assert [(record["type"], record["who"], record["status"]) for record in records] == [
        ("start", None, None),
        *(("action", "ann", None), ("decision", "ann", "ask")),
        *(("approve", "olga", None), ("decision", "ann", "allowed")),
        *(("outcome", "ann", "succeeded"), ("deny", "olga", "refused")),
        ("end", None, None),
    ]
    assert {record["policy"] for record in records[1:-1]} == {parse_policy(POLICY).version}
    assert records[1]["data"]["args"] == {"amount": 500, "password": "[redacted]"}
    assert "hunter2" not in json.dumps(records) and "signature" not in json.dumps(records)


def test_an_export_names_the_operator_who_set_a_policy_or_reported_an_outcome(phigate, world, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(POLICY)
    phigate("policy", "push", policy, "--world", world, "--by", "olga")
    action = phigate.pay(world, 1)["action"]
    Http(phigate.url, phigate.secrets["olga"]).send(event("outcome", world, action=action, ok=False))
    records = [record for record in phigate.audit("--world", world) if record["world"] == world]
    assert [(record["type"], record["who"]) for record in records] == [
        ("policy", "olga"),
        ("action", "ann"),
        ("decision", "ann"),
        ("outcome", "olga"),
    ]


def test_a_token_exports_only_its_worlds_and_a_viewer_only_decisions(worker, world):
    phigate = worker.over_http()
    for name in ("north", world):
        phigate.pay(name)
    for filters in ((), ("--agent", "ann")):
        assert {record["world"] for record in phigate.audit(*filters, by="nora")} - {None, "*"} == {"north"}
    assert phigate("audit", "--world", world, by="nora", status=2).stdout == ""
    assert [record["type"] for record in phigate.audit("--world", world, by="vic")] == ["start", "decision", "end"]


def test_a_long_export_is_whole_and_verifies_as_csv(worker, world, tmp_path):
    phigate, file = worker.over_http(), tmp_path / "audit.csv"
    action = phigate.pay(world, 1, session="=cmd|' /C calc'!A0")["action"]
    phigate.agent.send(*(event("outcome", world, action=action, ok=None) for _ in range(1000)))
    phigate.pay(world, 1)
    last_hash = phigate("audit", "--world", world, "--since", "1h", "-o", file).stderr.split()[-1]
    rows = [row for row in csv.DictReader(io.StringIO(file.read_text())) if row["world"] == world]
    assert len(rows) == len({row["data"] for row in rows}) == 1004
    assert rows[0]["session"] == "'=cmd|' /C calc'!A0"
    assert CliRunner().invoke(main, ["audit", "verify", str(file), last_hash]).exit_code == 0


@pytest.mark.parametrize(
    "words",
    [
        ("audit", "--since", "yesterday"),
        ("audit", "--since", "1h", "--until", "2h"),
        ("audit", "--agent", " "),
        ("halt",),
        ("halt", "--agent", "a", "--session", "s"),
        ("approve", "", "--world", "north"),
        ("halt", "--world", "north", "--broker", "127.0.0.1:1"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(worker, words, tmp_path):
    worker.pay("north", 1)
    (kept := tmp_path / "kept").write_text("an earlier export")
    result = worker.over_http()(*words, *(["-o", kept] if "audit" in words else []), status=2)
    assert len(result.stderr.splitlines()) == 1 and kept.read_text() == "an earlier export"


def test_an_export_says_when_kafkas_retention_has_removed_part_of_its_span(worker, world):
    worker.pay(world)
    assert worker.audit("--world", world)[-1]["data"] == {"lostBefore": None}
    broker, prefix = worker.options[1::2]
    places = [TopicPartition(f"{prefix}.decisions", number, OFFSET_END) for number in range(2)]
    admin = AdminClient({"bootstrap.servers": broker})
    for deletion in admin.delete_records(places).values():
        deletion.result(PATIENCE)
    del admin
    result = worker("audit", "--world", world)
    assert "retention has removed" in result.stderr and json.loads(result.stdout.splitlines()[-1])["data"]["lostBefore"]
