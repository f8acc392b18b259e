"""A pytest plugin: one worker that the client's tests and the docs' examples share, and gates on each transport."""

import queue
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from phigate.client import AsyncGate, Gate
from phigate.models.policy.file import parse_policy
from phigate.streams.kafka import Connection
from tests.kafka_fixtures import WorkerProcess

SHOP_SERVER = str(Path(__file__).parent / "phigate/mcp/shop_server.py")
SHOP = """
budget: 1000
unknownTools: score
constraints:
  - {id: one-deployment, severity: critical, kind: deployment, where: 'self.status == "active"', atMost: 1}
tools:
  get_order:
    readOnly: true
    observes:
      - {entity: "order:${args.order}", attributes: {status: "${result.status}"}}
  cancel_order:
    rules:
      - {id: never-forced, require: '!has(args.force) || args.force != true', message: it is forced}
    reliesOn:
      - {entity: "order:${args.order}", attribute: status}
    effects:
      - {op: set, entity: "order:${args.order}", attributes: {status: cancelled}}
"""
NAMED_PAYEES = """
rules:
  - {id: named, tools: [pay], value: args.payee, from: [user]}
  - {id: clerks, tools: [pay], require: context.role == "clerk"}
"""


class ServeProcess(WorkerProcess):
    """`phigate serve` on a free port, with its data in `folder`. `url` waits until it is ready."""

    def __init__(self, folder, *args, **options):
        self.launch(folder, ["serve", "--http", "127.0.0.1:0", *args], **options)

    @property
    def url(self):
        return self.wait_ready().wait_for_log("serving HTTP")["url"]


def an_hour_ago():
    return datetime.now(UTC) - timedelta(hours=1)


def deploying(number):
    """The effects of an action that takes the only slot."""
    return [{"op": "set", "entity": f"deployment:{number}", "attributes": {"status": "active"}}]


def believes(gate, entity, attribute, value):
    """Whether the world holds this value, fresh."""
    belief = {"entity": entity, "attribute": attribute, "value": value}
    return gate.propose("check", relies_on=[belief], dry_run=True).allowed


@pytest.fixture(scope="session")
def shared_worker(kafka_broker, tmp_path_factory):
    """Has the default prefix and policy. Each test keeps to a world of its own."""
    connection = Connection(kafka_broker.address)
    worker = WorkerProcess(connection, tmp_path_factory.mktemp("shared"), "--partitions", 2, "--http", "127.0.0.1:0")
    try:
        worker.url = worker.wait_for_log("serving HTTP")["url"].rstrip("/")
        worker.broker = kafka_broker.address
        yield worker.wait_ready()
    finally:
        worker.kill()


@pytest.fixture
def start_serve(tmp_path):
    """start_serve(*options): a ServeProcess. All of one test share a folder, unless they are given another."""
    started = []

    def start(*args, folder=tmp_path, **options):
        started.append(ServeProcess(folder, *args, **options))
        return started[-1]

    yield start
    for gate in started:
        gate.kill()


@pytest.fixture(params=["local", "kafka", "http"])
def transport(request):
    return request.param


@pytest.fixture
def connect(request, transport):
    """connect(Gate or AsyncGate, **settings): a gate on this test's transport, in a new world."""
    worker = None if transport == "local" else request.getfixturevalue("shared_worker")

    def connect(kind, **settings):
        # The name has every character that a URL or a key could get wrong.
        settings = {"world": f"wörld/{uuid.uuid4().hex[:8]}?a=%20&b #", "timeout": 60, **settings}
        if worker is None:
            return kind.local(**settings)
        return kind.kafka(worker.broker, **settings) if transport == "kafka" else kind.http(worker.url, **settings)

    return connect


@pytest.fixture
def gate(connect):
    with connect(Gate) as gate:
        gate.set_policy(parse_policy(SHOP))
        yield gate


@pytest.fixture
def outcomes(local_gate, monkeypatch):
    """A queue of the outcome events that `local_gate` has applied."""
    transport, applied = local_gate._exchange.transport, queue.Queue()

    async def send(encoded, send=transport.send):
        await send(encoded)
        if encoded.event.type == "outcome":
            applied.put(encoded.event)

    monkeypatch.setattr(transport, "send", send)
    return applied


@pytest.fixture
async def async_gate(connect):
    async with connect(AsyncGate) as gate:
        await gate.set_policy(parse_policy(SHOP))
        yield gate


@pytest.fixture
def local_gate():
    with Gate.local(parse_policy(SHOP), timeout=60) as gate:
        yield gate
