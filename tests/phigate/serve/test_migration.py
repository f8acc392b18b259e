"""From a folder to a fleet on real Kafka."""

import asyncio

import pytest
from click.testing import CliRunner

from phigate.cli import main
from phigate.client import Gate
from phigate.models.errors import StateError
from phigate.models.policy.file import parse_policy
from phigate.serve.folder import GateFolder
from phigate.serve.migration import migrate
from phigate.streams.kafka import Connection, partition_of
from phigate.streams.worker.seeding import Seeding
from tests.client_fixtures import SHOP, believes, deploying
from tests.phigate.web.gates import Http

POLICY = f"""{SHOP}
rules:
  - {{id: grants, tools: [grant], atMost: 5, within: 1d, scope: fleet}}
  - {{id: tested, tools: [push], after: [test]}}
"""
WORLDS = ["a", "b", "c", "d"]


def test_a_fleet_goes_on_where_the_folder_stopped(start_serve, start_worker, connection, tmp_path, monkeypatch):
    assert {partition_of(world, 2) for world in WORLDS} == {0, 1}
    serve = start_serve()
    with Gate.http(serve.url, session="s", timeout=60) as gate:
        gate.set_policy(parse_policy(POLICY), all_worlds=True)
        gate.halt(agent="rogue", all_worlds=True)
        gate.scoped(world="a").halt(agent="local rogue")
        for world in (gate.scoped(world=name) for name in WORLDS):
            assert world.propose("deploy", effects=deploying(1), lease=3600, action_id="open")
            assert world.propose("grant")
            world.report(world.propose("test"), ok=True)
    serve.kill()

    async def cut_short(*_):
        raise StateError("cut short")

    def move(prefix):
        words = ["--data", serve.data, "--broker", connection.broker, "--prefix", prefix, "--partitions", 2]
        return CliRunner().invoke(main, ["serve", "migrate", *map(str, words)])

    monkeypatch.setattr("phigate.logs.configure_logging", lambda *_, **__: None)
    with monkeypatch.context() as patch:
        patch.setattr(Seeding, "finish", cut_short)
        assert move(connection.prefix).exit_code == 1
    early = start_worker(wait=False)
    assert (early.wait(), "run `phigate serve migrate` again" in early.log) == (1, True)
    assert move(connection.prefix).exit_code == 0
    assert "has moved to" in move(f"{connection.prefix}-other").output

    worker = start_worker("--http", "127.0.0.1:0")
    with Gate.kafka(connection, session="s", timeout=60) as gate:
        worlds = [gate.scoped(world=name) for name in WORLDS]
        assert [bool(world.propose("grant")) for world in worlds] == [True, False, False, False]
        for world in worlds:
            assert world.propose("push")
            assert not world.scoped(agent="rogue").propose("test")
            assert not world.propose("deploy", effects=deploying(2))
            world.report("open", ok=False)
            assert not believes(world, "deployment:1", "status", "active")
        assert [bool(world.scoped(agent="local rogue").propose("test")) for world in worlds[:2]] == [False, True]
    assert Http(worker.wait_for_log("serving HTTP")["url"]).read("worlds") == WORLDS


def test_a_fleet_that_is_in_use_is_left_alone_and_so_is_the_folder(shared_worker, tmp_path):
    with GateFolder(tmp_path) as folder:
        with pytest.raises(StateError, match="is in use"):
            asyncio.run(migrate(folder, Connection(shared_worker.broker), None, None))
        folder.require_not_moved()
