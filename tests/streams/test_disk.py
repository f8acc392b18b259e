import contextlib
import random
import resource
import shutil
import subprocess
import sys

import orjson
import pytest

from phigate.scoring.driver import Driver
from phigate.scoring.engine import Engine
from phigate.scoring.state.encoding import EVERYTHING, span
from phigate.scoring.state.store import DamagedStore, DictStore, StoreError, write
from phigate.streams.disk import TABLES, DiskStore, table_of
from tests.scoring.test_records import busy_log, new_engine

WORLDS = ["w", 'w","id', "w\\", "wé", "x"]
KINDS = ["claims", "id", "id/step", "session", "expiry", "tally"]


def filled(path, count=3_000):
    store, rng = DiskStore(path), random.Random(0)
    store.write((orjson.dumps(("w", "id", f"e{number}")), rng.randbytes(100)) for number in range(count))
    store.close()


def test_it_holds_and_orders_records_as_a_dict_does(tmp_path):
    rng, disk, plain = random.Random(1), DiskStore(tmp_path), DictStore()
    keys = [orjson.dumps((world, kind, part)) for world in WORLDS for kind in KINDS for part in ("a", "b", 1, 12)]
    for _ in range(10):
        changes = [(rng.choice([*keys, b"#own"]), rng.choice([None, b"", rng.randbytes(5)])) for _ in range(60)]
        disk.write(changes)
        write(plain, changes)
    assert {table_of(key) for key in [*keys, b"#own"]} == TABLES.keys()
    assert [disk.get(key) for key in keys] == [plain.get(key) for key in keys]
    spans = [EVERYTHING, *map(span, WORLDS), *(span(world, kind) for world in WORLDS for kind in KINDS)]
    for keys_between in [*spans, (keys[0], keys[1])]:
        for reverse in (False, True):
            assert list(disk.range(*keys_between, reverse=reverse)) == list(plain.range(*keys_between, reverse=reverse))


@pytest.mark.parametrize("seed", range(3))
def test_an_engine_on_disk_decides_as_one_in_memory_does_across_restarts(tmp_path, seed):
    rng, steady, store = random.Random(seed), new_engine(seed), DiskStore(tmp_path)
    policy = steady.policy
    driver = Driver(Engine(policy, store=store))
    for event, now in busy_log(seed, 300):
        assert driver.step(event, now) == steady.step(event, now)
        if rng.random() < 0.2:
            changes, _, number = driver.drain()
            store.write(changes)
            driver.settle(number)
            if rng.random() < 0.1:
                store.close()
                driver = Driver(Engine(policy, store=(store := DiskStore(tmp_path))))
    assert list(driver.engine.dump()) == list(steady.dump())


def test_a_folder_has_one_user_at_a_time(tmp_path):
    first = DiskStore(tmp_path)
    with pytest.raises(StoreError, match="in use by another process"):
        DiskStore(tmp_path)
    first.close()
    DiskStore(tmp_path).close()


def test_a_damaged_block_is_never_read_as_the_end_of_a_range_or_as_a_missing_record(tmp_path):
    filled(tmp_path)
    table = max(tmp_path.glob("*.sst"), key=lambda file: file.stat().st_size)
    content = table.read_bytes()
    table.write_bytes(content[:100_000] + bytes(64) + content[100_064:])
    for read in (
        lambda store: list(store.range(*span("w", "id"))),
        lambda store: [store.get(orjson.dumps(("w", "id", f"e{number}")))[0] for number in range(3_000)],
    ):
        store = DiskStore(tmp_path)
        with pytest.raises(DamagedStore):
            read(store)
        with pytest.raises(DamagedStore):
            store.write([])
        store.close()


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(b"garbage" * 9)])
@pytest.mark.parametrize("files", ["CURRENT", "MANIFEST-*", "*.sst"])
def test_a_folder_with_a_lost_or_overwritten_file_does_not_open(tmp_path, files, damage):
    filled(tmp_path)
    for file in tmp_path.glob(files):
        damage(file)
    with pytest.raises(DamagedStore, match="is damaged"):
        DiskStore(tmp_path)


def test_a_full_disk_is_named_and_leaves_whole_writes(tmp_path):
    program = f"""
import pathlib, random, signal
from phigate.streams.disk import DiskStore
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
store = DiskStore(pathlib.Path({str(tmp_path)!r}))
for number in range(100):
    store.write([(b'["w","id","a"]', b"%d" % number), (b"#big", random.randbytes(99_000)), (b"#at", b"%d" % number)])
"""
    result = subprocess.run(
        [sys.executable, "-c", program],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        capture_output=True,
        text=True,
    )
    assert f"StoreError: cannot write to {tmp_path}" in result.stderr
    store = DiskStore(tmp_path)
    assert store.get(b'["w","id","a"]') == store.get(b"#at") == b"9"


def test_a_manifest_that_was_cut_short_never_leaves_later_writes_without_earlier_ones(tmp_path):
    store = DiskStore(tmp_path / "live")
    for number in range(3):
        store.write([(b'["w","id",%d]' % number, b"1")])
        for table in (store.tables["ids"], store._database) if number < 2 else ():
            table.flush()
    manifest = next((tmp_path / "live").glob("MANIFEST-*"))
    whole = 0
    for length in range(manifest.stat().st_size, 0, -60):
        copy = shutil.copytree(tmp_path / "live", tmp_path / str(length))
        (copy / manifest.name).write_bytes(manifest.read_bytes()[:length])
        with contextlib.suppress(DamagedStore), contextlib.closing(DiskStore(copy)) as opened:
            found = [orjson.loads(key)[2] for key, _ in opened.range(*EVERYTHING)]
            assert found == list(range(len(found)))
            whole += len(found) == 3
    assert whole
