"""The policy: thresholds, trust, constraints and tools. A Policy that exists is valid, and its rules are compiled."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Annotated, Literal, Self

import orjson
from pydantic import Field, model_validator

from phigate.models.fields import JsonObject, Kind, LowerCased, Name, kind_of
from phigate.models.kinds import TypeName, require_declared, suggest
from phigate.models.limits import ATTRIBUTES, CONSTRAINTS, LEASE_SECONDS, RULES
from phigate.models.policy import wildcards
from phigate.models.policy.cel.expressions import Expression, Predicate
from phigate.models.policy.redaction import Redaction
from phigate.models.policy.rules import Rule, RuleIndex
from phigate.models.policy.settings import Amount, Budget, Count, Duration, Fraction, PlacedError, Setting, Severity
from phigate.models.policy.tools import Observation, Tool, ToolSet, placed
from phigate.models.text import DriftModel

DEFAULT_DECAY = 0.001
NO_BUDGET = 1e18

Named = Callable[[Expression, str], frozenset[str]]


class CoherenceWeights(Setting):
    """λ: the weight of each term of Φ."""

    constraints: Amount = 1.0
    freshness: Amount = 1.5
    dependencies: Amount = 0.8
    certainty: Amount = 0.5
    branch: Amount = 0.7

    @cached_property
    def total(self) -> float:
        """Σ λ."""
        return self.constraints + self.freshness + self.dependencies + self.certainty + self.branch

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if self.total == 0:
            raise ValueError("at least one weight must be above 0")
        return self


class RiskWeights(Setting):
    """μ: the weight of each term of R. They do not sum to 1, so that one grave cause blocks alone."""

    constraint: Amount = 1.0
    dependency: Amount = 0.8
    contradiction: Amount = 0.65
    exposure: Amount = 0.65
    provenance: Amount = 0.4
    propagation: Amount = 0.2


class ClaimType(Setting):
    """How fast claims of a type age, per second."""

    decay: Annotated[Amount, Field(le=1000)]


class Retention(Setting):
    """How long things are kept after their last use, in seconds."""

    # Longer than a signature lasts, so that a replayed control event always meets its own id.
    ids: Annotated[Duration, Field(ge=1800)] = 86_400.0
    closed_sessions: Duration = 86_400.0
    idle_sessions: Annotated[Duration, Field(ge=60)] = 7 * 86_400.0
    idle_worlds: Duration = 30 * 86_400.0


class WorldLimits(Setting):
    """The most that one world may hold."""

    attributes: Count = 2_000_000
    edges: Count = 2_000_000
    sessions: Count = 1_000_000
    rule_memory: Count = 1_000_000
    """The records that one rule may keep for one session, agent or world."""


class Constraint(Setting):
    """Of the entities of a kind, none matches `never`, all meet `must`, or each group stays within `at_most`."""

    id: Name
    severity: Severity
    kind: Kind
    where: str | None = None
    never: str | None = None
    must: str | None = None
    group_by: Name | Annotated[list[Name], Field(min_length=1)] | None = None
    sum: Name | None = None
    at_most: Amount | None = None
    message: str | None = None
    remedy: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(test is not None for test in (self.never, self.must, self.at_most)) != 1:
            raise ValueError("a constraint needs exactly one of never, must and atMost")
        if self.at_most is None and (self.group_by is not None or self.sum is not None):
            raise ValueError("groupBy and sum go with atMost, not with never or must")
        for name in (*self.grouping, self.sum or ""):
            if name.startswith("self."):
                raise ValueError(f"groupBy and sum take an attribute's name: write {name[5:]}, not {name}")
        self.rules  # noqa: B018 - compile now, so that a bad rule fails the load
        return self

    @cached_property
    def rules(self) -> dict[str, Predicate]:
        """Those of `where`, `never` and `must` that it has, compiled."""
        rules = {}
        for key, source in (("where", self.where), ("never", self.never), ("must", self.must)):
            if source is not None:
                with placed(key):
                    rules[key] = Predicate(source)
        return rules

    @cached_property
    def grouping(self) -> list[str]:
        """The attributes whose values name an entity's group."""
        return [self.group_by] if isinstance(self.group_by, str) else self.group_by or []

    @cached_property
    def counted(self) -> list[str]:
        """The attributes in `groupBy` and `sum`."""
        return [*self.grouping, self.sum] if self.sum else self.grouping

    @cached_property
    def names(self) -> frozenset[str]:
        """Every attribute that it names."""
        return frozenset(self.counted).union(*(rule.names for rule in self.rules.values()))

    @cached_property
    def reads(self) -> frozenset[str] | None:
        """The only attributes that it depends on; None if it may depend on any."""
        return None if any(rule.reads is None for rule in self.rules.values()) else self.names


