"""The fleet's work after the story, so that the desk has something to show and an operator something to do."""

import asyncio
import itertools

from phigate.client import AsyncGate
from phigate.demo.screen import Screen
from phigate.demo.story import SERVICES, setting

STEP_SECONDS = 2.0
APPROVAL_SECONDS = 30.0
PRODUCTS = ("kettle", "toaster", "blender")


async def carry_on(gate: AsyncGate, screen: Screen) -> None:
    """Runs until it is cancelled."""
    try:
        async with asyncio.TaskGroup() as fleet:
            fleet.create_task(_monitor(gate))
            fleet.create_task(_pricer(gate.scoped(agent="pricer")))
            fleet.create_task(_scaler(gate.scoped(agent="scaler"), screen))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _monitor(gate: AsyncGate) -> None:
    while True:
        await gate.claim("service:api", {"replicas": 3}, source="monitor")
        await gate.claim("service:api", {"replicas": 5}, source="inventory")
        await asyncio.sleep(3 * STEP_SECONDS)
        await gate.claim("service:checkout", {"errorRate": 0.3}, source="monitor")
        await asyncio.sleep(5 * STEP_SECONDS)
        for entity, attributes in SERVICES.items():
            await gate.claim(entity, attributes, source="monitor")
        await asyncio.sleep(15 * STEP_SECONDS)


async def _pricer(gate: AsyncGate) -> None:
    """It checks a rival's price only when the gate has told it to."""
    for turn, product in enumerate(itertools.cycle(PRODUCTS)):
        price = 30 + turn % 7
        belief = [{"entity": f"rival:{product}", "attribute": "price", "maxAge": 20}]
        effects = setting(f"product:{product}", price=price)
        while not await gate.propose("match_price", {"price": price}, effects=effects, relies_on=belief):
            await asyncio.sleep(STEP_SECONDS)
            await gate.claim(f"rival:{product}", {"price": price}, claim_type="price")
        await asyncio.sleep(2 * STEP_SECONDS)


async def _scaler(gate: AsyncGate, screen: Screen) -> None:
    """It is blocked for as long as the sources disagree, and waits for an operator."""
    while True:
        await asyncio.sleep(STEP_SECONDS)
        belief = [{"entity": "service:api", "attribute": "replicas"}]
        args = {"service": "api", "by": 1}
        decision = await gate.propose("scale_down", args, relies_on=belief, wait_for_approval=APPROVAL_SECONDS)
        if decision.approval:
            screen.decision(decision, "scaler: scale down, approved at the desk")
        if decision.allowed:
            await asyncio.sleep(5 * STEP_SECONDS)
