"""An `ask`, put to the client's user by elicitation."""

import json

from phigate.mcp import jsonrpc
from phigate.mcp.jsonrpc import Frame, part
from phigate.models.messages import Decision

OWN_ID = "phigate-ask-"
"""The start of the proxy's own request ids and request states."""


def can_elicit(capabilities: dict[str, object]) -> bool:
    """A client that names no mode takes forms."""
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and ("form" in modes or not modes)


def question(decision: Decision, request: Frame) -> Frame:
    """A form with no fields, so the user's whole answer is to accept or decline. It shows the arguments whole."""
    arguments = json.dumps(part(request, "params", "arguments"), ensure_ascii=False)
    lines = [f"Allow {decision.name} with {arguments}?", *(f"- {reason.message}" for reason in decision.reasons)]
    params = {"message": "\n".join(map(_visible, lines)), "requestedSchema": {"type": "object", "properties": {}}}
    mode = {"mode": "form"} if jsonrpc.stateless_version(request) else {}
    return {"method": "elicitation/create", "params": params | mode}


def _visible(line: str) -> str:
    """The model chose this text, which must not hide or forge a part of the question."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
