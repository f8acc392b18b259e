"""`phigate explain`: why an action was allowed or blocked."""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from phigate.cli._connection import connection_options
from phigate.cli._published import as_json_line, check_name, transport_for, url_option, verdict
from phigate.models.errors import InputError
from phigate.models.messages import Decision, Message
from phigate.terminal import printable

if TYPE_CHECKING:
    from phigate.streams.kafka import Connection

_RISKS = {
    "constraint": "r_c  rules and beliefs that it breaks",
    "dependency": "r_d  edges that it breaks",
    "contradiction": "r_u  disputed claims at or near it",
    "exposure": "r_e  stale claims, weak reasoning, low Φ",
    "provenance": "r_p  little-trusted sources",
    "propagation": "r_g  entities that depend on what it changes",
}
_COHERENCE = {
    "constraints": "V_c  violations: {violations}",
    "freshness": "V_k  stale claims: {stale_claims}",
    "dependencies": "V_d",
    "certainty": "V_u  contradictions: {contradictions}",
    "branch": "V_b  depth: {branch_depth}",
}
_ENDINGS = {True: "succeeded", False: "failed", None: "unknown"}
_BAR = 10


@click.command("explain")
@click.argument("action", callback=check_name)
@connection_options
@url_option
@click.option("--world", callback=check_name, help="The action's world. With it, only one partition is searched.")
@click.option("--json", "as_json", is_flag=True, help="Print each decision as one line of JSON.")
def command(action: str, connection: "Connection", url: str | None, world: str | None, as_json: bool) -> None:
    """Show why the action with this id was allowed or blocked, and what would lift a block.

    Over Kafka it shows every revision that the decisions topic still holds.
    """
    found = asyncio.run(_find(connection, url, action, world))
    if not found:
        place = f" in the world {world!r}" if world else ""
        raise InputError(f"no decision for the action {action!r}{place}; `phigate tail` shows the ids of new ones")
    if as_json:
        click.echo("\n".join(as_json_line(body) for _, body in found))
    else:
        click.echo("\n\n".join("\n".join(_lines(decision)) for decision, _ in found))


async def _find(
    connection: "Connection", url: str | None, action: str, world: str | None
) -> list[tuple[Decision, bytes]]:
    from phigate.client.feed import Copies

    async with transport_for(connection, url) as transport:
        bodies = await transport.decisions_of(action, world)
    copies = Copies()
    read = [(copies.first("decisions", body), body) for body in bodies]
    return [(message, body) for message, body in read if isinstance(message, Decision) and message.action == action]


def _lines(decision: Decision) -> Iterator[str]:
    yield f"{printable(decision.name or 'The action')} was {verdict(decision)}"
    yield from (f"  {label:<9}{printable(str(value))}" for label, value in _facts(decision).items() if value)
    for reason in decision.reasons:
        label = ", ".join(part for part in (reason.code, reason.rule, reason.severity) if part)
        yield f"\n{printable(reason.message)} ({printable(label)})"
        yield f"  To lift it: {printable(reason.remedy)}"
    yield from (f"\nWarning: {printable(f'{each.message} ({each.rule})')}" for each in decision.warnings)
    yield f"\nRisk R {decision.risk_score:.2f}, with {decision.budget_left:.2f} of the budget left"
    yield from _terms(decision.risk, _RISKS)
    yield f"\nCoherence Φ {decision.coherence_score:.2f} ({decision.band}), as the action found it"
    counts = dict(decision.world_state)
    yield from _terms(decision.coherence, {name: note.format(**counts) for name, note in _COHERENCE.items()})


def _facts(decision: Decision) -> dict[str, object]:
    approval, outcome = decision.approval, decision.outcome
    return {
        "action": f"{decision.action}, revision {decision.revision}",
        "world": decision.world,
        "agent": decision.agent,
        "session": decision.session,
        "at": f"{decision.at:%Y-%m-%d %H:%M:%S} UTC",
        "policy": decision.policy_version,
        "approval": approval and ": ".join(part for part in (approval.by, approval.reason) if part),
        "outcome": outcome and _ENDINGS[outcome.ok],
    }


def _terms(terms: Message, notes: dict[str, str]) -> Iterator[str]:
    for name, value in terms:
        yield f"  {name:<14}{value:.2f}  {'█' * round(_BAR * value):·<{_BAR}}  {notes[name]}"
