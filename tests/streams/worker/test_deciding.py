import asyncio
import base64
import json
import random
import subprocess
import sys
from datetime import UTC, datetime

from aiokafka.record.util import calc_crc32c

from phigate.streams.worker.internals.batches import build_batch
from phigate.streams.worker.internals.cluster import Cluster
from tests.streams.worker.events import LEFT, RIGHT, at_most, deploy, policy_event, produce, statuses


def test_one_of_fifty_racers_deploys_and_only_its_failure_frees_the_slot(topics, start_worker, tmp_path):
    (policy := tmp_path / "policy.yaml").write_text(at_most(1))
    start_worker(policy=policy)
    racers = [f"racer-{number}" for number in range(50)]
    produce(topics, *((0, LEFT.encode(), deploy(racer, lease=600)) for racer in racers))
    [winner] = [racer for racer, status in zip(racers, statuses(topics, *racers), strict=True) if status == "allowed"]

    poll = {"type": "claim", "entity": f"deployment:{winner}", "attributes": {"status": "idle"}, "source": "monitor"}
    topics.send({**poll, "world": LEFT, "id": "poll"}, deploy("during"))
    topics.send({"type": "outcome", "world": LEFT, "id": "failed", "action": winner, "ok": False}, deploy("after"))
    assert statuses(topics, "during", "after") == ["blocked", "allowed"]

    events = [
        {**json.loads(record.value), "at": datetime.fromtimestamp(record.timestamp / 1000, UTC).isoformat()}
        for record in topics.records("events")
    ]
    (log := tmp_path / "log.jsonl").write_text("\n".join(json.dumps(e) for e in events if e["world"] == LEFT))
    replay = [sys.executable, "-m", "phigate", "replay", log, "--policy", policy, "--json"]
    replayed = subprocess.run(replay, capture_output=True, check=True).stdout.splitlines()
    assert [json.loads(line) for line in replayed] == topics.read("decisions")


async def send_with_a_latin_1_header(topics, event):
    batch = build_batch([(LEFT.encode(), json.dumps(event).encode())], header="cafe").replace(b"cafe", b"caf\xe9")
    cluster = Cluster(topics.connection, [topics.names.events])
    await cluster.start()
    await cluster.append({(topics.names.events, 0): batch[:17] + calc_crc32c(batch[21:]).to_bytes(4) + batch[21:]}, "")
    await cluster.stop()


def test_bad_input_is_rejected_with_its_bytes_and_holds_nothing_up(topics, start_worker):
    start_worker(policy=at_most(1))
    noise = random.Random(1)
    broken = json.dumps(deploy("broken", lease="long")).encode()
    flood = [None, b"", b"[" * 100_000, b'{"world": "\\ud800"}', b"x" * 900_000, broken]
    flood += [noise.randbytes(noise.randrange(1, 200)) for _ in range(5_000)]
    produce(topics, *((0, b"key", value) for value in flood), (0, LEFT.encode(), deploy("sound")))

    assert statuses(topics, "broken", "sound") == ["blocked", "allowed"]
    rejects = topics.read("rejects", len(flood))
    assert len(rejects) == len(flood)
    [reject] = [reject for reject in rejects if reject.get("id") == "broken"]
    assert base64.b64decode(reject["bytes"]) == broken
    assert "lease" in reject["reason"]


def test_events_reach_their_owner_whatever_their_key_or_partition(topics, start_worker):
    start_worker(policy=at_most(1))
    topics.send(deploy("first"))
    produce(topics, (1, None, deploy("keyless")), (1, LEFT.encode(), deploy("astray")), (0, b"x", deploy("miskeyed")))
    assert statuses(topics, "first", "keyless", "astray", "miskeyed") == ["allowed", "blocked", "blocked", "blocked"]
    assert {record.partition for record in topics.records("changelog") if LEFT.encode() in record.key} == {0}

    # A default policy that was sent to one partition only must still reach them all.
    produce(topics, (0, b"*", relaxed := policy_event(at_most(2))))
    topics.records("events", lambda log: any(r.partition == 1 and relaxed["id"].encode() in r.value for r in log))
    topics.send(deploy("one", RIGHT), deploy("two", RIGHT))
    assert statuses(topics, "one", "two") == ["allowed", "allowed"]


def test_senders_may_compress_and_use_transactions_and_any_headers(topics, start_worker):
    topics.create()
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        produce(topics, (0, LEFT.encode(), deploy(codec, service=codec, description="ha" * 500)), compression=codec)
    produce(topics, (0, LEFT.encode(), deploy("aborted")), transaction="abort")
    produce(topics, (0, LEFT.encode(), deploy("committed")), transaction="commit")
    asyncio.run(send_with_a_latin_1_header(topics, deploy("header", service="other")))
    start_worker(policy=at_most(1))
    decided = {action: decision["status"] for action, decision in topics.decisions("header").items()}
    assert decided == dict.fromkeys([*codecs, "committed", "header"], "allowed")


def test_a_lease_times_out_in_a_world_that_has_gone_quiet(topics, start_worker):
    start_worker()
    topics.send(deploy("abandoned", lease=0.2))
    topics.records("alerts", lambda alerts: any(json.loads(alert.value)["kind"] == "lease" for alert in alerts))
    assert "tick" in {event["type"] for event in topics.read("events")}
