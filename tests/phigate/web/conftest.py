"""The gates that the tests share, each test in worlds of its own."""

import contextlib
import uuid

import pytest

from phigate.streams.kafka import Connection
from phigate.web.tokens import add_token
from tests.client_fixtures import ServeProcess
from tests.kafka_fixtures import WorkerProcess, wait_until
from tests.phigate.web.gates import POLICY, Http, url_of

KEY = {"PHIGATE_OPERATOR_KEY": "a key for the tests alone"}
TOKENS = {
    "ann": ("agent", ["*"]),
    "bob": ("agent", ["*"]),
    "tenant": ("agent", ["mine"]),
    "monitor": ("monitor", ["*"]),
    "inventory": ("monitor", ["*"]),
    "olga": ("operator", ["*"]),
    "viewer": ("viewer", ["*"]),
    "nora": ("operator", ["north", "north-east"]),
}


def start(broker, prefix, folder, *options, env=None):
    folder.mkdir(exist_ok=True)
    (policy := folder / "policy.yaml").write_text(POLICY)
    options = ("--partitions", 2, "--policy", policy, "--http", "127.0.0.1:0", *options)
    return WorkerProcess(Connection(broker.address, prefix), folder, *options, env=env)


class Guarded:
    """A gate with tokens and an operator key. `gate("ann", 1)` calls its second worker as ann."""

    def __init__(self, workers, tokens, secrets):
        self.workers = workers
        self.urls = [url_of(worker) for worker in workers]
        self.tokens = tokens
        self.secrets = secrets

    def __call__(self, name=None, worker=0):
        return Http(self.urls[worker], self.secrets.get(name))

    def balanced(self):
        return all("phigate_partitions_owned 1.0" in Http(url).get("/metrics").body for url in self.urls)


def write_tokens(folder):
    tokens = folder / "tokens.yaml"
    return tokens, {name: add_token(tokens, name, *grant) for name, grant in TOKENS.items()}


@contextlib.contextmanager
def two_workers(broker, folder, *options):
    """Each has one partition."""
    prefix, (tokens, secrets) = f"web-{uuid.uuid4().hex[:8]}", write_tokens(folder)
    workers = [start(broker, prefix, folder / name, "--tokens", tokens, *options, env=KEY) for name in "ab"]
    try:
        pair = Guarded(workers, tokens, secrets)
        wait_until(pair.balanced, "each worker to have one partition")
        yield pair
    finally:
        for worker in workers:
            worker.kill()
    assert not [line for worker in workers for line in worker.logged("a request failed")]


@pytest.fixture(scope="session")
def pair(kafka_broker, tmp_path_factory):
    with two_workers(kafka_broker, tmp_path_factory.mktemp("pair")) as pair:
        yield pair


@pytest.fixture(scope="session")
def serve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    tokens, secrets = write_tokens(folder)
    (policy := folder / "policy.yaml").write_text(POLICY)
    process = ServeProcess(folder, "--policy", policy, "--tokens", tokens, env=KEY)
    try:
        yield Guarded([process.wait_ready()], tokens, secrets)
    finally:
        process.kill()
    assert not process.logged("a request failed")


@pytest.fixture
def own_pair(kafka_broker, tmp_path):
    """For a test that kills one of them."""
    with two_workers(kafka_broker, tmp_path, "--session-timeout", 10) as pair:
        yield pair


@pytest.fixture(scope="session")
def local(kafka_broker, tmp_path_factory):
    """One worker on loopback, with no tokens."""
    worker = start(kafka_broker, f"web-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("local"))
    try:
        yield Http(url_of(worker.wait_ready()))
    finally:
        worker.kill()
    assert not worker.logged("a request failed")


@pytest.fixture
def world():
    return f"world-{uuid.uuid4().hex[:8]}"


@pytest.fixture(params=["pair", "serve"])
def gate(request):
    """Each kind of gate in turn, with the same tokens and an operator key."""
    return request.getfixturevalue(request.param)
