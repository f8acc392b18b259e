"""An import path from the first release."""

from phigate.integrations.langchain import GateMiddleware

__all__ = ["GateMiddleware"]