class Policy(Setting):
    """Everything that an operator decides. docs/policy.md describes each key."""

    mode: Annotated[Literal["enforce", "shadow"], LowerCased] = "enforce"
    epsilon: Fraction = 0.6
    budget: Budget = 5.0
    budget_counts: Annotated[Literal["avoidable", "all"], LowerCased] = "avoidable"
    budget_refill_per_hour: Amount = 0.0
    budget_per: Annotated[Literal["session", "agent"], LowerCased] = "session"
    drift_model: Annotated[DriftModel, LowerCased] = "encoder"
    coherence_weights: CoherenceWeights = Field(default_factory=CoherenceWeights)
    risk_weights: RiskWeights = Field(default_factory=RiskWeights)
    default_trust: Fraction = 0.8
    sources: dict[Name, Fraction] = Field(default_factory=dict)
    claim_types: dict[Name, ClaimType] = Field(default_factory=dict)
    dormant_after: Duration = 86_400.0
    fork_after: Duration = 600.0
    retention: Retention = Field(default_factory=Retention)
    limits: WorldLimits = Field(default_factory=WorldLimits)
    kinds: dict[Kind, dict[Name, TypeName]] = Field(default_factory=dict)
    constraints: list[Constraint] = Field(default_factory=list, max_length=CONSTRAINTS)
    constants: JsonObject = Field(default_factory=dict)
    tools: dict[Name, Tool] = Field(default_factory=dict)
    unknown_tools: Annotated[Literal["refuse", "score"], LowerCased] = "refuse"
    redact: list[Name] = Field(default_factory=list, max_length=ATTRIBUTES)
    rules: list[Rule] = Field(default_factory=list, max_length=RULES)

    @cached_property
    def version(self) -> str:
        """A hash of the content, which comments and layout do not change."""
        content = self.model_dump(exclude_defaults=True)
        if self._order_counts():
            content["toolOrder"] = self.tool_patterns
        return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]

    @cached_property
    def redaction(self) -> Redaction:
        """Hides the arguments and attributes that `redact` names."""
        return Redaction(self.redact)

    @cached_property
    def budget_limit(self) -> float:
        """The budget as a number. With `budget: off` nothing is charged, so it is only what decisions show as left."""
        return NO_BUDGET if self.budget == "off" else self.budget

    @cached_property
    def tool_patterns(self) -> list[str]:
        """The keys of `tools` that have a `*`, in the order in which they are tried."""
        return [key for key in self.tools if "*" in key]

    def _order_counts(self) -> bool:
        """Whether sorting the keys of `tools`, as the hash does, could give some name to another pattern."""
        pairs = combinations(self.tool_patterns, 2)
        return any(first > later and wildcards.overlap(first, later) for first, later in pairs)

    def tool(self, name: str) -> Tool | None:
        """The account of a tool: the one under its exact name, or else under the first pattern that matches."""
        if (tool := self.tools.get(name)) is not None or not self.tool_patterns:
            return tool
        return next((self.tools[key] for key in self.tool_patterns if wildcards.matches(key, name)), None)

    @cached_property
    def rule_index(self) -> RuleIndex:
        """The rules across calls, by the tools that they name."""
        return RuleIndex(self.rules)

    def trust(self, source: str) -> float:
        """How far a source is trusted."""
        return self.sources.get(source, self.default_trust)

    def decay(self, claim_type: str) -> float:
        """The decay of a claim type. One that is not listed ages as `default` does."""
        listed = self.claim_types.get(claim_type) or self.claim_types.get("default")
        return listed.decay if listed else DEFAULT_DECAY

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.retention.idle_worlds < max(self.retention.ids, LEASE_SECONDS):
            raise PlacedError(("retention", "idleWorlds"), "must be at least 24h, and no less than retention.ids")
        ids: set[str] = set()
        for index, constraint in enumerate(self.constraints):
            if constraint.id in ids:
                raise PlacedError(("constraints", index, "id"), f"{constraint.id} is used twice")
            ids.add(constraint.id)
        rule_ids: set[str] = set()
        for index, rule in enumerate(self.rules):
            if rule.id in rule_ids:
                raise PlacedError(("rules", index, "id"), f"{rule.id} is used twice")
            rule_ids.add(rule.id)
        # A log may hold a policy that misspells a name in brackets, and it must load. A file is held to those too.
        self.check_names(Expression.dotted)
        return self

    def check_names(self, named: Named) -> None:
        """Holds the constants and attributes that `named` finds in expressions against those declared."""
        for index, constraint in enumerate(self.constraints if self.kinds else ()):
            names = (name for rule in constraint.rules.values() for name in named(rule.expression, "self"))
            with placed("constraints", index):
                require_declared(constraint.kind, self._declared(constraint.kind), [*constraint.counted, *names])
        for name, tool in self.tools.items():
            with placed("tools", name):
                self._check_tool(tool, named)
        for index, rule in enumerate(self.rules):
            with placed("rules", index):
                self._check_constants(rule.expressions, named)

    def _declared(self, kind: str) -> dict[str, TypeName]:
        if kind not in self.kinds:
            raise ValueError(f"{kind} is not in kinds{suggest(kind, self.kinds)}")
        return self.kinds[kind]

    def _check_constants(self, expressions: list[Expression], named: Named) -> None:
        for expression in expressions:
            for name in sorted(named(expression, "constants")):
                if name not in self.constants:
                    raise ValueError(f"{name} is not in constants{suggest(name, self.constants)}")

    def _check_tool(self, tool: Tool, named: Named) -> None:
        expressions = tool.compiled.expressions()

        def named_on(variable: str) -> list[str]:
            return [name for expression in expressions for name in named(expression, variable)]

        self._check_constants(expressions, named)
        uses = [(spec.entity, named_on(variable)) for variable, spec in tool.entities.items() if not spec.for_each]
        uses += [(reliance.entity, [reliance.attribute]) for reliance in tool.relies_on]
        sets = [spec for spec in (*tool.effects, *tool.observes) if isinstance(spec, ToolSet | Observation)]
        uses += [(effect.entity, list(effect.attributes)) for effect in sets if isinstance(effect.attributes, dict)]
        for entity, names in uses:
            if self.kinds and "$" not in (kind := kind_of(entity)):
                require_declared(kind, self._declared(kind), (name for name in names if "${" not in name))
