"""An import path from the first release."""

from phigate.integrations.openai_agents import guard_tools, with_prompt_context

__all__ = ["guard_tools", "with_prompt_context"]
