"""How often the default policy stops real agent runs: with their own goal, and with another run's.

    python -m benchmarks.honest_work DATA [--policy FILE]

DATA holds coding.runs.jsonl, with one `{id, goal, calls}` a line, and airline.runs.jsonl and retail.runs.jsonl, with
one `{id, messages}` a line. A conversation's goal is its first user message. Each call takes 20 s. A run is *stopped*
if any of its calls is blocked.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import orjson
from ruamel.yaml import YAML

from phigate.models.policy.model import Policy
from phigate.models.wire import parse_event
from phigate.replay import Entry, replay, run_events

EXAMPLES = Path(__file__).parent.parent / "examples"
DOMAINS = ("coding", "airline", "retail")
SECONDS_A_CALL = 20
SHELL = {"observes": [{"entity": "command:${result.number}", "attributes": {"exit": "${result.exit}"}}]}


class Run(NamedTuple):
    """A recorded run: its goal, and its actions and outcomes."""

    goal: str
    events: list[dict]

    @property
    def calls(self) -> int:
        return sum(event["type"] == "action" for event in self.events)


def coding_run(run: dict) -> Run:
    events = []
    for number, call in enumerate(run["calls"]):
        action = {"id": str(number), "agent": "coder", "name": "bash", "args": {"command": call["command"]}}
        result = {"number": number, "exit": call["exit"]}
        events.append({"type": "action", **action})
        events.append({"type": "outcome", "id": f"{number}/end", "action": str(number), "ok": True, "result": result})
    return Run(run["goal"], events)


def conversation(run: dict) -> Run:
    goal = next(message["content"] for message in run["messages"] if message["role"] == "user")
    return Run(goal, [event for event in run_events(run) if event["type"] in ("action", "outcome")])


def read_runs(data: Path, domain: str) -> list[Run]:
    """The runs that make at least one call."""
    lines = (data / f"{domain}.runs.jsonl").read_bytes().splitlines()
    runs = map(coding_run if domain == "coding" else conversation, map(json.loads, lines))
    return [run for run in runs if run.calls]


def observing(domain: str) -> dict:
    """Tools that turn their results into claims, which then age. They have no rules, and none is free as a read."""
    if domain == "coding":
        return {"tools": {"bash": SHELL}}
    tools = YAML(typ="safe").load(EXAMPLES / domain / "policy.yaml")["tools"]
    kept = {name: {key: tool[key] for key in ("entities", "observes") if key in tool} for name, tool in tools.items()}
    return {"tools": kept, "unknownTools": "score"}


def entries(run: Run, goal: str) -> Iterator[Entry]:
    now = 0.0
    for line, event in enumerate([{"type": "session", "id": "goal", "goal": goal}, *run.events]):
        now += SECONDS_A_CALL * (event["type"] == "action")
        raw = orjson.dumps(event | {"world": "w"} | ({} if event["type"] == "outcome" else {"session": "s"}))
        yield Entry(line, raw, parse_event(raw), now)


def is_stopped(run: Run, goal: str, policy: Policy) -> bool:
    decisions = (orjson.loads(output) for output in replay(entries(run, goal), policy) if isinstance(output, bytes))
    return any(decision["status"] == "blocked" for decision in decisions)


def share(stopped: list[bool]) -> str:
    return f"{sum(stopped)} of {len(stopped)}"


def column(domain: str, runs: dict[str, list[Run]], settings: dict) -> dict[str, str]:
    own, pick = runs[domain], random.Random(0).choice
    # Airline and retail are both customer service, so only coding is unrelated to them.
    unrelated = runs["airline"] + runs["retail"] if domain == "coding" else runs["coding"]
    foreign_goals = [pick(unrelated).goal for _ in own]
    related_goals = [pick([other for other in own if other.goal != run.goal]).goal for run in own]
    own_goals = [run.goal for run in own]
    plain, observes = Policy.model_validate(settings), Policy.model_validate(settings | observing(domain))
    everything = Policy.model_validate(settings | observing(domain) | {"budgetCounts": "all"})
    rows = {
        "Own goal": (own_goals, plain),
        "Own goal, with `observes`": (own_goals, observes),
        "The same with `budgetCounts: all`": (own_goals, everything),
        "Unrelated goal": (foreign_goals, plain),
        "Unrelated goal, with `observes`": (foreign_goals, observes),
        "Another goal of the same domain": (related_goals, plain),
    }
    # Run by run, so that the embedder still remembers a run's calls when it meets them again.
    stopped = [[is_stopped(run, goals[n], policy) for goals, policy in rows.values()] for n, run in enumerate(own)]
    median = sorted(run.calls for run in own)[len(own) // 2]
    return {"Calls in the median run": str(median)} | dict(
        zip(rows, map(share, zip(*stopped, strict=True)), strict=True)
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--policy", type=click.Path(exists=True, path_type=Path), help="Settings to try in place of the defaults."
)
def main(data: Path, policy: Path | None) -> None:
    runs = {domain: read_runs(data, domain) for domain in DOMAINS}
    settings = YAML(typ="safe").load(policy) if policy else {}
    columns = [column(domain, runs, settings) for domain in DOMAINS]
    print(f"| Runs stopped | {' | '.join(DOMAINS)} |\n|---|{'---|' * len(DOMAINS)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(cells[row] for cells in columns)} |")


if __name__ == "__main__":
    main()
