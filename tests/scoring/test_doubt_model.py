"""Holds the gate against a model that replays the whole log for every way in which the actions in doubt could end."""

import random
from dataclasses import dataclass
from functools import partial
from itertools import product

import pytest

from tests.scoring.fleet import Fleet, drop, put

ENTITIES = [f"job:{number}" for number in range(4)]
VALUES = {"active": [True, False], "team": ["a", "b"], "cost": [0, 1, 2]}
CONDITIONS = {None: lambda job: True, "self.active": lambda job: job.get("active") is True}
TOOL = {
    "entities": {"one": "${args.one}", "other": "${args.other}"},
    "rules": [{"id": "cheap", "require": "one.cost + other.cost <= 2 && one.active"}],
    "effects": [{"op": "set", "entity": "${args.other}", "attributes": {"team": "${args.team}"}}],
}
POLICY = {
    "budget": "off",
    "riskWeights": {"exposure": 0, "provenance": 0, "propagation": 0},
    "tools": {"checked": TOOL},
    "unknownTools": "score",
    "constraints": [
        {"id": "one", "severity": "critical", "kind": "job", "where": "self.active", "groupBy": "team", "atMost": 1},
        {"id": "sum", "severity": "critical", "kind": "job", "where": "has(self.cost)", "sum": "cost", "atMost": 4},
        {"id": "never", "severity": "critical", "kind": "job", "never": "self.active && self.cost == 2"},
    ],
}


@dataclass
class Happening:
    """An observation, or an allowed action. `happened` is None while it is in doubt."""

    effects: list
    at: float
    id: str | None = None
    happened: bool | None = True
    running_until: tuple = (0, 0)  # a time, and a place in the log
    ended: bool = False


def after(world, effects, kept_out=lambda entity, attribute: False):
    jobs, edges = {name: dict(job) for name, job in world[0].items()}, dict(world[1])
    for effect in effects:
        if effect["op"] == "link":
            edges[effect["from"], effect["to"]] = effect["when"]
        elif effect["op"] == "unlink":
            edges.pop((effect["from"], effect["to"]), None)
        elif effect["op"] == "delete":
            jobs[effect["entity"]] = {}
        else:
            name = effect["entity"]
            jobs[name] |= {key: value for key, value in effect["attributes"].items() if not kept_out(name, key)}
    return jobs, edges


def is_kept_out(done, moment, entity, attribute):
    """An observation that is made while an action runs says nothing of its work, unless a later write is confirmed."""
    for action in reversed(done):
        if any(it.get("entity") == entity and attribute in it.get("attributes", VALUES) for it in action.effects):
            if moment < action.running_until:
                return True
            if action.ended:
                return False
    return False


def endings(log):
    doubtful = [happening.id for happening in log if happening.happened is None]
    for mix in product((True, False), repeat=len(doubtful)):
        guess, world, done = dict(zip(doubtful, mix, strict=True)), ({name: {} for name in ENTITIES}, {}), []
        for place, happening in enumerate(log):
            if happening.id is None:
                world = after(world, happening.effects, partial(is_kept_out, done, (happening.at, place)))
            elif guess.get(happening.id, happening.happened):
                world = after(world, happening.effects)
                done.append(happening)
        yield world


def excesses(jobs):
    active = [job.get("team") for job in jobs.values() if job.get("active")]
    found = {("one", team): active.count(team) - 1 for team in active}
    found["sum"] = sum(job.get("cost", 0) for job in jobs.values()) - 4
    found |= {name: 1 for name, job in jobs.items() if job.get("active") and job.get("cost") == 2}
    return {key: excess for key, excess in found.items() if excess > 0}


def broken_edges(jobs, edges):
    return {
        ends
        for ends, when in edges.items()
        if jobs[ends[0]] and not (jobs[ends[1]] and CONDITIONS[when](jobs[ends[1]]))
    }


