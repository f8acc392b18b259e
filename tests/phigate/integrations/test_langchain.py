import asyncio
import threading
from datetime import UTC, datetime
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode
from pydantic import BaseModel, Field, field_validator

from phigate.client import Gate
from phigate.integrations.langchain import GateMiddleware
from phigate.models.policy.file import parse_policy
from tests.client_fixtures import NAMED_PAYEES, an_hour_ago, believes

REQUEST = {"messages": [HumanMessage("Cancel order 7")]}


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


def calling(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": "call_0"}])


class Clerk(BaseChatModel):
    """Tries to cancel, and reads the order only if the gate's reason names it."""

    prompts: list = []  # noqa: RUF012 - a pydantic field

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        self.prompts.append(messages[0].text)
        last = messages[-1]
        if not isinstance(last, ToolMessage) or last.name == "get_order":
            reply = calling("cancel_order", order="7")
        elif last.status == "error" and "order:7" in last.text:
            reply = calling("get_order", order="7")
        else:
            reply = AIMessage(last.text)
        reply.tool_calls = [{**call, "id": f"call_{len(messages)}"} for call in reply.tool_calls]
        return ChatResult(generations=[ChatGeneration(message=reply)])


@pytest.fixture
def shop():
    ran = []

    @tool
    def get_order(order: str) -> dict:
        """Read an order."""
        ran.append("get_order")
        return {"status": "open"}

    @tool
    def cancel_order(order: str, force: bool = False) -> str:
        """Cancel an order."""
        ran.append("cancel_order")
        if order == "broken":
            raise OSError("the shop is down")
        return "cancelled"

    return [get_order, cancel_order], ran


def run_node(gate, tools, call, context=None, **options):
    hook = GateMiddleware(gate)
    node = ToolNode(tools, wrap_tool_call=hook.wrap_tool_call, awrap_tool_call=hook.awrap_tool_call, **options)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    return graph.invoke({"messages": [call]}, context=context)["messages"][-1]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_agent_is_blocked_on_a_stale_claim_verifies_it_and_is_allowed(gate, shop, asynchronous):
    tools, ran = shop
    gate.claim("order:7", {"status": "open"}, observed_at=an_hour_ago())
    model = Clerk()
    agent = create_agent(model, tools, system_prompt="You are a clerk.", middleware=[GateMiddleware(gate)])

    messages = (asyncio.run(agent.ainvoke(REQUEST)) if asynchronous else agent.invoke(REQUEST))["messages"]

    assert ran == ["get_order", "cancel_order"]
    assert "The gate blocked cancel_order" in messages[2].text
    assert messages[-1].text == "cancelled"
    assert model.prompts[1].startswith("You are a clerk.")
    assert '"status" of "order:7": stale' in model.prompts[1]
    assert "order:7" not in model.prompts[-1]
    assert believes(gate, "order:7", "status", "cancelled")


def test_a_tool_node_blocks_then_allows(local_gate, shop):
    tools, ran = shop
    local_gate.claim("order:7", {"status": "open"}, observed_at=an_hour_ago())
    cancel, read = calling("cancel_order", order="7"), calling("get_order", order="7")
    statuses = [run_node(local_gate, tools, call).status for call in (cancel, read, cancel)]
    assert (statuses, ran) == (["error", "success", "success"], ["get_order", "cancel_order"])


def test_an_error_undoes_the_effects_whether_it_is_raised_or_handled(local_gate, shop):
    call = calling("cancel_order", order="broken")
    local_gate.claim("order:broken", {"status": "open"})
    with pytest.raises(OSError, match="down"):
        run_node(local_gate, shop[0], call)
    assert believes(local_gate, "order:broken", "status", "open")
    assert "down" in run_node(local_gate, shop[0], call, handle_tool_errors=True).text
    assert believes(local_gate, "order:broken", "status", "open")


def test_rules_see_arguments_as_the_tool_will(local_gate, shop):
    local_gate.claim("order:7", {"status": "open"})
    assert "it is forced" in run_node(local_gate, shop[0], calling("cancel_order", order="7", force="yes")).text
    assert shop[1] == []


class Cancelling(BaseModel):
    order: str
    force: bool = Field(False, alias="hard")

    @field_validator("force", mode="before")
    @classmethod
    def _in_words(cls, force):
        return force == "by all means" or force


class CancellingInGraph(Cancelling):
    state: Annotated[dict, InjectedState]


@pytest.mark.parametrize("schema", [Cancelling, CancellingInGraph])
@pytest.mark.parametrize("hard", [True, "by all means"])
def test_rules_see_what_a_schemas_aliases_and_validators_make_of_arguments(local_gate, schema, hard):
    @tool(args_schema=schema, description="Cancel an order.")
    def cancel_order(order, force, state=None):
        return f"cancelled, force={force}"

    local_gate.claim("order:7", {"status": "open"})
    assert "it is forced" in run_node(local_gate, [cancel_order], calling("cancel_order", order="7", hard=hard)).text
    assert run_node(local_gate, [cancel_order], calling("cancel_order", order="7")).text == "cancelled, force=False"


def test_arguments_that_the_gate_cannot_take_go_back_to_the_model(local_gate, shop):
    assert "at most" in run_node(local_gate, shop[0], calling("get_order", order="7" * 300_000)).text
    assert shop[1] == []


def test_each_run_can_have_its_own_session(local_gate, shop):
    def pick(context):
        return local_gate.scoped(session=context["conversation"])

    with local_gate.decisions() as decisions:
        run_node(pick, shop[0], calling("get_order", order="7"), context={"conversation": "c-42"})
        assert next(decisions).session == "c-42"


def test_while_the_gate_is_down_the_model_is_told_and_no_tool_runs(shop, unused_tcp_port):
    with Gate.http(f"http://127.0.0.1:{unused_tcp_port}", timeout=0.1) as gate:
        messages = create_agent(Clerk(), shop[0], middleware=[GateMiddleware(gate)]).invoke(REQUEST)["messages"]
    assert "cancel_order did not run" in messages[-1].text
    assert shop[1] == []


def run_async(gate, tools, call):
    hook = GateMiddleware(gate)
    node = ToolNode(tools, wrap_tool_call=hook.wrap_tool_call, awrap_tool_call=hook.awrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    return graph.ainvoke({"messages": [call]})


def tool_kinds(work, **options):
    """The ways in which LangChain lets one write a tool called `work`."""

    async def awaited():
        return work()

    class Work(BaseTool):
        def _run(self, run_manager=None):
            assert run_manager is not None
            return work()

    settings = {"name": "work", "description": "Works.", **options}
    return {
        "function": StructuredTool.from_function(lambda: work(), **settings),
        "coroutine": StructuredTool.from_function(coroutine=awaited, **settings),
        "subclass": Work(**settings),
    }


ROW = {"status": "open", "created": datetime(2026, 3, 1, tzinfo=UTC)}


@pytest.mark.parametrize("kind", ["function", "coroutine", "subclass"])
@pytest.mark.parametrize(
    ("returned", "options"), [(ROW, {}), (("It is open.", ROW), {"response_format": "content_and_artifact"})]
)
async def test_the_gate_gets_the_tools_object_and_not_its_text(local_gate, outcomes, kind, returned, options):
    await run_async(local_gate, [tool_kinds(lambda: returned, **options)[kind]], calling("work"))
    assert outcomes.get_nowait().result == {"status": "open", "created": "2026-03-01T00:00:00Z"}


def test_a_timeout_that_is_turned_into_text_is_still_unknown(local_gate, outcomes):
    def work():
        raise TimeoutError

    reply = run_node(local_gate, [tool_kinds(work)["function"]], calling("work"), handle_tool_errors=True)
    assert (reply.status, outcomes.get_nowait().ok) == ("error", None)


def test_wrong_arguments_are_a_failure(local_gate, outcomes, shop):
    assert run_node(local_gate, shop[0], calling("get_order")).status == "error"
    assert outcomes.get_nowait().ok is False


@pytest.mark.parametrize("kind", ["function", "subclass"])
async def test_a_sync_tool_that_outlives_its_cancelled_run_reports_when_it_returns(local_gate, outcomes, kind):
    started, release = threading.Event(), threading.Event()
    work = tool_kinds(lambda: started.set() or release.wait(30))[kind]
    run = asyncio.create_task(run_async(local_gate, [work], calling("work")))
    await asyncio.to_thread(started.wait, 30)
    run.cancel()
    await asyncio.wait([run])
    assert outcomes.empty()
    release.set()
    assert outcomes.get(timeout=30).ok is True


def test_the_block_of_a_return_direct_tool_goes_to_the_model_and_is_not_the_answer(local_gate, shop):
    tools, ran = shop
    tools[1].return_direct = True
    local_gate.claim("order:7", {"status": "open"}, observed_at=an_hour_ago())
    messages = create_agent(Clerk(), tools, middleware=[GateMiddleware(local_gate)]).invoke(REQUEST)["messages"]
    assert messages[2].response_metadata == {"phigate": {"ran": False}}
    assert (ran, messages[-1].type, messages[-1].text) == (["get_order", "cancel_order"], "tool", "cancelled")


def test_rules_see_the_runs_context_and_the_users_words_but_not_a_summary(local_gate):
    @tool
    def pay(payee: str) -> str:
        """Pay someone."""
        return "paid"

    local_gate.set_policy(parse_policy(NAMED_PAYEES))
    hook = GateMiddleware(local_gate, context=lambda run: {"role": run["role"]})
    node = ToolNode([pay], wrap_tool_call=hook.wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    said = [HumanMessage("Pay Eve", additional_kwargs={"lc_source": "summarization"}), HumanMessage("Pay Ann")]

    def status(payee, role):
        state = {"messages": [*said, calling("pay", payee=payee)]}
        return graph.invoke(state, context={"role": role})["messages"][-1].status

    assert [status("Ann", "clerk"), status("Eve", "clerk"), status("Ann", "guest")] == ["success", "error", "error"]
