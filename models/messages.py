"""What the gate publishes. A reader ignores unknown fields, since later releases may add some."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from phigate.models.fields import Model
from phigate.models.policy.settings import SeverityName

Band = Literal["healthy", "monitor", "pause"]
Topic = Literal["decisions", "coherence", "alerts", "rejects"]


class Output(NamedTuple):
    """One message, as the JSON that is published. `world` is its Kafka key, and empty if there is none."""

    topic: Topic | Literal["events"]
    """Only a `share` goes back to the events topic."""
    world: str
    body: bytes


class Message(Model):
    """The base of everything that the gate publishes."""

    model_config = ConfigDict(extra="ignore")


class CoherenceTerms(Message):
    """The five terms of Φ: V_c, V_k, V_d, V_u and V_b."""

    constraints: float
    freshness: float
    dependencies: float
    certainty: float
    branch: float


class RiskTerms(Message):
    """The six terms of R: r_c, r_d, r_u, r_e, r_p and r_g."""

    constraint: float
    dependency: float
    contradiction: float
    exposure: float
    provenance: float
    propagation: float


class WorldState(Message):
    """Counts that describe a world."""

    active_constraints: int
    violations: int
    contradictions: int
    stale_claims: int
    branch_depth: int


class Reason(Message):
    """One cause of a block, and what would lift it. docs/events.md lists the codes."""

    code: str
    message: str
    remedy: str
    rule: str | None = None
    severity: SeverityName | None = None
    entities: list[str] = Field(default_factory=list)
    attribute: str | None = None
    excess: float | None = None
    waits_for: list[str] = Field(default_factory=list)
    """The actions in doubt whose outcome could lift it."""
    final: bool = False
    """No approval lifts it."""


class ReportedOutcome(Message):
    """How an action ended. `ok` is None if that is unknown."""

    ok: bool | None
    result: Any = None


class Approval(Message):
    """Who had an action decided again."""

    by: str
    reason: str | None = None


class Denial(Message):
    """Who blocked an action for good."""

    by: str
    reason: str | None = None


class StepDecision(Message):
    """How one step of a plan would be decided."""

    name: str
    status: Literal["allowed", "blocked"]
    risk_score: float
    reasons: list[Reason]
    warnings: list[Reason] = Field(default_factory=list)
    ask: bool = False
    would_block: bool = False


class Decision(Message):
    """The answer to an action or a plan. Copies with the same world, action, digest and revision agree."""

    action: str
    world: str
    session: str | None = None
    agent: str | None = None
    name: str | None = None
    status: Literal["allowed", "blocked"]
    revision: int
    digest: str
    risk_score: float
    coherence_score: float
    world_state: WorldState
    risk: RiskTerms
    coherence: CoherenceTerms
    reasons: list[Reason]
    band: Band
    budget_left: float
    charged: float = 0.0
    policy_version: str
    at: datetime
    dry_run: bool = False
    would_block: bool = False
    ask: bool = False
    """Only rules with `else: ask` block it: a person should decide."""
    warnings: list[Reason] = Field(default_factory=list)
    """The rules with `else: warn` that it fails."""
    wait_until: datetime | None = None
    """Until when the agent of a blocked action waits for a person."""
    traceparent: str | None = None
    steps: list[StepDecision] = Field(default_factory=list)
    """For a plan, its steps up to the first block."""
    approval: Approval | None = None
    denial: Denial | None = None
    outcome: ReportedOutcome | None = None

    @property
    def allowed(self) -> bool:
        """Whether the status is `allowed`."""
        return self.status == "allowed"

    def __bool__(self) -> bool:
        """Whether to act: `if decision:` must not pass a block, nor the allow of an action that has ended."""
        return self.allowed and self.outcome is None


class CoherenceUpdate(Message):
    """A world's Φ, published when it has moved by 0.01, or when its band or policy has changed."""

    world: str
    coherence_score: float
    coherence: CoherenceTerms
    world_state: WorldState
    band: Band
    policy_version: str
    at: datetime
    receipt: str | None = None
    """The id of an operator's event that asked for a receipt, and has been applied."""


class Alert(Message):
    """Something that a person should know, such as a new `band` or an `ask`. docs/events.md lists the kinds."""

    id: str
    world: str
    kind: str
    severity: SeverityName
    message: str
    coherence_score: float
    band: Band
    at: datetime
    previous_band: Band | None = None
    rule: str | None = None
    action: str | None = None
    entities: list[str] = Field(default_factory=list)


class Reject(Message):
    """Input that was refused. `bytes` is its first 512 KiB in base64, and `text` its first 8 KiB for reading."""

    world: str | None = None
    id: str | None = None
    reason: str
    bytes: str
    text: str
    size: int
    at: datetime
