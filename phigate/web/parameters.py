"""The query parameters of each route. Names go here and not in the path, where `/` and `..` would be rewritten."""

import math
from collections.abc import Collection
from typing import Annotated, Literal, TypeVar

from multidict import MultiMapping
from pydantic import Field, ValidationError

from phigate.models.errors import InputError
from phigate.models.fields import EntityName, Model, Name, Time
from phigate.models.messages import Topic
from phigate.models.problems import first_problem
from phigate.web.index.queries import Selection

Seconds = Annotated[float, Field(gt=0, le=60, description="How many seconds to wait.")]
Limit = Annotated[int, Field(ge=1, le=1000, description="The most entries in a list.")]
Rows = Annotated[int, Field(ge=1, le=100, description="The most entries in a list.")]
Cursor = Annotated[str | None, Field(max_length=4096, description="The `next` of the page before.")]


class Parameters(Model):
    """None."""


class Waiting(Parameters):
    timeout: Seconds = 10.0


class InWorld(Parameters):
    world: Name


class OfList(InWorld):
    limit: Limit = 20


class OfEntity(InWorld):
    entity: EntityName


class OfDecisions(OfList):
    status: Literal["allowed", "blocked"] | None = None


class OfAction(InWorld):
    action: Name


class OfRevision(OfAction):
    after: Annotated[int, Field(ge=0, description="Wait for a revision above this one.")] | None = None
    timeout: Seconds = 30.0


class InWorlds(Parameters):
    world: Annotated[Name | None, Field(description="By default, every world of the token.")] = None


class OfWorlds(Parameters):
    like: Annotated[Name | None, Field(description="Only worlds of this name, in any letter case.")] = None
    own: Annotated[bool, Field(description="Only worlds that have a policy of their own.")] = False


class Following(InWorlds):
    topic: list[Topic] = Field(default=["decisions", "coherence", "alerts"])


class OfQueue(InWorlds):
    limit: Rows = 20


class OfFleet(Parameters):
    name: Annotated[str, Field(max_length=256, description="Only worlds whose name holds this text.")] = ""
    offset: Annotated[int, Field(ge=0, le=2**31, description="How many worlds to skip.")] = 0
    limit: Limit = 50


class Filters(InWorlds):
    """Which decisions are meant. Each name must match exactly."""

    action: Name | None = None
    agent: Name | None = None
    session: Name | None = None
    tool: Name | None = None
    status: Literal["allowed", "blocked", "wouldBlock", "ask"] | None = None
    reason: Annotated[Name | None, Field(description="The code or the rule id of a reason or a warning.")] = None
    since: Time | None = None
    until: Time | None = None

    def selection(self, worlds: Collection[str]) -> Selection:
        """`worlds` are those meant if `world` names none."""
        names = self.model_dump(include={"action", "agent", "session", "tool", "status", "reason"})
        since = self.since.timestamp() if self.since else 0.0
        until = self.until.timestamp() if self.until else math.inf
        return Selection([self.world] if self.world else worlds, **names, since=since, until=until)


class Searching(Filters):
    before: Cursor = None
    limit: Limit = 50


class OfSession(InWorld):
    session: Name
    before: Cursor = None
    limit: Rows = 50


class OfRules(InWorlds):
    since: Annotated[Time | None, Field(description="By default, 24 hours ago.")] = None


P = TypeVar("P", bound=Parameters)


def read_parameters(query: MultiMapping[str], model: type[P]) -> P:
    """Raises InputError for one that is unknown, missing, repeated or out of range."""
    given = {name: values if len(values := query.getall(name)) > 1 or name == "topic" else values[0] for name in query}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError(f"query parameter {first_problem(error, given, model)}") from None
