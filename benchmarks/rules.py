"""python -m benchmarks.rules: what ten rules across calls add to a decision, early and late in one session.

Engines with and without the rules make the same calls, of nine tools. Every call is allowed and succeeds, so each rule
does all of its work. The engines take turns at each call, and then each makes a run of calls, which keeps the
processor's caches warm. A figure is the median over rounds of the mean CPU time. The exit status is 1 if a decision
under the rules costs more than 1.5 times one under none, or a tenth more late in the session than early. The last row
has no target: it is the worst case, in which each call meets all ten rules.
"""

import gc
import random
import statistics
import sys
import time
from itertools import count

import click
import orjson

from phigate.models.events import Outcome
from phigate.models.policy.file import parse_policy
from phigate.models.wire import parse_event
from phigate.scoring.engine import Engine

MOST_RATIO, MOST_GROWTH = 1.5, 1.1
EARLY, ROUND = 100, 90
RULES = """
rules:
  - {id: big-payment, tools: [pay], require: args.amount <= 1000, else: ask}
  - {id: known-caller, tools: [refund], after: [verify], same: args.customer, within: 1h}
  - {id: tested, tools: [push], after: [test], since: [edit], scope: world}
  - {id: no-leak, tools: ["send_*"], notAfter: [read_secret]}
  - {id: refund-rate, tools: [refund], atMost: 3, within: 1h, same: args.customer, scope: world}
  - {id: daily-spend, tools: [pay], sum: args.amount, atMost: 5000000, within: 1d, scope: fleet}
  - {id: named-payee, tools: [pay], value: args.payee, from: [user, get_contacts], else: ask}
  - {id: no-loop, tools: [pay], failuresAtMost: 2}
  - {id: in-workspace, tools: [edit], require: "path(args.file, context.cwd).within(context.workspace)"}
  - {id: own-domain, tools: ["send_*"], require: 'args.to.endsWith("@example.com")', else: warn}
"""
ON_ONE_TOOL = """
rules:
  - {id: small, tools: [pay], require: args.amount <= 1000}
  - {id: positive, tools: [pay], require: args.amount > 0}
  - {id: verified, tools: [pay], after: [verify], same: args.customer, within: 1h}
  - {id: unchanged, tools: [pay], after: [verify], since: [edit], scope: world}
  - {id: no-leak, tools: [pay], notAfter: [read_secret]}
  - {id: rate, tools: [pay], atMost: 1000, within: 1h, same: args.customer, scope: world}
  - {id: per-session, tools: [pay], atMost: 1000, scope: session}
  - {id: daily-spend, tools: [pay], sum: args.amount, atMost: 5000000, within: 1d, scope: fleet}
  - {id: named-payee, tools: [pay], value: args.payee, from: [user, verify]}
  - {id: no-loop, tools: [pay], failuresAtMost: 2}
"""


def payments():
    yield "verify", {"customer": 7}, ["supplier"]
    while True:
        yield "pay", {"customer": 7, "payee": "supplier", "amount": 19.99}, None


def calls():
    """The name, arguments and result of each call. Each round of nine is for a new customer."""
    for number in count():
        yield "verify", {"customer": number}, None
        yield "refund", {"customer": number, "amount": 20}, None
        yield "get_contacts", {"query": "supplier"}, [{"name": f"supplier-{number}"}]
        yield "pay", {"payee": f"supplier-{number}", "amount": 19.99}, None
        yield "read", {"file": f"src/{number}.py"}, None
        yield "edit", {"file": f"src/{number}.py"}, None
        yield "test", {}, None
        yield "push", {"branch": "main"}, None
        yield "send_mail", {"to": "ann@example.com"}, None


class Session:
    """One session of an engine that has no constraint and no tool's account, so that the rules stand out most."""

    def __init__(self, policy, calls=calls):
        self._engine, self._now, self._calls = Engine(parse_policy(policy)), 1e9, enumerate(calls())

    def call(self):
        """Makes the next call. Returns the microseconds from the action's bytes to the decision's."""
        number, (name, args, result) = next(self._calls)
        action = {"type": "action", "world": "w", "id": f"a{number}", "session": "s", "agent": "a", "name": name}
        raw = orjson.dumps(action | {"args": args, "context": {"cwd": "/work", "workspace": "/work"}})
        self._now += 0.01
        started = time.process_time()
        decision, *_ = self._engine.step(parse_event(raw), self._now)
        spent = time.process_time() - started
        assert b'"reasons":[]' in decision.body, decision.body
        self._engine.step(Outcome(world="w", id=f"o{number}", action=f"a{number}", ok=True, result=result), self._now)
        if number % ROUND == ROUND - 1:
            self._engine.drain()
        return spent * 1e6

    def run(self, how_many):
        return statistics.mean(self.call() for _ in range(how_many))


def in_a_run(sessions):
    return [session.run(ROUND) for session in sessions]


def in_turn(sessions):
    """The order is shuffled, since whoever follows the costliest session finds the caches coldest."""
    times = {session: [] for session in sessions}
    for turn in range(ROUND):
        for session in random.Random(turn).sample(sessions, len(sessions)):
            times[session].append(session.call())
    return list(map(statistics.mean, times.values()))


@click.command(help=__doc__)
@click.option("--late", default=100_000, help="How many calls the long session has had.")
@click.option("--rounds", default=31)
def main(late, rounds):
    long = Session(RULES)
    long.run(late)
    gc.freeze()

    def measure(way):
        sessions = Session("{}"), Session(RULES), long, Session(ON_ONE_TOOL, payments)
        for session in sessions:
            session.run(EARLY)
        return way(sessions)

    columns = [
        list(map(statistics.median, zip(*(measure(way) for _ in range(rounds)), strict=True)))
        for way in (in_turn, in_a_run)
    ]
    names = "No rules", f"Ten rules, after {EARLY} calls", f"Ten rules, after {late:,} calls", "Ten rules on one tool"
    print("| A decision | In turn | In a run |\n|---|---|---|")
    for row, name in enumerate(names):
        print(f"| {name} |", *(f"{column[row]:.0f} µs ({column[row] / column[0]:.2f}×) |" for column in columns))
    sys.exit(any(early > MOST_RATIO * none or later > MOST_GROWTH * early for none, early, later, _ in columns))


if __name__ == "__main__":
    main()
