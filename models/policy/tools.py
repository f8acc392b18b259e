"""The policy's account of a tool: the entities it names, its rules, its effects and what its result says."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import MISSING, AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from phigate.models import limits
from phigate.models.effects import Relation, lower_op
from phigate.models.fields import Json, JsonObject, LowerCased, Name
from phigate.models.policy.cel.expressions import Expression, edge_condition
from phigate.models.policy.settings import Duration, Fraction, PlacedError, Setting, Severity
from phigate.models.policy.templates import Template, outline

Variable = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=64)]
BUILT_IN = ("args", "agent", "session", "now", "constants", "tool", "world", "action", "context")
# The other built-in names are everyday words, so a tool may use them for its own variables.
_RESERVED = {"args", "agent", "session", "now", "constants", "item", "result", "true", "false", "null", "in"}


def _names_an_entity(text: str) -> str:
    shape = outline(text)
    if not (shape.startswith("$") or re.match(r"[^\s:]+:\S", shape)):
        raise ValueError(f"should be an entity such as order:${{args.order_id}}, but is {text!r:.60}")
    return text


def _gives_attributes(attributes: Any) -> Any:
    if not attributes or (isinstance(attributes, str) and outline(attributes) != "$"):
        raise ValueError("should be a mapping of names to values, or one ${...} that gives it")
    return attributes


EntityTemplate = Annotated[str, AfterValidator(_names_an_entity)]
AttributesTemplate = Annotated[JsonObject | str, AfterValidator(_gives_attributes)]


class ToolRule(Setting):
    """A condition that every call must meet."""

    id: Name
    require: str
    severity: Severity = "critical"
    message: str | None = None
    remedy: str | None = None


class Repeatable(Setting):
    """Applies once for each `item` of the list or map `for_each`, if given, and only where the rule `if` holds."""

    for_each: str | None = None
    if_: str | None = Field(None, alias="if")


class NamedEntity(Repeatable):
    """An entity that rules see as a map of its attributes; with `for_each`, a list of them."""

    entity: EntityTemplate


def _spelt_out(spec: Any) -> Any:
    return {"entity": spec} if isinstance(spec, str) else spec


class ToolReliance(Repeatable):
    """A belief that every call rests on."""

    entity: EntityTemplate
    attribute: Name
    value: Json | MISSING = MISSING
    max_age: Duration | None = None


class ToolSet(Repeatable):
    """A `set` effect."""

    op: Literal["set"]
    entity: EntityTemplate
    attributes: AttributesTemplate


class ToolDelete(Repeatable):
    """A `delete` effect."""

    op: Literal["delete"]
    entity: EntityTemplate


class ToolEdge(Repeatable):
    """A `link` or `unlink` effect."""

    op: Literal["link", "unlink"]
    from_: EntityTemplate = Field(alias="from")
    relation: Relation
    to: EntityTemplate
    when: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.when is not None:
            with placed("when"):
                if self.relation != "REQUIRES":
                    raise ValueError(f"only REQUIRES takes a condition, not {self.relation}")
                if "${" in self.when:
                    raise ValueError("cannot hold ${...}, since a call's arguments must not become part of a rule")
                edge_condition(self.when)
        return self


class Observation(Repeatable):
    """A claim that a successful call's result supports. `except_` names attributes to leave out."""

    entity: EntityTemplate
    attributes: AttributesTemplate
    except_: list[Name] = Field(default_factory=list, alias="except")
    source: Name = "tool"
    claim_type: Name = "default"
    confidence: Fraction = 1.0

    @cached_property
    def names(self) -> list[str] | None:
        """The attributes that it describes; None if only a result can tell."""
        known = isinstance(self.attributes, dict) and not any("${" in name for name in self.attributes)
        return list(self.attributes) if known else None


ToolEffect = Annotated[ToolSet | ToolDelete | ToolEdge, Field(discriminator="op"), BeforeValidator(lower_op)]


class Clause(NamedTuple):
    """A compiled Repeatable."""

    for_each: Expression | None
    condition: Expression | None
    template: Template

    def expressions(self) -> list[Expression]:
        """Every expression in it."""
        return [e for e in (self.for_each, self.condition, *self.template.expressions) if e is not None]


