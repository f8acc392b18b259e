"""python -m benchmarks.retention: memory and stored size over 90 simulated days of steady traffic.

Ten worlds carry the speed benchmark's mix, whose ids and sessions are always new. Each day one more world is used and
then left. The default retention applies. Stored size is the latest value of each key, which is what compaction leaves.
"""

import itertools

import click
import orjson
import psutil
from tqdm import tqdm

from benchmarks.speed.workload import POLICY, START, Workload
from benchmarks.state.on_disk import EngineOnDisk
from phigate.collector import tame_collector
from phigate.models.events import Tick
from phigate.models.wire import parse_event
from phigate.scoring.state.encoding import EVERYTHING

DAY = 86_400


def live_through(day, engine, steady, events):
    """Commits each hour, after the ticks that a worker would send."""
    passing = Workload(worlds=1, seed=day, name=f"day-{day}")
    traffic = [*passing.setup(), *passing.events(events // 10), *steady.events(events - events // 10)]
    clock = ((START + (day + number / len(traffic)) * DAY, event) for number, event in enumerate(traffic))
    for _, hour in itertools.groupby(clock, lambda timed: timed[0] // 3600):
        for now, event in hour:
            engine.step(parse_event(orjson.dumps(event)), now)
        for world in engine.due(now):
            engine.step(Tick(world=world, id="tick"), now)
        engine.commit()


@click.command(context_settings={"show_default": True})
@click.option("--days", default=90)
@click.option("--events", default=10_000, help="Events a day.")
def main(days, events):
    """Print the resident memory and the stored size at every tenth day."""
    tame_collector()
    engine, steady = EngineOnDisk(POLICY), Workload(worlds=10)
    for event in steady.setup():
        engine.step(parse_event(orjson.dumps(event)), START)
    tqdm.write("| Day | Worlds | Records | Stored MB | Resident MB |\n|---|---|---|---|---|")
    for day in tqdm(range(days), unit="day"):
        live_through(day, engine, steady, events)
        if day % 10 == 9:
            sizes = [len(key) + len(value) for key, value in engine.store.range(*EVERYTHING)]
            stored, memory = sum(sizes) / 1e6, psutil.Process().memory_info().rss / 1e6
            tqdm.write(f"| {day + 1} | {len(engine.worlds)} | {len(sizes):,} | {stored:.1f} | {memory:.0f} |")


if __name__ == "__main__":
    main()
