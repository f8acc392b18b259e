"""Runs an episode in a process of its own, under a cap on memory and time, and measures each input. It needs Linux."""

import json
import multiprocessing
import resource
import signal
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.fuzz import inputs
from benchmarks.fuzz.events import WORLD
from benchmarks.fuzz.oracle import objection
from phigate.collector import tame_collector
from phigate.models.errors import PolicyError
from phigate.models.policy.file import parse_policy
from phigate.models.wire import InvalidEvent, parse_event
from phigate.scoring.engine import Engine

MOST_SECONDS, MOST_MEGABYTES = 0.25, 100
CAP_SECONDS, CAP_BYTES = 20, 2 << 30
_START = 1_893_456_000.0
# Touching 100 MB takes longer than this, so quicker inputs are spared the look at their memory.
_QUICK_SECONDS = 0.005


class Finding(NamedTuple):
    what: str
    """`crash`, `wrong allow`, `no decision`, `lost state`, `time` or `memory`."""
    episode: str
    number: int
    kind: str
    detail: str


@dataclass
class Result:
    inputs: Counter = field(default_factory=Counter)
    answers: Counter = field(default_factory=Counter)
    seconds: Counter = field(default_factory=Counter)
    """The most that one input took, by its kind."""
    megabytes: Counter = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)

    def add(self, other):
        self.inputs += other.inputs
        self.answers += other.answers
        self.seconds |= other.seconds
        self.megabytes |= other.megabytes
        self.findings += other.findings


def run(names):
    """Yields each episode's result. An episode that passes a cap ends there, as a crash."""
    context = multiprocessing.get_context("fork")
    policies = {text: parse_policy(text) for text in (inputs.POLICY, inputs.CODING)}
    _warm_up(policies[inputs.POLICY])
    for name in names:
        reached, (receiver, sender) = context.RawValue("i"), context.Pipe(duplex=False)
        process = context.Process(target=_run_capped, args=(name, policies, reached, sender))
        process.start()
        sender.close()
        try:
            result = receiver.recv()
        except EOFError:
            process.join()
            kind = list(inputs.episode(name)[1])[reached.value].kind
            result = Result(findings=[Finding("crash", name, reached.value, kind, f"exit status {process.exitcode}")])
        process.join()
        yield result


def _warm_up(policy):
    """The parsers are imported at their first use, which is no input's cost."""
    engine = Engine(policy)
    for name, args in (("run", {"command": "ls"}), ("query", {"query": "SELECT 1"}), ("fetch", {"url": "https://é.a"})):
        call = {"type": "action", "world": WORLD, "id": name, "session": "s", "agent": "a", "name": name, "args": args}
        _step(engine, json.dumps(call).encode(), _START)


def _run_capped(name, policies, reached, sender):
    tame_collector()
    limit = psutil.Process().memory_info().vms + CAP_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    text, episode = inputs.episode(name)
    trial = _Trial(name, policies[text], text == inputs.POLICY)
    for reached.value, given in enumerate(episode):
        signal.setitimer(signal.ITIMER_PROF, CAP_SECONDS)
        trial.give(reached.value, given)
    signal.setitimer(signal.ITIMER_PROF, 0)
    trial.check_state()
    sender.send(trial.result)


class _Trial:
    def __init__(self, name, policy, is_fuzz_policy):
        self.result = Result()
        self._name, self._policy, self._is_fuzz_policy = name, policy, is_fuzz_policy
        self._engine, self._now = Engine(policy), _START
        self._place = (0, "")
        self._resident = _reset_peak()

    def give(self, number, given):
        self._now += given.seconds_later
        self._place = (number, given.kind)
        self.result.inputs[given.kind] += 1
        started = time.process_time()
        try:
            if given.kind == "policy file":
                event, outputs = None, _load(given.raw)
            else:
                event, outputs = _step(self._engine, given.raw, self._now)
            self._measure(given.kind, time.process_time() - started)
            self._judge(given.raw, event, outputs)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            self._found("crash", f"{error!r:.100} at {Path(frame.filename).name}:{frame.lineno}")
            self._engine = Engine(self._policy)

    def check_state(self):
        """Whatever the inputs left must open again, as it must for a partition's next owner."""
        stored, successor = dict(self._engine.dump()), Engine(self._policy)
        for key, value in stored.items():
            successor.load(key, value)
        successor.restored()
        later = json.dumps({"type": "delete", "world": WORLD, "id": "last", "entity": "service:0"}).encode()
        if _step(successor, later, self._now + 60)[1] != _step(self._engine, later, self._now + 60)[1]:
            self._found("lost state", "a gate that loads the stored records answers otherwise")

    def _measure(self, kind, seconds):
        self.result.seconds[kind] = max(self.result.seconds[kind], seconds)
        if seconds > MOST_SECONDS:
            self._found("time", f"{seconds * 1000:.0f} ms")
        if seconds > _QUICK_SECONDS:
            grown, self._resident = _megabytes("VmHWM") - self._resident, _reset_peak()
            self.result.megabytes[kind] = max(self.result.megabytes[kind], grown)
            if grown > MOST_MEGABYTES:
                self._found("memory", f"{grown:.0f} MB")

    def _judge(self, raw, event, outputs):
        messages = [(output.topic, json.loads(output.body)) for output in outputs]
        decisions = [body for topic, body in messages if topic == "decisions"]
        rejected = any(topic == "rejects" for topic, _ in messages)
        self.result.answers.update([decision["status"] for decision in decisions] + ["rejected"] * rejected)
        if event is not None and event.type == "policy" and not rejected and event.world in (WORLD, "*"):
            self._is_fuzz_policy = False
        if event is not None and event.type in ("action", "plan") and not decisions:
            self._found("no decision", "")
        # An approval or an outcome may give a new revision of an earlier action.
        is_about_another = event is not None and event.type not in ("action", "plan")
        is_allowed = not is_about_another and any(decision["status"] == "allowed" for decision in decisions)
        if is_allowed and (reason := objection(raw, self._is_fuzz_policy)):
            self._found("wrong allow", reason)

    def _found(self, what, detail):
        self.result.findings.append(Finding(what, self._name, *self._place, detail))


def _step(engine, raw, now):
    """All that a worker does for one event, short of Kafka."""
    try:
        event = parse_event(raw)
    except InvalidEvent as error:
        return None, engine.refuse(raw, error, now)
    engine.text_request(event, now)
    outputs = engine.step(event, now, raw=raw)
    engine.drain()
    return event, outputs


def _load(raw):
    try:
        parse_policy(raw)
    except PolicyError as error:
        assert "\n" not in str(error), "an error is one line"
    return []


def _reset_peak():
    Path("/proc/self/clear_refs").write_text("5")
    return _megabytes("VmRSS")


def _megabytes(name):
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0]) / 1024
