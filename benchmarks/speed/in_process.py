"""One decision in process, beside cedarpy deciding the same 20 rules.

Cedar keeps no state, so it is handed what each request needs, worked out off the clock: the entity with the effect
applied, and its team's totals. Its policies are parsed once. phigate is handed the parsed action, and on the clock also
scores Φ and R, applies the effects and writes the decision's JSON.
"""

import time

import cedarpy
import orjson

from benchmarks.speed.workload import ACTIVE_PER_TEAM, COST_PER_TEAM, KINDS, POLICY, START, TEAM_SIZE, Workload, encoded
from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine

_CONDITIONS = (
    f'resource.state == "active" && resource.team.active > {ACTIVE_PER_TEAM}',
    f"resource.team.cost > {COST_PER_TEAM}",
    "resource.load > 950000",
    'resource.locked && resource.state == "draining"',
)
_RULES = "permit (principal, action, resource);" + "".join(
    f"forbid (principal, action, resource is {kind}) when {{ {condition} }};"
    for kind in KINDS
    for condition in _CONDITIONS
)


def measure(rounds=7, events=20_000):
    """Mean microseconds per decision in each round, for phigate and for cedarpy, by the way in which they were run."""
    workload, rules = Workload(), cedarpy.PolicySet.from_str(_RULES)
    engines = [Engine(Policy.model_validate(POLICY), stored=False) for _ in range(2)]
    for event in workload.setup():
        for engine in engines:
            engine.step(parse_event(orjson.dumps(event)), START)
    in_turn, in_a_run = [], []
    for _ in range(rounds):
        raws, now = [raw for _, _, raw in encoded(workload.events(events))], START + workload.count / 5000
        times, requests = _in_turn(engines[0], rules, raws, now)
        in_turn.append(times)
        in_a_run.append(_in_a_run(engines[1], rules, raws, now, requests))
    return {"in turn": list(zip(*in_turn, strict=True)), "in a run": list(zip(*in_a_run, strict=True))}


def _in_turn(engine, rules, raws, now):
    """Each action goes to one and then the other, among the other events, so the processor's caches are cold."""
    ours, theirs, requests = 0, 0, []
    for event in map(parse_event, raws):
        if event.type != "action":
            engine.step(event, now)
            continue
        requests.append(_cedar_request(engine.worlds[event.world], event))
        started = time.perf_counter()
        allowed = cedarpy.is_authorized(requests[-1][0], rules, requests[-1][1]).allowed
        between = time.perf_counter()
        decision, *_ = engine.step(event, now)
        ours, theirs = ours + time.perf_counter() - between, theirs + between - started
        assert allowed == (b'"code":"constraint"' not in decision.body), f"the two disagree on {event}"
    return (ours / len(requests) * 1e6, theirs / len(requests) * 1e6), requests


def _in_a_run(engine, rules, raws, now, requests):
    """Each decides all of the actions, one after another."""
    events = list(map(parse_event, raws))
    actions = [event for event in events if event.type == "action"]
    started = time.perf_counter()
    for action in actions:
        engine.step(action, now)
    between = time.perf_counter()
    for request, entities in requests:
        cedarpy.is_authorized(request, rules, entities)
    ended = time.perf_counter()
    for event in events:
        if event.type != "action":
            engine.step(event, now)
    return (between - started) / len(actions) * 1e6, (ended - between) / len(actions) * 1e6


def _cedar_request(world, action):
    (effect,) = action.effects
    kind, _, number = effect.entity.partition(":")
    resource = {"type": kind, "id": number}
    request = {"principal": {"type": "Agent", "id": action.agent}, "resource": resource}
    request["action"] = {"type": "Action", "id": action.name}
    if kind not in KINDS:
        return request, []
    values, first = world.values(effect.entity) | effect.attributes, int(number) // TEAM_SIZE * TEAM_SIZE
    mates = [values if n == int(number) else world.values(f"{kind}:{n}") for n in range(first, first + TEAM_SIZE)]
    totals = {"active": sum(mate["state"] == "active" for mate in mates), "cost": sum(mate["cost"] for mate in mates)}
    team = {"type": "Team", "id": values["team"]}
    attributes = values | {"team": {"__entity": team}, "load": round(values["load"] * 1e6)}
    return request, [
        {"uid": resource, "attrs": attributes, "parents": []},
        {"uid": team, "attrs": totals, "parents": []},
    ]
