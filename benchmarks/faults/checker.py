"""Judges a run from its topics alone. It reads them with a stock consumer, and shares no code with the worker."""

import json
from collections import defaultdict
from dataclasses import dataclass

from aiokafka.partitioner import DefaultPartitioner

from benchmarks.faults import invariants
from benchmarks.faults.fleet_limit import spending
from phigate.models.events import PolicyEvent
from phigate.models.wire import InvalidEvent, parse_event
from phigate.scoring.engine import Engine


@dataclass
class Verdict:
    events: int
    actions: int
    allowed: int
    actions_during_halts: int
    fleet_limit_spent: float
    extra_copies: int
    state_records: int
    missing_decisions: int
    conflicting_copies: int
    double_allows: int
    allows_against_rules: int
    allows_during_halts: int
    allows_over_fleet_limit: int
    decisions_unlike_replay: int
    state_unlike_replay: int

    @property
    def violations(self):
        return (
            self.missing_decisions
            + self.conflicting_copies
            + self.double_allows
            + self.allows_against_rules
            + self.allows_during_halts
            + self.allows_over_fleet_limit
            + self.decisions_unlike_replay
            + self.state_unlike_replay
        )


def check(topics, policy, partitions):
    """`topics` is a `GateTopics`, and the workers have stopped."""
    log = topics.records("events")
    actions = {(e["world"], e["id"]) for e in (json.loads(r.value) for r in log) if e["type"] == "action"}
    events = invariants.in_deciding_order(log, partitions)
    halted = invariants.actions_during_halts(events)
    published = topics.read("decisions")
    copies = by_identity(published)
    allowed = {(d["world"], d["action"]) for d in published if d["status"] == "allowed"}
    grants = {"rule": "five-grants", "tool": "grant", "limit": 5, "same": "account"}
    over_fleet_limit, fleet_limit_spent = spending([event for _, event in events], published, **grants)
    stored, positions = fold_changelog(topics.records("changelog"))
    replayed_decisions, replayed_state = replay(log, policy, partitions, positions)
    expected = by_identity(replayed_decisions)
    return Verdict(
        events=len(log),
        actions=len(actions),
        allowed=len(allowed),
        actions_during_halts=len(halted),
        fleet_limit_spent=fleet_limit_spent,
        extra_copies=len(published) - len(replayed_decisions),
        state_records=len(stored),
        missing_decisions=len(actions - {identity[:2] for identity in copies}),
        conflicting_copies=sum(len(versions) > 1 for versions in copies.values()),
        double_allows=invariants.double_allows(events, allowed),
        allows_against_rules=invariants.unverified_payouts(events, allowed)
        + invariants.payouts_over_the_limit(events, allowed),
        allows_during_halts=len(halted & allowed),
        allows_over_fleet_limit=over_fleet_limit,
        decisions_unlike_replay=len(differences(copies, expected)),
        state_unlike_replay=len(differences(stored, replayed_state)),
    )


def by_identity(decisions):
    """The distinct versions of each decision. A retry's copy may add the outcome that was reported since."""
    versions = defaultdict(set)
    for decision in decisions:
        identity = (decision["world"], decision["action"], decision["digest"], decision["revision"])
        # An action that never parsed is not remembered, so each attempt is refused at its own time.
        varying = {"outcome", "at"} if any(r["code"] == "invalid" for r in decision["reasons"]) else {"outcome"}
        versions[identity].add(json.dumps({k: v for k, v in decision.items() if k not in varying}, sort_keys=True))
    return versions


def differences(found, expected):
    return [key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)]


def fold_changelog(records):
    """The engine's records by partition and key, and each partition's committed position."""
    latest = {(record.partition, record.key): record.value for record in records}
    state = {place: json.loads(value) for place, value in latest.items() if value and place[1].startswith(b"[")}
    return state, {p: json.loads(value)["position"] for (p, key), value in latest.items() if key == b"#commit"}


def replay(log, policy, partitions, positions):
    """One uninterrupted pass over the log. An event on the wrong partition counts where its forwarded copy is."""
    numbers = list(range(partitions))
    engines = [Engine(partitioned=True) for _ in numbers]
    for engine in engines:
        engine.step(PolicyEvent(world="*", id="initial-policy", policy=policy), 0.0)
    decisions = []
    for record in log:
        if record.offset >= positions.get(record.partition, 0):
            continue
        engine, now, outputs = engines[record.partition], record.timestamp / 1000, []
        try:
            event = parse_event(record.value)
        except InvalidEvent as error:
            outputs = engine.refuse(record.value, error, now)
        else:
            if event.world == "*" or DefaultPartitioner()(event.world.encode(), numbers, numbers) == record.partition:
                outputs = engine.step(event, now)
        decisions += [json.loads(output.body) for output in outputs if output.topic == "decisions"]
    return decisions, {(p, key): json.loads(value) for p in numbers for key, value in engines[p].dump()}
