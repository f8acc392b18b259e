"""python -m tests.format_1.record CHECKOUT: how the files here were made, by a worker of the release of format 1.

They are what users have stored. Never make them again with a later release: add a folder for each new format.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection
from tests.kafka_fixtures import GateTopics, WorkerProcess, wait_until

HERE = Path(__file__).parent
CENTURY = "36500d"
POLICY = {
    "budget": 1000,
    "sources": {"monitor": 1.0, "web": 0.3},
    "claimTypes": {"fact": {"decay": 0}},
    "retention": dict.fromkeys(("ids", "closedSessions", "idleSessions", "idleWorlds"), CENTURY),
    "constraints": [
        {"id": "one-active", "severity": "critical", "kind": "deployment", "where": 'self.status == "active"'}
        | {"groupBy": "service", "atMost": 1}
    ],
}


def event(type, id, world="w", **fields):
    return {"type": type, "world": world, "id": id, **fields}


def claim(id, entity, source="monitor", options=None, **attributes):
    return event("claim", id, entity=entity, attributes=attributes, source=source, claimType="fact", **(options or {}))


def deploy(id, service, **fields):
    effect = {"op": "set", "entity": f"deployment:{id}", "attributes": {"service": service, "status": "active"}}
    return event("action", id, **{"session": id, "agent": "a", "name": "deploy", "effects": [effect]} | fields)


def outcome(action, ok):
    return event("outcome", f"{action}-{ok}", action=action, ok=ok)


IN_THE_SNAPSHOT = [
    claim("c1", "database:main", state="up"),
    claim("c2", "service:api", port=80),
    event("link", "l1", **{"from": "service:api", "relation": "REQUIRES", "to": "database:main"}),
    claim("c3", "host:1", load=1),
    claim("c4", "host:1", source="web", load=9),
    event("branch", "b1", branch="what-if", op="fork"),
    claim("c5", "flag:beta", options={"branch": "what-if"}, on=True),
    event("session", "s1", session="on-branch", agent="a", branch="what-if"),
    event("session", "s2", session="closed", agent="a", close=True),
    deploy("standing", "standing"),
    deploy("blocked", "standing"),
    deploy("approved", "standing"),
    event("approve", "ok1", action="approved", by="operator"),
    deploy("succeeded", "succeeded", lease=600),
    outcome("succeeded", True),
    deploy("failed", "failed", lease=600),
    outcome("failed", False),
    deploy("dry", "dry", dryRun=True),
    event("policy", "p1", world="own", policy=POLICY | {"mode": "shadow"}),
    deploy("first", "api", world="own"),
]
IN_THE_TAIL = [
    deploy("lapsed", "lapsed", lease=0.001),
    deploy("leased", "leased", lease=3600),
    claim("c6", "deployment:leased", status="retired"),
    deploy("last", "last"),
]


def run(topics, folder, checkout, events):
    (policy := folder / "policy.yaml").write_text(json.dumps(POLICY))
    old = {"env": {"PYTHONPATH": checkout}, "program": ("-P", "-m", "phigate")}
    worker = WorkerProcess(topics.connection, folder, "--policy", policy, "--partitions", 1, **old).wait_ready()
    for one in events:
        topics.send(one)
    topics.decisions(events[-1]["id"])
    return worker


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name, "kafka")) as broker:
        topics = GateTopics(Connection(broker.address))
        worker = run(topics, Path(name), sys.argv[1], IN_THE_SNAPSHOT)
        assert worker.stop() == 0
        shutil.copy(worker.data / "phigate" / "0.snapshot", HERE)
        worker = run(topics, Path(name), sys.argv[1], IN_THE_TAIL)
        wait_until(lambda: b'"outboxes":[]' in topics.records("changelog")[-1].value, "the outbox to be cleared")
        worker.kill()
        for kind in ("events", "changelog", "settings", "decisions"):
            rows = [[part and part.decode("latin-1") for part in (it.key, it.value)] for it in topics.records(kind)]
            (HERE / f"{kind}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
