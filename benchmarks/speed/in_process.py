"""One decision in process, beside cedarpy deciding the same 20 rules.

Cedar keeps no state, so it is handed what each request needs, worked out off the clock: the entity with the effect
applied, and its team's totals. Its policies are parsed once. phigate is handed the parsed action, and on the clock also
scores Φ and R, applies the effects and writes the decision's JSON. The two take turns on each action.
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
        ours = theirs = actions = 0
        for data in workload.events(events):
            event, now = parse_event(orjson.dumps(data)), START + workload.count / 5000
            if event.type != "action":
                engine.step(event, now)
                continue
            request, entities = _cedar_request(engine.worlds[event.world], event)
            started = time.perf_counter_ns()
            allowed = cedarpy.is_authorized(request, rules, entities).allowed
            between = time.perf_counter_ns()
            decision, *_ = engine.step(event, now)
            ours, theirs, actions = ours + time.perf_counter_ns() - between, theirs + between - started, actions + 1
            assert allowed == (b'"code":"constraint"' not in decision.body), f"the two disagree on {data}"
        samples["phigate"].append(ours / actions / 1000)
        samples["cedarpy"].append(theirs / actions / 1000)
    return samples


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
