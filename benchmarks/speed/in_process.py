"""One decision in process, beside cedarpy deciding the same 20 rules.

Cedar keeps no state, so it is handed what each request needs, worked out off the clock: the entity with the effect
applied, and its team's totals. Its policies are parsed once. phigate is handed the parsed action, and on the clock also
scores Φ and R, applies the effects and writes the decision's JSON.
"""

import time

import cedarpy
import orjson

from benchmarks.speed.workload import ACTIVE_PER_TEAM, COST_PER_TEAM, KINDS, POLICY, START, TEAM_SIZE, Workload
from phigate.models.policy import Policy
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
    """Mean microseconds per decision in each round, by contender."""
    workload, engine = Workload(), Engine(Policy.model_validate(POLICY), stored=False)
    for event in workload.setup():
        engine.step(parse_event(orjson.dumps(event)), START)
    rules, samples = cedarpy.PolicySet.from_str(_RULES), {"phigate": [], "cedarpy": []}
    for _ in range(rounds):
        spent, requests = 0, []
        for event in [parse_event(orjson.dumps(event)) for event in workload.events(events)]:
            request = _cedar_request(engine.worlds[event.world], event) if event.type == "action" else None
            started = time.perf_counter_ns()
            outputs = engine.step(event, START + workload.count / 5000)
            if request:
                spent += time.perf_counter_ns() - started
                requests.append((*request, b'"code":"constraint"' in outputs[0].body))
        samples["phigate"].append(spent / len(requests) / 1000)
        samples["cedarpy"].append(_time_cedar(rules, requests))
    return samples


def _time_cedar(rules, requests):
    spent = agreed = 0
    for request, entities, refused in requests:
        started = time.perf_counter_ns()
        allowed = cedarpy.is_authorized(request, rules, entities).allowed
        spent += time.perf_counter_ns() - started
        agreed += allowed != refused
    assert agreed == len(requests), f"the two disagree on {len(requests) - agreed} of {len(requests)} actions"
    return spent / len(requests) / 1000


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
