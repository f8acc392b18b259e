"""python -m benchmarks.rules: what ten rules across calls add to a decision, early and late in one session.

Engines with and without the rules take turns at the same calls, of nine tools. Every call is allowed and succeeds, so
each rule does all of its work. A figure is the median over rounds of the CPU time for one call. The exit status is 1 if
a decision under the rules costs more than 1.5 times one under none, or more late in the session than early. The last
row has no target: it is the worst case, in which each call meets all ten rules.
"""

import gc
import statistics
import sys
import time
from itertools import count, islice

import click
import orjson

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
        self.engine, self.now, self._calls = Engine(parse_policy(policy)), 1e9, enumerate(calls())

    def run(self, how_many):
        """Microseconds for a decision, from its bytes; and for the whole call, with its outcome and its records."""
        engine, deciding, events = self.engine, 0.0, []
        for number, (name, args, result) in islice(self._calls, how_many):
            action = {"type": "action", "world": "w", "id": f"a{number}", "session": "s", "agent": "a", "name": name}
            action |= {"args": args, "context": {"cwd": "/work", "workspace": "/work"}}
            outcome = {"type": "outcome", "world": "w", "id": f"o{number}", "action": f"a{number}", "ok": True}
            events.append((orjson.dumps(action), orjson.dumps(outcome | {"result": result})))
        started = time.process_time()
        for number, (action, outcome) in enumerate(events):
            self.now += 0.01
            before = time.process_time()
            decision, *_ = engine.step(parse_event(action), self.now)
            deciding += time.process_time() - before
            assert b'"reasons":[]' in decision.body, decision.body
            engine.step(parse_event(outcome), self.now)
            if number % ROUND == ROUND - 1:
                engine.drain()
        return deciding / how_many * 1e6, (time.process_time() - started) / how_many * 1e6


@click.command(help=__doc__)
@click.option("--late", default=100_000, help="How many calls the long session has had.")
@click.option("--rounds", default=41)
def main(late, rounds):
    long = Session(RULES)
    for _ in range(late // EARLY - 1):
        long.run(EARLY)
    gc.freeze()
    names = "No rules", f"Ten rules, after {EARLY} calls", f"Ten rules, after {late:,} calls", "Ten rules on one tool"
    rows = {name: [] for name in names}
    for _ in range(rounds):
        sessions = Session("{}"), Session(RULES), long, Session(ON_ONE_TOOL, payments)
        for times, session in zip(rows.values(), sessions, strict=True):
            session.run(EARLY)
            times.append(session.run(ROUND))
    medians = {name: [statistics.median(part) for part in zip(*times, strict=True)] for name, times in rows.items()}
    none, early, later, _ = medians.values()
    print("| | A decision | With its outcome and records |\n|---|---|---|")
    for name, row in medians.items():
        cells = [f"{it:.0f} µs ({it / base:.2f}×)" for it, base in zip(row, none, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |")
    sys.exit(early[0] > MOST_RATIO * none[0] or later[0] > MOST_GROWTH * early[0])


if __name__ == "__main__":
    main()
