"""python -m benchmarks.retention: memory and stored size over 90 simulated days of steady traffic.

Ten worlds carry the speed benchmark's mix, whose ids and sessions are always new. Each day one more world is used and
then left. The default retention applies. Stored size is the latest value of each key, which is what compaction leaves.
"""

import itertools
import sqlite3
import tempfile

import click
import orjson
import psutil
from tqdm import tqdm

from benchmarks.speed.workload import POLICY, START, Workload
from phigate.collector import tame_collector
from phigate.models.events import Tick
from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine

DAY = 86_400


def live_through(day, engine, steady, events):
    """Yields the records that changed in each hour, after the ticks that a worker would send."""
    passing = Workload(worlds=1, seed=day, name=f"day-{day}")
    traffic = [*passing.setup(), *passing.events(events // 10), *steady.events(events - events // 10)]
    clock = ((START + (day + number / len(traffic)) * DAY, event) for number, event in enumerate(traffic))
    for _, hour in itertools.groupby(clock, lambda timed: timed[0] // 3600):
        for now, event in hour:
            engine.step(parse_event(orjson.dumps(event)), now)
        for world in engine.due(now):
            engine.step(Tick(world=world, id="tick"), now)
        yield engine.drain()


@click.command(context_settings={"show_default": True})
@click.option("--days", default=90)
@click.option("--events", default=10_000, help="Events a day.")
def main(days, events):
    """Print the resident memory and the stored size at every tenth day."""
    tame_collector()
    engine, steady = Engine(Policy.model_validate(POLICY)), Workload(worlds=10)
    for event in steady.setup():
        engine.step(parse_event(orjson.dumps(event)), START)
    tqdm.write("| Day | Worlds | Records | Stored MB | Resident MB |\n|---|---|---|---|---|")
    # The sizes are kept on disk, so that they are no part of the memory measured.
    with tempfile.TemporaryDirectory() as folder:
        store = sqlite3.connect(f"{folder}/sizes")
        store.execute("create table sizes (key primary key, bytes)")
        for day in tqdm(range(days), unit="day"):
            for records in live_through(day, engine, steady, events):
                store.executemany("replace into sizes values (?, ?)", [(k, v and len(k + v)) for k, v in records])
            store.execute("delete from sizes where bytes is null")
            store.commit()
            if day % 10 == 9:
                count, size = store.execute("select count(*), sum(bytes) from sizes").fetchone()
                memory = psutil.Process().memory_info().rss
                tqdm.write(f"| {day + 1} | {len(engine.worlds)} | {count:,} | {size / 1e6:.1f} | {memory / 1e6:.0f} |")


if __name__ == "__main__":
    main()
