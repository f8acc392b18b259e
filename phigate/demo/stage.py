"""Starts everything that the demo needs, and takes it all down again."""

import asyncio
import signal
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from phigate.client import AsyncGate
from phigate.demo import routine, story
from phigate.demo.screen import Screen
from phigate.logs import configure_logging
from phigate.models.policy.file import parse_policy
from phigate.streams.broker import LocalBroker
from phigate.streams.kafka import Connection
from phigate.streams.worker import Worker, WorkerSettings
from phigate.text.model_files import locate_model
from phigate.text.pool import TextPool
from phigate.web.server import WebServer

# The first action with text waits for the model to load, which is slow on a busy machine.
PATIENCE_SECONDS = 120.0
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_demo(keep: bool) -> None:
    """Tells the story. With `keep`, the fleet then works on until a signal stops it."""
    screen = Screen()
    configure_logging("error", as_json=False)
    _handle_stops()
    with suppress(KeyboardInterrupt), TemporaryDirectory(prefix="phigate-demo-") as folder:
        screen.note("Starting Apache Kafka and a worker. R is an action's risk, and Φ the world's coherence.")
        # Now, so that a first run's download shows its progress and is not taken for a slow gate.
        locate_model()
        with LocalBroker(Path(folder, "kafka")) as broker:
            try:
                uvloop.run(_perform(Connection(broker.address), Path(folder, "worker"), screen, keep))
            finally:
                _ignore_stops()


async def _perform(connection: Connection, data: Path, screen: Screen, keep: bool) -> None:
    policy = parse_policy(files(__package__).joinpath("policy.yaml").read_bytes())
    web, stopped = WebServer(None, None), asyncio.Event()
    for stop in _STOPS:
        asyncio.get_running_loop().add_signal_handler(stop, stopped.set)
    async with (
        TextPool() as text,
        Worker(WorkerSettings(connection, data, policy, partitions=1), text) as worker,
        web.serving(worker),
        AsyncGate.kafka(connection, world=story.WORLD, timeout=PATIENCE_SECONDS) as gate,
    ):
        jobs = (_act(gate, screen, f"{web.url}/", keep), worker.wait(), stopped.wait())
        ended, running = await asyncio.wait(map(asyncio.create_task, jobs), return_when=asyncio.FIRST_COMPLETED)
        for task in running:
            task.cancel()
        await asyncio.wait(running)
        for task in ended:
            task.result()


async def _act(gate: AsyncGate, screen: Screen, url: str, keep: bool) -> None:
    await story.tell(gate, screen)
    # Scripts find the address by this label.
    screen.heading(f"Dashboard: {url}")
    if not keep:
        screen.note("Stopping now. `phigate demo --keep` leaves the fleet and the operator's desk running.")
        return
    screen.note("That is the operator's desk, where the scaler waits for your approval. Ctrl-C stops and cleans up.")
    await routine.carry_on(gate, screen)


def _handle_stops() -> None:
    def stop_once(*_: object) -> None:
        _ignore_stops()
        raise KeyboardInterrupt

    for stop in _STOPS:
        signal.signal(stop, stop_once)


def _ignore_stops() -> None:
    """A second Ctrl-C must not cut the cleaning short."""
    for stop in _STOPS:
        signal.signal(stop, signal.SIG_IGN)