class CompiledObservation(NamedTuple):
    """An Observation, with a template for each attribute, so that one that fails does not cost the others."""

    spec: Observation
    subject: Clause
    attributes: list[Template]


class CompiledRule(NamedTuple):
    """A ToolRule, with its test and its texts ready to run."""

    rule: ToolRule
    test: Expression
    message: Template
    remedy: Template


class CompiledTool(NamedTuple):
    """A tool's expressions, ready to run."""

    entities: dict[str, Clause]
    let: dict[str, Expression]
    rules: list[CompiledRule]
    relies_on: list[Clause]
    effects: list[Clause]
    observes: list[CompiledObservation]

    def expressions(self) -> list[Expression]:
        """Every expression in it."""
        found = list(self.let.values())
        for rule in self.rules:
            found += [rule.test, *rule.message.expressions, *rule.remedy.expressions]
        for clause in (*self.entities.values(), *self.relies_on, *self.effects):
            found += clause.expressions()
        for observation in self.observes:
            found += observation.subject.expressions()
            found += [expression for template in observation.attributes for expression in template.expressions]
        return found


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
        shape = {key: value for key, value in spec.model_dump().items() if key not in ("forEach", "if")}
        return Clause(for_each, condition, Template(shape, variables))


def _observation(spec: Observation, variables: tuple[str, ...], *path: str | int) -> CompiledObservation:
    subject = NamedEntity.model_construct(entity=spec.entity, for_each=spec.for_each, if_=spec.if_)
    clause = _clause(subject, variables, *path)
    parts = [spec.attributes] if isinstance(spec.attributes, str) else [{k: v} for k, v in spec.attributes.items()]
    with placed(*path):
        inner = (*variables, "item") if spec.for_each else variables
        return CompiledObservation(spec, clause, [Template(part, inner) for part in parts])


def _rule(rule: ToolRule, variables: tuple[str, ...], *path: str | int) -> CompiledRule:
    with placed(*path, "require"):
        test = Expression(rule.require, variables).as_test()
    with placed(*path, "message"):
        message = Template(rule.message, variables)
    with placed(*path, "remedy"):
        return CompiledRule(rule, test, message, Template(rule.remedy, variables))


class Tool(Setting):
    """What a tool name means. For a listed tool this replaces the effects that the agent states."""

    read_only: bool = False
    lease: Annotated[Duration, Field(le=limits.LEASE_SECONDS)] = 0.0
    on_error: Annotated[Literal["failed", "unknown"], LowerCased] = "failed"
    entities: dict[Variable, Annotated[NamedEntity, BeforeValidator(_spelt_out)]] = Field(default_factory=dict)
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
    def reads_clock(self) -> bool:
        """Whether any expression may use `now`."""
        return any(expression.uses("now") for expression in self.compiled.expressions())

    @cached_property
    def reads(self) -> dict[str, frozenset[str] | None]:
        """For each of `entities`, the only attributes that its expressions depend on; None if they may use any."""
        reads: dict[str, frozenset[str] | None] = {}
        for variable in self.entities:
            uses = [expression.attributes(variable) for expression in self.compiled.expressions()]
            reads[variable] = frozenset().union(*(n for n, _ in uses)) if all(only for _, only in uses) else None
        return reads

    @cached_property
    def compiled(self) -> CompiledTool:
        """Each expression sees the built-in variables, then the entities and `let` values above it."""
        tool = CompiledTool({}, {}, [], [], [], [])
        known: tuple[str, ...] = BUILT_IN
        for name, spec in self.entities.items():
            tool.entities[name] = _clause(spec, known, "entities", name)
            known += (name,)
        for name, source in self.let.items():
            with placed("let", name):
                tool.let[name] = Expression(source, known)
            known += (name,)
        tool.rules.extend(_rule(rule, known, "rules", i) for i, rule in enumerate(self.rules))
        tool.relies_on.extend(_clause(spec, known, "reliesOn", i) for i, spec in enumerate(self.relies_on))
        tool.effects.extend(_clause(spec, known, "effects", i) for i, spec in enumerate(self.effects))
        after = (*BUILT_IN, *self.entities, "result")
        tool.observes.extend(_observation(spec, after, "observes", i) for i, spec in enumerate(self.observes))
        return tool
