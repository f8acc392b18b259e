"""Applies a policy's `redact` to what the core publishes, so that no reader of its topics has to."""

from typing import Any

import orjson

from phigate.models.events import Event
from phigate.models.fields import check_json
from phigate.models.policy.model import Policy
from phigate.models.wire import event_data
from phigate.scoring.actions.causes import Cause
from phigate.scoring.world.world import World


def redacted_causes(world: World, causes: list[Cause], action: Event) -> list[Cause]:
    """The causes as people read them, and as an approval is therefore compared with them."""
    if not world.policy.redaction:
        return causes
    # As one message, so that the action and each entity are searched once.
    texts = [{"message": cause.message, "remedy": cause.remedy, "entities": cause.entities} for cause in causes]
    named = list(dict.fromkeys(entity for cause in causes for entity in cause.entities))
    hidden = redacted_message(world, {"causes": texts, "entities": named}, event_data(action))["causes"]
    return [cause._replace(**text) for cause, text in zip(causes, hidden, strict=True)]


def redacted_message(world: World, message: dict[str, Any], *sources: Any) -> dict[str, Any]:
    """A message may quote its `sources`, and the values of the entities that it names."""
    if not world.policy.redaction:
        return message
    stored = [{"attributes": world.values(entity)} for entity in message.get("entities", ())]
    hidden: dict[str, Any] = world.policy.redaction.hide(message, stored, *sources)
    return hidden


def redacted_refusal(policy: Policy, text: str, raw: bytes) -> str:
    """Text that may quote the refused input `raw`."""
    if not policy.redaction:
        return text
    try:
        event = check_json(orjson.loads(raw))
    except ValueError:
        event = None
    return policy.redaction.hide_refusal(text, event)
