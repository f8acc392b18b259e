"""The gate for the OpenAI Agents SDK. Needs `phigate[openai-agents]`."""

from phigate.integrations.openai_agents.agent import guard_agent, with_prompt_context
from phigate.integrations.openai_agents.tools import guard_tools

__all__ = ["guard_agent", "guard_tools", "with_prompt_context"]
