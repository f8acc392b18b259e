"""Whole agents under the gate: their own tools, those of their MCP servers, and the agents that they hand off to."""

import dataclasses
import inspect
import weakref
from collections.abc import Awaitable, Callable, Collection
from typing import Any, TypeVar

from agents import Agent, FunctionTool, FunctionToolResult, Handoff, RunContextWrapper, Tool, ToolsToFinalOutputResult
from agents.mcp import MCPServer, MCPToolCustomDataContext
from cachetools import LRUCache

from phigate.client.attempt import LEASE_SECONDS
from phigate.integrations import calls
from phigate.integrations.openai_agents.tools import GuardedInvoker, RefusalText, ends_run, guarded, running
from phigate.models.errors import InputError

Context = TypeVar("Context")
# A handoff may make a new agent each time.
_AGENTS = 1024


def guard_agent(
    gate: calls.GateSource,
    agent: Agent[Context],
    *,
    unguarded: Collection[str] = (),
    lease: float = LEASE_SECONDS,
    wait_for_approval: float = 0,
    context: calls.ContextSource = None,
    user_messages: bool = True,
) -> Agent[Context]:
    """A copy of the agent in which every tool runs only if the gate allows, through any number of handoffs.

    A tool that is no function tool cannot be guarded, and is refused unless its name is in `unguarded`.
    """
    return _Team(calls.HookOptions(gate, lease, wait_for_approval, context, user_messages), unguarded).agent(agent)


def with_prompt_context(
    gate: calls.GateSource, instructions: str = ""
) -> Callable[[RunContextWrapper[Any], Agent[Any]], Awaitable[str]]:
    """An agent's `instructions`, followed at each turn by Φ and the claims to re-verify."""

    async def current(run: RunContextWrapper[Any], _: Agent[Any]) -> str:
        context = await calls.context_soon(calls.gate_for(gate, run.context))
        return "\n\n".join(part for part in (instructions, context) if part)

    return current


class _Team:
    """Makes one guarded copy of each agent that a run can reach."""

    def __init__(self, options: calls.HookOptions, unguarded: Collection[str]) -> None:
        self._options = options
        self._unguarded = frozenset([unguarded] if isinstance(unguarded, str) else unguarded)
        # Each original is kept, so that its id stays its own.
        self._copies: LRUCache[int, tuple[Agent[Any], Agent[Any]]] = LRUCache(_AGENTS)

    def agent(self, original: Agent[Any]) -> Agent[Any]:
        if id(original) in self._copies:
            return self._copies[id(original)][1]
        tools, behavior = [self._tool(tool) for tool in original.tools], _past_refusals(original.tool_use_behavior)
        agent = original.clone(tools=tools, tool_use_behavior=behavior)
        agent.__class__ = self._guarding(type(original))
        self._copies[id(original)] = original, agent
        agent.handoffs = [self._handoff(handoff) for handoff in original.handoffs]
        return agent

    def _tool(self, tool: Tool) -> Tool:
        if tool.name in self._unguarded or isinstance(getattr(tool, "on_invoke_tool", None), GuardedInvoker):
            return tool
        if not isinstance(tool, FunctionTool):
            raise InputError(f"a {type(tool).__name__} cannot be guarded; to keep it, give unguarded=[{tool.name!r}]")
        return guarded(self._options, tool)

    def _guarding(self, kind: type[Agent[Any]]) -> type[Agent[Any]]:
        """The SDK lists an agent's tools anew at each turn. In a subclass, so that a clone is guarded too."""

        async def get_all_tools(agent: Agent[Any], run_context: RunContextWrapper[Any]) -> list[Tool]:
            for server in agent.mcp_servers:
                _ResultTap.attach(server)
            return [self._tool(tool) for tool in await kind.get_all_tools(agent, run_context)]

        return type(kind.__name__, (kind,), {"get_all_tools": get_all_tools})

    def _handoff(self, handoff: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(handoff, Agent):
            return self.agent(handoff)

        async def hand_off(context: RunContextWrapper[Any], text: str) -> Agent[Any]:
            return self.agent(await handoff.on_invoke_handoff(context, text))

        copied = dataclasses.replace(handoff, on_invoke_handoff=hand_off)
        # The SDK follows this when it restores a paused run, and must find the guarded agent.
        if isinstance(target := handoff._agent_ref and handoff._agent_ref(), Agent):
            copied._agent_ref = weakref.ref(self.agent(target))
        return copied


def _past_refusals(behavior: Any) -> Any:
    """The `tool_use_behavior`, except that the model always gets to read a refusal."""
    if behavior == "run_llm_again":
        return behavior

    async def decide(context: RunContextWrapper[Any], results: list[FunctionToolResult]) -> Any:
        if any(isinstance(result.output, RefusalText) for result in results):
            return ToolsToFinalOutputResult(is_final_output=False)
        if callable(behavior):
            return await _awaited(behavior(context, results))
        final = [result.output for result in results if ends_run(behavior, result.tool)]
        return ToolsToFinalOutputResult(is_final_output=bool(final), final_output=final[0] if final else None)

    return decide


class _ResultTap:
    """A server's `custom_data_extractor`, which is the one place where the SDK shows a result's `isError`."""

    def __init__(self, own: Callable[[MCPToolCustomDataContext], Any] | None) -> None:
        self._own = own

    @classmethod
    def attach(cls, server: MCPServer) -> None:
        if not isinstance(own := getattr(server, "custom_data_extractor", None), cls):
            server.custom_data_extractor = cls(own)

    async def __call__(self, call: MCPToolCustomDataContext) -> Any:
        context, attempt = running.get((None, None))
        if attempt is not None and context is call.run_context:
            structured = call.structured_content and dict(call.structured_content)
            attempt._returned({"content": call.tool_output, "structuredContent": structured, "isError": call.is_error})
        return self._own and await _awaited(self._own(call))


async def _awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
