import asyncio

import pytest
from agents import Agent, Runner, WebSearchTool, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from phigate.integrations.openai_agents import guard_tools, with_prompt_context
from phigate.models.errors import InputError
from tests.client_fixtures import an_hour_ago, believes

set_tracing_disabled(True)


class Order(BaseModel):
    status: str


def shop(ran, **options):
    @function_tool
    def get_order(order: str) -> Order:
        ran.append("get_order")
        return Order(status="open")

    @function_tool(**options)
    async def cancel_order(order: str, force: bool = False) -> Order:
        ran.append("cancel_order")
        if order == "broken":
            raise OSError("the shop is down")
        if order == "slow":
            await asyncio.Future()
        return Order(status="cancelled")

    return [get_order, cancel_order]


async def run(gate, tools, *calls, context=None):
    """What the model was given at each turn, when it made these calls and then stopped."""
    steps = [[function_call(name, args, call_id=f"call_{n}")] for n, (name, args) in enumerate(calls)]
    model = ScriptedModel([*steps, [assistant_message("Done.")]])
    instructions = with_prompt_context(gate, "You are a clerk.")
    agent = Agent("clerk", instructions=instructions, model=model, tools=guard_tools(gate, tools))
    await Runner.run(agent, "Cancel the order", context=context)
    return model.calls


def reply(turn):
    return turn.input[-1]["output"]


async def test_an_agent_is_blocked_on_a_stale_claim_verifies_it_and_is_allowed(async_gate):
    ran, order = [], {"order": "7"}
    await async_gate.claim("order:7", {"status": "open"}, observed_at=an_hour_ago())

    turns = await run(async_gate, shop(ran), ("cancel_order", order), ("get_order", order), ("cancel_order", order))

    assert ran == ["get_order", "cancel_order"]
    assert "The gate blocked cancel_order" in reply(turns[1])
    assert "order:7" in reply(turns[1])
    assert "cancelled" in reply(turns[3])
    assert turns[1].system_instructions.startswith("You are a clerk.")
    assert '"status" of "order:7": stale' in turns[1].system_instructions
    assert "order:7" not in turns[3].system_instructions


async def test_an_error_that_the_sdk_turns_into_text_still_undoes_the_effects(local_gate):
    local_gate.claim("order:broken", {"status": "open"})
    tools = shop([], failure_error_function=lambda _, error: f"Sorry: {error}")
    turns = await run(local_gate, tools, ("cancel_order", {"order": "broken"}))
    assert reply(turns[1]) == "Sorry: the shop is down"
    assert believes(local_gate, "order:broken", "status", "open")


async def test_an_error_that_ends_the_run_undoes_the_effects(local_gate):
    local_gate.claim("order:broken", {"status": "open"})
    with pytest.raises(Exception, match=r"cancel_order|down"):
        await run(local_gate, shop([], failure_error_function=None), ("cancel_order", {"order": "broken"}))
    assert believes(local_gate, "order:broken", "status", "open")


async def test_a_tool_that_times_out_undoes_the_effects(local_gate):
    local_gate.claim("order:slow", {"status": "open"})
    turns = await run(local_gate, shop([], timeout=0.2), ("cancel_order", {"order": "slow"}))
    assert "timed out" in reply(turns[1])
    assert believes(local_gate, "order:slow", "status", "open")


async def test_a_block_reaches_the_model_from_a_tool_with_an_output_schema(local_gate):
    tools = shop([], output_type=Order)
    assert tools[1].output_json_schema
    turns = await run(local_gate, tools, ("cancel_order", {"order": "9"}))
    assert "The gate blocked" in reply(turns[1])


@pytest.mark.parametrize(
    ("arguments", "told"),
    [({"order": "7", "force": "yes"}, "it is forced"), ('{"order": "7"', "not valid JSON"), ("[7]", "JSON object")],
)
async def test_odd_arguments_never_reach_the_tool(local_gate, arguments, told):
    ran = []
    local_gate.claim("order:7", {"status": "open"})
    turns = await run(local_gate, shop(ran), ("cancel_order", arguments))
    assert told in reply(turns[1])
    assert ran == []


async def test_each_run_can_have_its_own_session(local_gate):
    with local_gate.decisions() as decisions:
        await run(lambda name: local_gate.scoped(session=name), shop([]), ("get_order", {"order": "7"}), context="c-42")
        assert next(decisions).session == "c-42"


def test_a_tool_that_runs_at_the_provider_is_refused_and_not_passed_unguarded(local_gate):
    with pytest.raises(InputError, match="WebSearchTool"):
        guard_tools(local_gate, [WebSearchTool()])