def breaks_something(world, action, effects):
    jobs, later = world[0], after(world, effects)
    if action["name"] == "checked":
        one, other = jobs[action["args"]["one"]], jobs[action["args"]["other"]]
        if one.get("cost", 9) + other.get("cost", 9) > 2 or not one.get("active"):
            return True
    if any(jobs[it["entity"]].get(it["attribute"]) != it["value"] for it in action.get("reliesOn", ())):
        return True
    if any(excess > excesses(jobs).get(key, 0) for key, excess in excesses(later[0]).items()):
        return True
    lifted = any(later[1].get(ends, ...) != when for ends, when in world[1].items())
    return lifted or bool(broken_edges(*later) - broken_edges(*world))


class Run:
    def __init__(self, seed):
        self.rng, self.fleet, self.log = random.Random(seed), Fleet(**POLICY), []
        self.allowed_in_doubt = self.blocked_by_doubt_alone = 0

    def some_values(self):
        return {name: self.rng.choice(VALUES[name]) for name in self.rng.sample(list(VALUES), self.rng.randint(1, 3))}

    def some_edge(self):
        start, end = self.rng.sample(ENTITIES, 2)
        return {"from": start, "relation": "REQUIRES", "to": end, "when": self.rng.choice(list(CONDITIONS))}

    def observe(self):
        effect = put(self.rng.choice(ENTITIES), **self.some_values())
        self.fleet.claim(effect["entity"], **effect["attributes"])
        self.log.append(Happening([effect], self.fleet.now))

    def link(self):
        edge, op, rejects = self.some_edge(), self.rng.choice(["link", "unlink", "unlink"]), len(self.fleet.rejects)
        self.fleet.send(op, **edge)
        if len(self.fleet.rejects) == rejects:
            self.log.append(Happening([edge | {"op": op}], self.fleet.now))

    def some_action(self):
        rng = self.rng
        one, other = rng.sample(ENTITIES, 2)
        if rng.random() < 0.25:
            team = rng.choice(VALUES["team"])
            return {"name": "checked", "args": {"one": one, "other": other, "team": team}}, [put(other, team=team)]
        choices = [
            put(one, **self.some_values()),
            drop(one),
            *({"op": op} | self.some_edge() for op in ("link", "unlink")),
        ]
        effects = rng.choices(choices, [8, 2, 1, 1]) + [put(other, **self.some_values())] * (rng.random() < 0.3)
        beliefs = [{"entity": other, "attribute": name, "value": value} for name, value in self.some_values().items()]
        return {"name": "work", "reliesOn": beliefs[: rng.random() < 0.3]}, effects

    def act(self):
        (action, effects), lease = self.some_action(), self.rng.choice([0, 5, 5, 60])
        decision = self.fleet.act(*effects, **action, lease=lease)
        harm = [breaks_something(world, action, effects) for world in endings(self.log)]
        assert not (decision.allowed and any(harm)), decision.action
        self.allowed_in_doubt += decision.allowed and len(harm) > 1
        if any(harm) and not all(harm):
            self.blocked_by_doubt_alone += 1
        # An operator waives some blocks, so that leases overlap and edges are dropped in doubt.
        if not decision.allowed and self.rng.random() < 0.3:
            decision = self.fleet.approve(decision)
        if decision.allowed:
            until = (self.fleet.now + lease, 0)
            self.log.append(Happening(effects, self.fleet.now, decision.action, None if lease else True, until))

    def end(self):
        open_actions = [happening for happening in self.log if happening.id and not happening.ended]
        if not open_actions:
            return
        action, ok = self.rng.choice(open_actions), self.rng.choice([True, False, None])
        self.fleet.send("outcome", action=action.id, ok=ok)
        action.happened, action.ended = ok, ok is not None
        action.running_until = min(action.running_until, (self.fleet.now, len(self.log)))

    def play(self, steps):
        for _ in range(steps):
            self.fleet.now += self.rng.choice([0, 1, 1, 4])
            self.rng.choices([self.observe, self.link, self.act, self.end], [3, 1, 6, 2])[0]()
            while sum(happening.happened is None for happening in self.log) > 4:
                self.end()
        return self


@pytest.mark.parametrize("seed", range(8))
def test_no_allow_breaks_anything_in_any_ending(seed):
    runs = [Run(f"{seed}/{number}").play(60) for number in range(6)]
    assert sum(run.allowed_in_doubt for run in runs) >= 10
    assert sum(run.blocked_by_doubt_alone for run in runs) >= 3
