"""The query parameters of each route. Names go here and not in the path, where `/` and `..` would be rewritten."""

from typing import Annotated, Literal, TypeVar

from multidict import MultiMapping
from pydantic import Field, ValidationError

from phigate.models.errors import InputError
from phigate.models.fields import EntityName, Model, Name
from phigate.models.messages import Topic
from phigate.models.problems import first_problem

Seconds = Annotated[float, Field(gt=0, le=60, description="How many seconds to wait.")]
Limit = Annotated[int, Field(ge=1, le=1000, description="The most entries in a list.")]


class Parameters(Model):
    """None."""


class Waiting(Parameters):
    timeout: Seconds = 10.0


class InWorld(Parameters):
    world: Name


class Listing(InWorld):
    limit: Limit = 20


class OfEntity(InWorld):
    entity: EntityName


class OfDecisions(Listing):
    status: Literal["allowed", "blocked"] | None = None


class OfAction(InWorld):
    action: Name


class OfRevision(OfAction):
    after: Annotated[int, Field(ge=0, description="Wait for a revision above this one.")] | None = None
    timeout: Seconds = 30.0


class Following(Parameters):
    world: Annotated[Name | None, Field(description="By default, every world of the token.")] = None
    topic: list[Topic] = Field(default=["decisions", "coherence", "alerts"])


P = TypeVar("P", bound=Parameters)


def read_parameters(query: MultiMapping[str], model: type[P]) -> P:
    """Raises InputError for one that is unknown, missing, repeated or out of range."""
    given = {name: values if len(values := query.getall(name)) > 1 or name == "topic" else values[0] for name in query}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise InputError(f"query parameter {first_problem(error, given, model)}") from None
