"""The workers of a fault run, and the faults that are done to them."""

import contextlib
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks.faults.full_disk import full_disk
from tests.kafka_fixtures import WorkerProcess, wait_until

POLICY = Path(__file__).with_name("policy.yaml")
PARTITIONS = 6
SESSION_TIMEOUT = 3
FULL_DISK_SECONDS = 4


class Workers:
    """Each method for a fault returns when the fleet is whole again. `without` names a protection to take out."""

    def __init__(self, connection, folder, random, without=None):
        self.connection, self.folder, self.random = connection, folder, random
        program = ("-m", "benchmarks.faults.unprotected", without) if without else ("-m", "phigate")
        self.program = ("-m", "benchmarks.faults.piped", *program)
        self.running = {}
        self.started = []

    def start(self, *names):
        options = ["--policy", POLICY, "--partitions", PARTITIONS, "--session-timeout", SESSION_TIMEOUT]
        options += ["--http", "off"]
        for name in names:
            self.running[name] = WorkerProcess(self.connection, self.folder / name, *options, program=self.program)
            self.started.append(self.running[name])
        for name in names:
            self.running[name].wait_ready()

    def stop(self, *names):
        for name in names:
            self.running[name].process.terminate()
        for name in names:
            worker = self.running.pop(name)
            assert worker.wait() == 0, worker.log

    def logged(self, message):
        return [line for worker in self.started for line in worker.logged(message)]

    def wait_for_standbys(self):
        def followed():
            return set().union(*(_follow(worker)[0] for worker in self.running.values()))

        if len(self.running) > 1:
            wait_until(lambda: len(followed()) == PARTITIONS, "a standby for every partition")

    def standby_takeovers(self):
        """How often a worker took a partition that it had been following."""
        return sum(_follow(worker)[1] for worker in self.started)

    def require_alive(self):
        for worker in self.running.values():
            assert worker.process.poll() is None, f"a worker ended by itself:\n{worker.log}"

    def kill_worker(self):
        """The others take its partitions over from their standbys, and then it starts again."""
        self.running[name := self._victim()].kill()
        self._wait_for_takeover(name)
        self.start(name)

    def stop_worker(self):
        """The same after SIGTERM."""
        self.stop(name := self._victim())
        self._wait_for_takeover(name)
        self.start(name)

    def pause_worker(self):
        """Until the others have all its partitions, and have moved on."""
        paused = self.running[name := self._victim()]
        paused.pause()
        self._wait_for_takeover(name)
        time.sleep(self.random.uniform(0.3, 1.0))
        rebalances = len(paused.logged("assigned"))
        paused.resume()
        paused.wait_for_log("assigned", rebalances + 1)

    def replace_worker(self):
        """A rolling update: a worker with an empty disk joins, and another leaves."""
        leaver = self._victim()
        self.start(f"worker-{len(self.started)}")
        self.stop(leaver)

    def delete_store(self):
        self.running[name := self._victim()].kill()
        shutil.rmtree(self.running[name].data, ignore_errors=True)
        self.start(name)

    def fill_worker_disk(self):
        """The worker may go on or stop. Either way it then starts again, on whatever it left half written."""
        worker = self.running[name := self._victim()]
        with full_disk(worker.process.pid):
            with contextlib.suppress(subprocess.TimeoutExpired):
                worker.process.wait(FULL_DISK_SECONDS)
            worker.stop()
        self.start(name)

    def _victim(self):
        return self.random.choice([name for name in sorted(self.running) if self._share(name)] or sorted(self.running))

    def _share(self, name):
        return set(self.running[name].logged("assigned")[-1]["partitions"])

    def _wait_for_takeover(self, name):
        if others := self.running.keys() - {name}:
            wait_until(lambda: len(set().union(*map(self._share, others))) == PARTITIONS, "the others to take over")


def _follow(worker):
    """The partitions on which the worker's standby has caught up, and how many such it has taken over."""
    warm, standbys, taken = set(), set(), 0
    for line in worker.logged("standing by", "assigned", "took a partition"):
        if line["message"] == "standing by":
            warm.add(line["partition"])
        elif line["message"] == "assigned":
            standbys = set(line["standbys"])
            warm &= standbys | set(line["partitions"])
        elif line["partition"] in warm:
            warm.remove(line["partition"])
            taken += 1
    return warm & standbys, taken
