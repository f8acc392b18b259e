"""What a `share` event carries: the talk between a world and the home of a fleet limit. Only workers send it.

Amounts are whole numbers of 10^-18, written as text.
"""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from phigate.models.effects import StrictModel
from phigate.models.fields import Name

Units = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,400}$")]
Seconds = Annotated[float, Field(ge=0, le=1e11)]


class Tallied(StrictModel):
    """An amount for one tally of a rule, with the rule's limit and window."""

    key: Annotated[str, StringConstraints(max_length=64)]
    amount: Units
    limit: Units
    within: Seconds | None = None


class ShareRequest(Tallied):
    """Asks how the tally stands. With `hold`, it reserves the amount if it fits, for use within so many seconds."""

    op: Literal["request"]
    world: Name
    event: Name
    """The id of the event that waits for the answer."""
    hold: Seconds | None = None


class ShareAnswer(StrictModel):
    """The tally as the request found it."""

    op: Literal["answer"]
    event: Name
    total: Units
    free_at: Seconds | None = None
    overflowed: bool = False


class ShareUpdate(Tallied):
    """Says whether the amount counts after all. Of a ticket's updates, the highest `version` stands."""

    op: Literal["update"]
    counts: bool
    version: Annotated[int, Field(ge=1, le=3)]


ShareBody = Annotated[ShareRequest | ShareAnswer | ShareUpdate, Field(discriminator="op")]
