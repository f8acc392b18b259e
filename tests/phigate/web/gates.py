"""Calls to a worker's HTTP gate, and the events that the tests send."""

import contextlib
import http.client
import itertools
import json
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from phigate.streams.kafka import partition_of
from tests.kafka_fixtures import wait_until

POLICY = """
forkAfter: 0
sources: {monitor: 1.0, inventory: 0.9}
constraints:
  - {id: one-active-deployment, severity: critical, kind: deployment,
     where: 'self.status == "active"', groupBy: service, atMost: 1}
"""


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Http:
    def __init__(self, url, token=None):
        self.url = url
        self.token = token

    def get(self, path, headers=None, **query):
        return self.request("GET", path, None, headers, query)

    def post(self, path, body, headers=None, **query):
        content = json.dumps(body).encode() if isinstance(body, dict | list) else body
        return self.request("POST", path, content, {"Content-Type": "application/json", **(headers or {})}, query)

    def request(self, method, path, body=None, headers=None, query=None):
        with self._open(method, path, body, headers, query) as response:
            content = response.read()
            is_json = response.headers.get_content_type() == "application/json"
            return Reply(response.status, json.loads(content) if is_json else content.decode(), response.headers)

    def read(self, route, **query):
        return self._expect(200, self.get(f"/v1/{route}", **query))

    def send(self, *events):
        return self._expect(202, self.post("/v1/events", list(events)))

    def control(self, event):
        return self._expect(200, self.post("/v1/control", event, timeout=60))

    def current(self, route, **query):
        """One of the desk's replies, from an index that holds all that was published before this call."""
        asked = datetime.now(UTC)

        def is_current():
            coverage = self.get("/v1/attention").body.get("coverage", {})
            return coverage.get("asOf") and datetime.fromisoformat(coverage["asOf"]) > asked and not coverage["missing"]

        wait_until(is_current, "the index to catch up")
        return self.read(route, **query)

    def propose(self, action):
        return self._expect(200, self.post("/v1/actions", action, timeout=60))

    @contextlib.contextmanager
    def stream(self, **query):
        """An iterator of (topic, message), live from the moment that it is returned."""
        with self._open("GET", "/v1/stream", None, None, query) as response:
            assert response.status == 200, response.read()
            lines = (line.decode().rstrip("\n").split(": ", 1) for line in response)
            fields = (line[1] for line in lines if line[0])
            yield ((topic, json.loads(next(fields))) for topic in fields)

    @contextlib.contextmanager
    def _open(self, method, path, body, headers, query):
        authorization = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=90)) as connection:
            target = f"{path}?{urlencode(query, doseq=True)}" if query else path
            connection.request(method, target, body, {**authorization, **(headers or {})})
            yield connection.getresponse()

    @staticmethod
    def _expect(status, reply):
        assert reply.status == status, reply.body
        return reply.body


def url_of(worker):
    return worker.wait_for_log("serving HTTP")["url"]


def world_on(partition, stem="world"):
    """A new world that lives on this one of two partitions."""
    names = (f"{stem}-{uuid.uuid4().hex[:8]}" for _ in itertools.count())
    return next(name for name in names if partition_of(name, 2) == partition)


def event(kind, world, **fields):
    return {"type": kind, "world": world, "id": uuid.uuid4().hex, **fields}


def claim(world, entity="service:api", attributes=None, **fields):
    return event("claim", world, entity=entity, attributes=attributes or {"replicas": 3}, **fields)


def deploy(world, **fields):
    """An action of which a world allows only one."""
    name = uuid.uuid4().hex[:8]
    effect = {"op": "set", "entity": f"deployment:{name}", "attributes": {"service": "api", "status": "active"}}
    return event("action", world, **{"session": name, "name": "deploy", "effects": [effect], **fields})


def soon(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def waiting(gate, world, seconds=600, **fields):
    """The block of a second deployment, whose agent says that it waits for a person."""
    gate.propose(deploy(world, **{name: fields[name] for name in fields.keys() & {"agent"}}))
    decision = gate.propose(deploy(world, waitUntil=soon(seconds), **fields))
    assert decision["status"] == "blocked"
    return decision


def disagree(gate, world, entity="service:api"):
    """The monitor claims 3 replicas, and the inventory 5."""
    gate("monitor").send(claim(world, entity, {"replicas": 3}))
    gate("inventory").send(claim(world, entity, {"replicas": 5}))
