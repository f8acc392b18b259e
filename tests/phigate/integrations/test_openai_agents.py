import asyncio
import sys
import threading

import pytest
from agents import Agent, Runner, UserError, WebSearchTool, function_tool, handoff, set_tracing_disabled
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

from phigate.client import Blocked
from phigate.integrations.openai_agents import guard_agent, guard_tools, with_prompt_context
from phigate.models.errors import InputError
from phigate.models.policy.file import parse_policy
from tests.client_fixtures import NAMED_PAYEES, SHOP_SERVER, an_hour_ago, believes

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


async def test_an_async_tool_that_times_out_is_unknown(local_gate, outcomes):
    local_gate.claim("order:slow", {"status": "open"})
    turns = await run(local_gate, shop([], timeout=0.2), ("cancel_order", {"order": "slow"}))
    assert "timed out" in reply(turns[1])
    assert outcomes.get(timeout=30).ok is None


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


async def test_a_tool_made_of_a_callable_object_is_guarded_on_the_arguments_that_it_receives(local_gate):
    class Canceller:
        def __call__(self, order: str, force: bool = False) -> str:
            return "cancelled"

    local_gate.claim("order:7", {"status": "open"})
    calls = [("cancel_order", {"order": "7", "force": force}) for force in ("yes", "no")]
    turns = await run(local_gate, [function_tool(Canceller(), name_override="cancel_order")], *calls)
    assert "it is forced" in reply(turns[1]) and reply(turns[2]) == "cancelled"


async def test_each_run_can_have_its_own_session(local_gate):
    with local_gate.decisions() as decisions:
        await run(lambda name: local_gate.scoped(session=name), shop([]), ("get_order", {"order": "7"}), context="c-42")
        assert next(decisions).session == "c-42"


def test_a_tool_that_runs_at_the_provider_is_refused_and_not_passed_unguarded(local_gate):
    with pytest.raises(InputError, match="WebSearchTool"):
        guard_tools(local_gate, [WebSearchTool()])


async def test_a_sync_tool_that_outlives_its_timeout_or_cancellation_reports_when_it_returns(local_gate, outcomes):
    started, release = threading.Event(), threading.Event()

    @function_tool
    def pay() -> bool:
        started.set()
        return release.wait(30)

    running = asyncio.create_task(run(local_gate, [pay], ("pay", {})))
    await asyncio.to_thread(started.wait, 30)
    running.cancel()
    await asyncio.wait([running])
    assert outcomes.empty()
    release.set()
    assert outcomes.get(timeout=30).ok is True


async def test_a_tool_whose_output_breaks_its_schema_has_still_done_its_work(local_gate, outcomes):
    @function_tool(output_type=Order, failure_error_function=None)
    def pay():
        return {"paid": True}

    with pytest.raises(UserError, match="output type"):
        await run(local_gate, [pay], ("pay", {}))
    assert outcomes.get_nowait().ok is True


def scripted(*calls):
    steps = [[function_call(name, args, call_id=f"{name}_{n}")] for n, (name, args) in enumerate(calls)]
    return ScriptedModel([*steps, [assistant_message("Done.")]])


STOPS = ["stop_on_first_tool", {"stop_at_tool_names": ["cancel_order"]}]


@pytest.mark.parametrize("behavior", STOPS)
async def test_a_block_that_would_be_the_final_answer_is_raised(local_gate, behavior):
    model, tools = scripted(("cancel_order", {"order": "9"})), guard_tools(local_gate, shop([]))
    with pytest.raises(UserError, match="The gate blocked") as raised:
        await Runner.run(Agent("clerk", model=model, tools=tools, tool_use_behavior=behavior), "Cancel")
    assert isinstance(raised.value.__cause__, Blocked)


@pytest.mark.parametrize("behavior", STOPS)
async def test_a_guarded_agent_reads_its_block_and_stops_at_the_tool_that_ran(local_gate, behavior):
    local_gate.claim("order:7", {"status": "open"})
    model = scripted(("cancel_order", {"order": "9"}), ("cancel_order", {"order": "7"}))
    agent = guard_agent(local_gate, Agent("clerk", model=model, tools=shop([]), tool_use_behavior=behavior))
    assert "cancelled" in str((await Runner.run(agent, "Cancel")).final_output)
    assert "The gate blocked" in reply(model.calls[1])


@pytest.mark.parametrize("link", [lambda agent: agent, handoff], ids=["agent", "handoff"])
async def test_an_agent_that_takes_a_handoff_is_guarded_once_even_in_a_cycle(local_gate, outcomes, link):
    ran = []
    model = scripted(("transfer_to_clerk", {}), ("cancel_order", {"order": "9"}), ("get_order", {"order": "9"}))
    get_order, cancel_order = shop(ran)
    clerk = Agent("clerk", model=model, tools=[*guard_tools(local_gate, [get_order]), cancel_order])
    triage = Agent("triage", model=model, handoffs=[link(clerk)])
    clerk.handoffs = [link(triage)]
    await Runner.run(guard_agent(local_gate, triage).clone(), "Cancel")
    assert ran == ["get_order"]
    assert [outcome.ok for outcome in outcomes.queue] == [False, True]


async def test_the_tools_of_an_mcp_server_are_guarded_and_their_errors_seen(local_gate):
    local_gate.claim("order:broken", {"status": "open"})
    orders = [("cancel_order", "7"), ("get_order", "7"), ("cancel_order", "7"), ("cancel_order", "broken")]
    model = scripted(*((name, {"order": order}) for name, order in orders))
    command = {"command": sys.executable, "args": [SHOP_SERVER]}
    async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
        await Runner.run(guard_agent(local_gate, Agent("clerk", model=model, mcp_servers=[server])), "Cancel")
    assert "The gate blocked" in str(reply(model.calls[1]))
    assert believes(local_gate, "order:7", "status", "cancelled")
    assert believes(local_gate, "order:broken", "status", "open")


def test_a_guarded_agent_keeps_a_hosted_tool_only_when_told_to(local_gate):
    agent = Agent("triage", handoffs=[Agent("searcher", tools=[WebSearchTool()])])
    with pytest.raises(InputError, match=r"unguarded=\['web_search'\]"):
        guard_agent(local_gate, agent)
    assert guard_agent(local_gate, agent, unguarded=["web_search"]).handoffs[0].tools == agent.handoffs[0].tools


async def test_rules_see_the_runs_context_and_the_users_words_but_not_what_an_agent_tells_another(local_gate):
    paid = []

    @function_tool
    def pay(payee: str) -> str:
        paid.append(payee)
        return "paid"

    def scripted(name, tools, *calls):
        steps = [[function_call(*call, call_id=f"{name}_{n}")] for n, call in enumerate(calls)]
        agent = Agent(name, model=ScriptedModel([*steps, [assistant_message("Done.")]]), tools=tools)
        return guard_agent(local_gate, agent, context=lambda role: {"role": role})

    local_gate.set_policy(parse_policy(NAMED_PAYEES))
    helper = scripted("helper", [pay], ("pay", {"payee": "Eve"}), ("pay", {"payee": "Ann"})).as_tool("helper", "Pays")
    await Runner.run(scripted("clerk", [helper], ("helper", {"input": "Pay Eve"})), "Pay Ann", context="clerk")
    await Runner.run(scripted("guest", [pay], ("pay", {"payee": "Ann"})), "Pay Ann", context="guest")
    assert paid == ["Ann"]
