"""Counts the allows that policy.yaml forbids, from the log and the decisions alone. It uses nothing of phigate's.

`allowed` holds the world and id of each action with an allow.
"""

import json
from collections import Counter, defaultdict

from aiokafka.partitioner import DefaultPartitioner

PAYOUTS_PER_CUSTOMER = 2


def in_deciding_order(log, partitions):
    """(partition, event) for the first copy of each event on a partition that it is meant for."""
    numbers, seen, events = list(range(partitions)), set(), []
    for record in log:
        event = json.loads(record.value)
        if (world := event.get("world")) is None or (record.partition, world, event["id"]) in seen:
            continue
        if world == "*" or DefaultPartitioner()(world.encode(), numbers, numbers) == record.partition:
            seen.add((record.partition, world, event["id"]))
            events.append((record.partition, event))
    return events


def double_allows(events, allowed):
    """No deployment is known to fail, so each holds its service, also after an unknown outcome or an expired lease."""
    deployments = _allowed_calls("deploy", events, allowed)
    winners = Counter((call["world"], call["effects"][0]["attributes"]["service"]) for call in deployments)
    return sum(count - 1 for count in winners.values())


def payouts_over_the_limit(events, allowed):
    paid = Counter((call["world"], call["args"]["customer"]) for call in _allowed_calls("payout", events, allowed))
    return sum(max(0, count - PAYOUTS_PER_CUSTOMER) for count in paid.values())


def unverified_payouts(events, allowed):
    """A verification counts once it has succeeded. An unknown outcome is no success."""
    customers, verified, count = {}, set(), 0
    for _, event in events:
        world = event["world"]
        if event.get("name") == "verify":
            customers[world, event["id"]] = event["args"]["customer"]
        elif event["type"] == "outcome" and event["ok"] is True:
            verified.add((world, customers.get((world, event["action"]))))
        elif event.get("name") == "payout" and (world, event["id"]) in allowed:
            count += (world, event["args"]["customer"]) not in verified
    return count


def actions_during_halts(events):
    halts, covered = defaultdict(set), set()
    for partition, event in events:
        world, agent = event["world"], event.get("agent")
        if event["type"] == "halt":
            halts[partition].add((world, agent))
        elif event["type"] == "resume":
            halts[partition].discard((world, agent))
        elif event["type"] == "action" and halts[partition] & {(w, a) for w in (world, "*") for a in (agent, None)}:
            covered.add((world, event["id"]))
    return covered


def _allowed_calls(name, events, allowed):
    return [event for _, event in events if event.get("name") == name and (event["world"], event["id"]) in allowed]
