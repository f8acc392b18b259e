"""The policy's account of a tool: the entities it names, its rules, its effects and what its result says."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import MISSING, BeforeValidator, Field, StringConstraints, model_validator

from phigate.models import limits
from phigate.models.effects import Relation, lower_op
from phigate.models.fields import Json, JsonObject, Name
from phigate.models.rules import Expression, edge_condition
from phigate.models.settings import Duration, Fraction, PlacedError, Setting, Severity
from phigate.models.templates import Template

Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=64)]
BUILT_IN = ("args", "agent", "session", "now", "constants")
_RESERVED = {*BUILT_IN, "item", "result"}


class ToolRule(Setting):
    """A condition that every call must meet."""

    id: Name
    require: str
    severity: Severity = "critical"
    message: str | None = None
    remedy: str | None = None


class Repeatable(Setting):
    """Applies once for each `item` of the list `for_each`, if given, and only where the rule `if` holds."""

    for_each: str | None = None
    if_: str | None = Field(None, alias="if")


class EntityList(Repeatable):
    """Several entities, which rules see as a list."""

    entity: str


class ToolReliance(Repeatable):
    """A belief that every call rests on."""

    entity: str
    attribute: Name
    value: Json | MISSING = MISSING
    max_age: Duration | None = None


class ToolSet(Repeatable):
    """A `set` effect."""

    op: Literal["set"]
    entity: str
    attributes: JsonObject | str


class ToolDelete(Repeatable):
    """A `delete` effect."""

    op: Literal["delete"]
    entity: str


class ToolEdge(Repeatable):
    """A `link` or `unlink` effect."""

    op: Literal["link", "unlink"]
    from_: str = Field(alias="from")
    relation: Relation
    to: str
    when: str | None = None


class Observation(Repeatable):
    """A claim that a successful call's result supports. `except_` names attributes to leave out."""

    entity: str
    attributes: JsonObject | str
    except_: list[Name] = Field(default_factory=list, alias="except")
    source: Name = "tool"
    claim_type: Name = "default"
    confidence: Fraction = 1.0


ToolEffect = Annotated[ToolSet | ToolDelete | ToolEdge, Field(discriminator="op"), BeforeValidator(lower_op)]


class Clause(NamedTuple):
    """A compiled Repeatable."""

    for_each: Expression | None
    condition: Expression | None
    template: Template

    def expressions(self) -> list[Expression]:
        """Every expression in it."""
        return [e for e in (self.for_each, self.condition, *self.template.expressions) if e is not None]


class CompiledTool(NamedTuple):
    """A tool's expressions, ready to run."""

    entities: dict[str, Clause]
    let: dict[str, Expression]
    rules: list[tuple[ToolRule, Expression]]
    relies_on: list[Clause]
    effects: list[Clause]
    observes: list[Clause]


@contextmanager
def placed(*path: str | int) -> Iterator[None]:
    """Gives a ValueError the path of the key that caused it."""
    try:
        yield
    except ValueError as error:
        raise PlacedError(path, error) from None


def _clause(spec: Repeatable, variables: tuple[str, ...], *path: str | int) -> Clause:
    with placed(*path, "forEach"):
        for_each = Expression(spec.for_each, variables) if spec.for_each is not None else None
    if for_each:
        variables += ("item",)
    with placed(*path, "if"):
        condition = Expression(spec.if_, variables).as_test() if spec.if_ is not None else None
    with placed(*path):
        if isinstance(spec, ToolEdge) and spec.when is not None and "${" not in spec.when:
            edge_condition(spec.when)
        shape = {key: value for key, value in spec.model_dump().items() if key not in ("forEach", "if")}
        return Clause(for_each, condition, Template(shape, variables))


class Tool(Setting):
    """What a tool name means. For a listed tool this replaces the effects that the agent states."""

    read_only: bool = False
    lease: Annotated[Duration, Field(le=limits.LEASE_SECONDS)] = 0.0
    entities: dict[Variable, str | EntityList] = Field(default_factory=dict)
    let: dict[Variable, str] = Field(default_factory=dict)
    rules: list[ToolRule] = Field(default_factory=list)
    relies_on: list[ToolReliance] = Field(default_factory=list)
    effects: list[ToolEffect] = Field(default_factory=list)
    observes: list[Observation] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.read_only and (self.effects or self.relies_on or self.lease):
            raise PlacedError(("readOnly",), "a read-only tool has no effects, reliesOn or lease")
        for section, names in (("entities", self.entities), ("let", self.let)):
            for name in names:
                if name in _RESERVED or (section == "let" and name in self.entities):
                    raise PlacedError((section, name), f"the name {name} is taken")
        self.compiled  # noqa: B018 - compile now, so that a bad rule fails the load
        return self

    @cached_property
    def compiled(self) -> CompiledTool:
        """Each expression sees the built-in variables, then the entities and `let` values above it."""
        tool = CompiledTool({}, {}, [], [], [], [])
        known: tuple[str, ...] = BUILT_IN
        for name, spec in self.entities.items():
            listed = EntityList(entity=spec) if isinstance(spec, str) else spec
            tool.entities[name] = _clause(listed, known, "entities", name)
            known += (name,)
        for name, source in self.let.items():
            with placed("let", name):
                tool.let[name] = Expression(source, known)
            known += (name,)
        for index, rule in enumerate(self.rules):
            with placed("rules", index, "require"):
                tool.rules.append((rule, Expression(rule.require, known).as_test()))
        tool.relies_on.extend(_clause(spec, known, "reliesOn", i) for i, spec in enumerate(self.relies_on))
        tool.effects.extend(_clause(spec, known, "effects", i) for i, spec in enumerate(self.effects))
        after = (*BUILT_IN, "result")
        tool.observes.extend(_clause(spec, after, "observes", i) for i, spec in enumerate(self.observes))
        return tool
