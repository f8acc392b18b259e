"""Everything that can be written to the events topic. docs/events.md describes each event."""

import uuid
from typing import Annotated, Literal, Self

from pydantic import MISSING, Field, model_validator

from phigate.models import limits
from phigate.models.effects import EdgeFields, Effect, Reliance, StrictModel
from phigate.models.fields import Attributes, EntityName, Json, JsonObject, LogTime, LowerCased, Name, Text, Time
from phigate.models.policy.model import Policy
from phigate.models.shares import ShareBody

EVERY_WORLD = "*"
TRUNK = "trunk"


def new_id() -> str:
    """An id that no other event has."""
    return uuid.uuid4().hex


class BaseEvent(StrictModel):
    """`id` makes a retry harmless. `at` is the time in a file; on Kafka the broker's clock is used.

    `sender` is the agent whose token sent it over HTTP. Such an event cannot touch another agent's sessions or actions.
    """

    world: Name
    id: Name
    at: LogTime | None = None
    sender: Name | None = None


class Claim(BaseEvent):
    """A source saw these values. With `branch` they are assumptions on that branch."""

    type: Literal["claim"] = "claim"
    entity: EntityName
    attributes: Attributes
    source: Name
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    importance: Annotated[float, Field(ge=0, le=1e6)] = 1.0
    claim_type: Name = "default"
    observed_at: Time | None = None
    branch: Name | None = None


class Delete(BaseEvent):
    """An entity is gone: drops its claims, and the edges on which it is the dependent."""

    type: Literal["delete"] = "delete"
    entity: EntityName


class Link(EdgeFields, BaseEvent):
    """Adds an edge between two entities that have claims."""

    type: Literal["link"] = "link"


class Unlink(EdgeFields, BaseEvent):
    """Removes an edge."""

    type: Literal["unlink"] = "unlink"


class Session(BaseEvent):
    """Opens, updates or closes a session. A field that is left out keeps its value."""

    type: Literal["session"] = "session"
    session: Name
    agent: Name | None = None
    goal: Text | None = None
    branch: Name | None = None
    close: bool = False


class UserMessage(BaseEvent):
    """What the user said in a session. The program around the model sends it, and rules take it as an origin."""

    type: Literal["message"] = "message"
    session: Name
    text: Text


class Action(BaseEvent):
    """An agent proposes to do something. It always gets a decision.

    `context` is what the caller knows, for rules to read. `waitUntil` is how long it will wait for a person.
    """

    type: Literal["action"] = "action"
    session: Name
    agent: Name
    name: Name
    args: JsonObject = Field(default_factory=dict)
    description: Text | None = None
    effects: list[Effect] = Field(default_factory=list, max_length=limits.EFFECTS)
    relies_on: list[Reliance] = Field(default_factory=list, max_length=limits.RELIANCES)
    reasoning: Text | None = None
    alternatives: list[Text] = Field(default_factory=list, max_length=limits.ALTERNATIVES)
    dry_run: bool = False
    deadline: Time | None = None
    lease: Annotated[float, Field(ge=0, le=limits.LEASE_SECONDS)] = 0.0
    context: JsonObject = Field(default_factory=dict)
    traceparent: Name | None = None
    wait_until: Time | None = None


class Step(StrictModel):
    """One call of a plan."""

    name: Name
    args: JsonObject = Field(default_factory=dict)
    effects: list[Effect] = Field(default_factory=list, max_length=limits.EFFECTS)
    relies_on: list[Reliance] = Field(default_factory=list, max_length=limits.RELIANCES)


class Plan(BaseEvent):
    """Asks whether these calls would be allowed in this order, if each succeeded. It changes nothing."""

    type: Literal["plan"] = "plan"
    session: Name
    agent: Name
    steps: list[Step] = Field(min_length=1, max_length=limits.PLAN_STEPS)
    context: JsonObject = Field(default_factory=dict)
    traceparent: Name | None = None


class Outcome(BaseEvent):
    """How an action ended: `ok` is true, false if nothing changed, or null if that is unknown.

    `incomplete` says that `result` lacks fields which the tool returned, because they could not be sent. `by` is who
    reports it, for the audit trail.
    """

    type: Literal["outcome"] = "outcome"
    action: Name
    ok: bool | None
    result: Json = None
    incomplete: bool = False
    by: Name | None = None


class Branch(BaseEvent):
    """Forks, merges or discards a branch of assumptions."""

    type: Literal["branch"] = "branch"
    branch: Name
    op: Annotated[Literal["fork", "merge", "discard"], LowerCased]
    parent: Name = TRUNK


class Tick(BaseEvent):
    """Lets time pass in an idle world."""

    type: Literal["tick"] = "tick"


class Share(BaseEvent):
    """One worker's word to another about a fleet limit. It must be signed when the gate has an operator key."""

    type: Literal["share"] = "share"
    body: ShareBody
    signature: Name | None = None


class ControlEvent(BaseEvent):
    """An operator's event. It must be signed when the gate has an operator key.

    With `receipt`, the gate confirms that it applied the event, in an update on the coherence topic.
    """

    receipt: bool = False
    signed_at: Time | None = None
    signature: Name | None = None


class PolicyEvent(ControlEvent):
    """The whole policy of one world, or of `*` for the default. `"default"` returns a world to the default."""

    type: Literal["policy"] = "policy"
    policy: Policy | Literal["default"]
    by: Name | None = None


class Resolve(ControlEvent):
    """Ends a contradiction: this source's claim wins. With `value`, only if the source still claims that."""

    type: Literal["resolve"] = "resolve"
    entity: EntityName
    attribute: Name
    source: Name
    value: Json | MISSING = MISSING
    by: Name | None = None


class Verdict(ControlEvent):
    """A person's answer to a blocked action. With `revision`, it is refused unless that is the latest decision."""

    action: Name
    by: Name
    reason: Text | None = None
    revision: Annotated[int, Field(ge=1, le=2**31)] | None = None


class Approve(Verdict):
    """Has a blocked action decided again, with the reasons that its decision gave set aside."""

    type: Literal["approve"] = "approve"


class Deny(Verdict):
    """Blocks a blocked action for good, as its next revision. The model is told the `reason`."""

    type: Literal["deny"] = "deny"


class HaltSwitch(ControlEvent):
    """Names an agent, a session, or with neither the whole world. The world `*` stands for every world."""

    by: Name
    reason: Text | None = None
    agent: Name | None = None
    session: Name | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if self.agent is not None and self.session is not None:
            raise ValueError("session: name an agent or a session, not both")
        return self


class Halt(HaltSwitch):
    """Blocks every action but reads of an agent, a session, a world or the fleet, until it is resumed."""

    type: Literal["halt"] = "halt"


class Resume(HaltSwitch):
    """Lifts the halt that names the same world, and the same agent or session."""

    type: Literal["resume"] = "resume"


Control = PolicyEvent | Resolve | Approve | Deny | Halt | Resume
"""The events that only an operator may send."""

Event = (
    Claim | Delete | Link | Unlink | Session | UserMessage | Action | Plan | Outcome | Branch | Tick | Share | Control
)
