"""Applies a policy's `redact` to what the core publishes, so that no reader of its topics has to."""

from typing import Any

from phigate.models.events import Event
from phigate.models.wire import event_data
from phigate.scoring.actions.causes import Cause
from phigate.scoring.world.world import World


def redacted_cause(world: World, cause: Cause, action: Event) -> Cause:
    """The cause as people read it, and as an approval is therefore compared with it."""
    if not world.policy.redaction:
        return cause
    texts = {"message": cause.message, "remedy": cause.remedy, "entities": cause.entities}
    return cause._replace(**_hidden(world, texts, action))


def _hidden(world: World, message: dict[str, Any], event: Event) -> dict[str, Any]:
    """A message may quote the event, and the values of the entities that it names."""
    stored = [{"attributes": world.values(entity)} for entity in message.get("entities", ())]
    hidden: dict[str, Any] = world.policy.redaction.hide(message, event_data(event), stored)
    return hidden
