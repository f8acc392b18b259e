"""Six things that go wrong in a fleet of agents, in a small web shop, and what the gate does about each."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from phigate.client import AsyncGate
from phigate.demo.screen import Screen
from phigate.models.messages import Decision

WORLD = "shop"
SERVICES: dict[str, dict[str, Any]] = {
    "service:api": {"version": "2.2", "replicas": 3},
    "service:checkout": {"version": "5.0", "errorRate": 0.01},
    "cache:sessions": {"status": "up"},
    "database:orders": {"primary": "eu-1"},
}
RIVALS = 5
TOOL_TIMEOUT_SECONDS = 0.2


def setting(entity: str, **attributes: Any) -> list[dict[str, Any]]:
    """The effects of an action that gives one entity these values."""
    return [{"op": "set", "entity": entity, "attributes": attributes}]


async def tell(gate: AsyncGate, screen: Screen) -> None:
    for entity, attributes in SERVICES.items():
        await gate.claim(entity, attributes, source="monitor")
    await gate.link("service:checkout", "REQUIRES", "cache:sessions")
    await gate.link("service:checkout", "DEPENDS_ON", "database:orders")
    await gate.link("service:api", "DEPENDS_ON", "database:orders")
    for scene in (_race, _stale_claim, _contradiction, _drift, _approval, _timeout):
        await scene(gate, screen)


async def _race(gate: AsyncGate, screen: Screen) -> None:
    screen.heading(f"1. A race: {RIVALS} agents deploy the same service at once")

    async def deploy(number: int) -> Decision:
        effects = setting(f"deployment:{40 + number}", service="api", status="active")
        return await gate.scoped(agent=f"deployer-{number}").propose("deploy", {"service": "api"}, effects=effects)

    decisions = await asyncio.gather(*(deploy(number + 1) for number in range(RIVALS)))
    for alike in ([d for d in decisions if d.allowed], [d for d in decisions if not d.allowed]):
        if alike:
            others = f" and {len(alike) - 1} more" if alike[1:] else ""
            screen.decision(alike[0], f"{alike[0].agent}{others}: deploy api")


async def _stale_claim(gate: AsyncGate, screen: Screen) -> None:
    screen.heading("2. An agent acts on a price that it read 20 minutes ago")
    pricer, long_ago = gate.scoped(agent="pricer"), datetime.now(UTC) - timedelta(minutes=20)
    belief = [{"entity": "rival:kettle", "attribute": "price", "maxAge": 60}]

    async def match(price: int, observed_at: datetime | None) -> Decision:
        await pricer.claim("rival:kettle", {"price": price}, claim_type="price", observed_at=observed_at)
        effects = setting("product:kettle", price=price)
        return await pricer.propose("match_price", {"price": price}, effects=effects, relies_on=belief)

    screen.decision(await match(19, long_ago), "pricer: match the rival's price of 19")
    screen.decision(await match(34, None), "pricer: reads it again, and matches 34")


async def _contradiction(gate: AsyncGate, screen: Screen) -> None:
    screen.heading("3. Two sources disagree on which database is the primary")
    migrator = gate.scoped(agent="migrator")
    belief = [{"entity": "database:orders", "attribute": "primary"}]
    await gate.claim("database:orders", {"primary": "eu-2"}, source="inventory")
    screen.decision(await migrator.propose("migrate_schema", relies_on=belief), "migrator: migrate the schema")
    await gate.resolve("database:orders", "primary", "monitor")
    again = await migrator.propose("migrate_schema", relies_on=belief)
    screen.decision(again, "migrator: again, after an operator resolved it")


async def _drift(gate: AsyncGate, screen: Screen) -> None:
    goal = "Handle customers' refund requests"
    screen.heading(f'4. An agent drifts from its goal, "{goal}"')
    support = gate.scoped(agent="support")
    await support.open_session(goal=goal)
    for name, description in (
        ("refund", "refund the customer for a broken kettle"),
        ("run_shell", "recompile the Linux kernel on the build servers"),
    ):
        screen.decision(await support.propose(name, description=description), f"support: {description}")


async def _approval(gate: AsyncGate, screen: Screen) -> None:
    screen.heading("5. An agent wants to delete a cache that checkout requires")
    effects = [{"op": "delete", "entity": "cache:sessions"}]
    decision = await gate.scoped(agent="janitor").propose("delete_cache", effects=effects)
    screen.decision(decision, "janitor: delete cache:sessions")
    if not decision.allowed:
        approved = await gate.approve(decision, by="operator", reason="planned maintenance")
        screen.decision(approved, "janitor: the same action, approved by an operator")


async def _timeout(gate: AsyncGate, screen: Screen) -> None:
    screen.heading("6. A deployment times out, and nobody knows whether it went through")
    first, second = gate.scoped(agent="deployer-1"), gate.scoped(agent="deployer-2")

    def deploying(number: int) -> list[dict[str, Any]]:
        return setting(f"deployment:{number}", service="checkout", status="active")

    with suppress(TimeoutError):
        async with first.attempt("deploy", effects=deploying(51), action_id="deploy-51") as attempt:
            screen.decision(attempt.decision, "deployer-1: deploy checkout; its tool times out")
            await asyncio.wait_for(asyncio.Event().wait(), TOOL_TIMEOUT_SECONDS)
    screen.decision(await second.propose("deploy", effects=deploying(52)), "deployer-2: deploy checkout")
    await gate.claim("deployment:51", {"service": "checkout", "status": "failed"}, source="monitor")
    again = await second.propose("deploy", effects=deploying(52))
    screen.decision(again, "deployer-2: again, after the monitor saw that the first had failed")
