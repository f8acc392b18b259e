"""What an action does to the world, and what it believes about it."""

from typing import Annotated, Any, Literal, Self

from pydantic import MISSING, AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from phigate.models.fields import Attributes, EntityName, Json, Model, Name, UpperCased
from phigate.models.policy.cel.expressions import edge_condition

RelationName = Literal["REQUIRES", "DEPENDS_ON", "PRODUCES", "SUPPORTS", "INVALIDATES"]
Relation = Annotated[RelationName, UpperCased]


class StrictModel(Model):
    """Converts nothing: "false" is not a boolean, and "3" is not a number."""

    model_config = ConfigDict(strict=True)


def _compiles(when: str) -> str:
    edge_condition(when)
    return when


class EdgeFields(StrictModel):
    """An edge, read as `from RELATION to`. `when` is a rule over the target of a REQUIRES edge."""

    from_: EntityName = Field(alias="from")
    relation: Relation
    to: EntityName
    when: Annotated[str, AfterValidator(_compiles)] | None = None

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.when is not None and self.relation != "REQUIRES":
            raise ValueError(f"when: only REQUIRES takes a condition, not {self.relation}")
        if self.from_ == self.to:
            raise ValueError(f"to: {self.to} cannot be linked to itself")
        return self


class SetEffect(StrictModel):
    """Gives attributes of an entity these values."""

    op: Literal["set"] = "set"
    entity: EntityName
    attributes: Attributes


class DeleteEffect(StrictModel):
    """Deletes an entity."""

    op: Literal["delete"] = "delete"
    entity: EntityName


class LinkEffect(EdgeFields):
    """Adds an edge."""

    op: Literal["link"] = "link"


class UnlinkEffect(EdgeFields):
    """Removes an edge."""

    op: Literal["unlink"] = "unlink"


def lower_op(effect: Any) -> Any:
    """Lets `op` be written in any letter case."""
    if isinstance(effect, dict) and isinstance(op := effect.get("op"), str) and not op.islower():
        return {**effect, "op": op.lower()}
    return effect


AnyEffect = SetEffect | DeleteEffect | LinkEffect | UnlinkEffect
Effect = Annotated[AnyEffect, Field(discriminator="op"), BeforeValidator(lower_op)]


class Reliance(StrictModel):
    """A belief: that the attribute is known, has this `value` if given, and was seen within `max_age` seconds."""

    entity: EntityName
    attribute: Name
    value: Json | MISSING = MISSING
    max_age: Annotated[float, Field(ge=0, le=1e10)] | None = None
