"""The replies of the desk's routes."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from phigate.models.messages import Band, CoherenceUpdate, Decision, Message
from phigate.models.views import HaltView


class Coverage(Message):
    """How much of the fleet a reply stands for."""

    now: datetime
    """The clock of the worker that answers."""
    as_of: datetime | None
    """The reply holds all that was published until then. It is null while the index is first built."""
    oldest: datetime | None
    """The time of the first decision that the index holds."""
    missing: list[int]
    """The partitions for which no worker answers. Their worlds may have undecided events, and halts not shown."""
    partitions: int


class Covered(Message):
    coverage: Coverage


class Attention(Covered):
    """What every page shows. `halts` is cut to a limit, the widest first."""

    waiting: int
    halts: list[HaltView]
    halt_count: int


class CallView(Message):
    """A call of a session. `args` is the beginning of its arguments as JSON, and only an operator gets it."""

    decision: Decision
    args: str | None = None


class ActionView(Message):
    """An action, with what a person needs to judge it. Only an operator gets what agents and users sent."""

    decision: Decision
    approvable: bool
    """Whether it is a block that an approval could lift."""
    earlier: list[Decision] = Field(default_factory=list)
    """Its revisions before this one."""
    proposal: dict[str, Any] | None = None
    """The action or plan as it was sent, redacted."""
    tool_effects: list[Any] | None = None
    """If the policy lists its tool, the effects that count in place of the agent's: templates, unless it is blocked."""
    withheld: str | None = None
    """Why `proposal` is null."""
    goal: str | None = None
    message: str | None = None
    """What the session's user said last."""
    last_calls: list[CallView] = Field(default_factory=list)
    """The session's calls before it, oldest first."""


class Queue(Covered):
    """`waiting` has the least time left first. `lapsed` has the last day's unanswered asks that no agent waits for."""

    waiting: list[ActionView]
    waiting_count: int
    lapsed: list[Decision]
    lapsed_count: int


class WorldRow(CoherenceUpdate):
    """A world's last Φ update, how many of its actions wait, and the time of its last event."""

    waiting: int
    active: datetime


class Fleet(Covered):
    """`worlds` is worst first, and `total` counts those that match. `bands` counts all of the token's."""

    worlds: list[WorldRow]
    total: int
    bands: dict[Band, int]


class Found(Covered):
    """Newest first. `next` is the `before` of the following page."""

    decisions: list[Decision]
    next: str | None


class Spending(Message):
    """A session's calls of one tool, and what the budget paid for them."""

    tool: str | None
    calls: int
    blocked: int
    charged: float


class Story(Covered):
    """A session. `calls` is oldest first, and `next` is the `before` of the page of earlier ones."""

    goal: str | None
    message: str | None
    budget_left: float | None
    spending: list[Spending]
    calls: list[CallView]
    next: str | None


class PolicyView(Message):
    """The policy in force, without the keys that have their default. `own` is false if it is the fleet's default."""

    world: str
    version: str
    mode: Literal["enforce", "shadow"]
    own: bool
    policy: dict[str, Any]


class RuleCount(Message):
    """How many actions had this reason or warning, by what became of them."""

    code: str
    rule: str | None
    blocked: int
    asked: int
    would_block: int
    warned: int


class RuleCounts(Covered):
    """`actions` counts first decisions by status. `rules` is cut to a limit, the commonest first."""

    since: datetime
    actions: dict[str, int]
    rules: list[RuleCount]
    rule_count: int
