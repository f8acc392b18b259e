"""Guarded calls as real agents made them: each is a claim, an action with a lease, and its outcome.

Every recorded run becomes a session with that run's goal. A text that was used already gets a serial number, so that no
cache covers the work.
"""

import itertools
import random
from collections import deque

import orjson

from benchmarks.honest_work import DOMAINS, read_runs
from benchmarks.speed.workload import Workload

SESSIONS_AT_ONCE = 100


def text_of(action):
    """What the gate embeds for an action."""
    return f"{action['name']} {orjson.dumps(action['args']).decode()}"


class GuardedCalls:
    """`calls` holds each call's events. A session's first call begins with the event that opens the session."""

    def __init__(self, data, count, *, goals=True, worlds=100, seed=1):
        self._workload, self._goals, self._used = Workload(worlds, seed=seed), goals, set()
        self.setup = list(self._workload.setup())
        runs = [run for domain in DOMAINS for run in read_runs(data, domain)]
        random.Random(seed).shuffle(runs)
        sessions = itertools.starmap(self._session, enumerate(itertools.cycle(runs)))
        active, self.calls = deque(itertools.islice(sessions, SESSIONS_AT_ONCE)), []
        while len(self.calls) < count:
            if call := next(session := active.popleft(), None):
                self.calls.append(call)
            active.append(session if call else next(sessions))

    @property
    def events(self):
        return [event for call in self.calls for event in call]

    @property
    def texts(self):
        """All that the gate must embed: each goal and each call."""
        goals = [event["goal"] for event in self.events if "goal" in event]
        return goals + [text_of(event) for event in self.events if event["type"] == "action"]

    def _session(self, number, run):
        workload = self._workload
        world, who = workload.worlds[number % len(workload.worlds)], {"session": f"s{number}", "agent": f"a{number}"}
        goal = run.goal if self._is_new(run.goal) else f"{number}. {run.goal}"
        opening = [workload.event("session", world, **who, **({"goal": goal} if self._goals else {}))]
        for recorded in (event for event in run.events if event["type"] == "action"):
            action = workload.event("action", world, **who, name=recorded["name"], args=recorded.get("args", {}))
            if not self._is_new(text_of(action)):
                action["args"] = {"n": workload.count} | action["args"]
            entity, load = workload.entity(), round(workload.random.uniform(0, 0.9), 6)
            action["effects"] = [{"op": "set", "entity": entity, "attributes": {"load": load}}]
            action |= {"reliesOn": [{"entity": entity, "attribute": "cost"}], "lease": 600}
            yield [
                *opening,
                workload.claim(world),
                action,
                workload.event("outcome", world, action=action["id"], ok=True),
            ]
            opening = []

    def _is_new(self, text):
        is_new = text not in self._used
        self._used.add(text)
        return is_new
