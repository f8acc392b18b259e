"""The core step: (world, event, time) → state changes and outputs. Every transition of a world starts here.

The clock moves first. An id that the world has seen then changes nothing. Otherwise the event's handler runs, and
either raises EventError before it has changed anything, or applies the event whole. Nothing here reads a clock, draws
a random number or depends on the order of a set, so the same log always gives the same decisions.
"""

from phigate.models import events
from phigate.models.errors import EventError
from phigate.models.messages import Output
from phigate.models.policy.cel.meter import metered
from phigate.models.policy.model import Policy
from phigate.models.text import TextRequest, TextScores
from phigate.models.wire import content, digest_of
from phigate.scoring.actions import decision, lifecycle, plans
from phigate.scoring.rules import halts, memory, rulebook
from phigate.scoring.rules.fleet import FleetAccess
from phigate.scoring.state import policies
from phigate.scoring.world import observations
from phigate.scoring.world.edges import Edge
from phigate.scoring.world.world import World

_UNSCORED = TextScores(error="no scores were supplied")


Identity = tuple[bytes, str]
"""An action's canonical bytes, and any event's digest."""


def identify(event: events.Event) -> Identity:
    """What tells a repeat from another event with the same id."""
    canonical = content(event)
    return bytes(memoryview(canonical)) if event.type == "action" else b"", digest_of(canonical)


@metered
def apply(
    world: World,
    event: events.Event,
    identity: Identity,
    text: TextScores | None,
    fleet: FleetAccess,
    out: list[Output],
) -> bool:
    """Applies an event to a world whose clock has moved. Returns False for a repeat."""
    canonical, digest = identity
    if (seen := lifecycle.recall(world, event.id)) is not None:
        if seen.digest != digest:
            raise EventError(f"id: {event.id} was already used in {world.name} for other content")
        if isinstance(event, events.Action | events.Plan):
            lifecycle.repeat(world, event, out)
        return False

    match event:
        case events.Claim():
            observations.claim(world, event)
        case events.Action():
            _require_session(world, event)
            if text is None and text_request(world, event, world.policy) is not None:
                text = _UNSCORED
            lifecycle.decide(world, fleet, decision.Proposal(event, canonical, digest, text), out)
        case events.Plan():
            _require_session(world, event)
            plans.decide(world, fleet, event, digest, out)
        case events.Outcome():
            lifecycle.report_outcome(world, fleet, event, out)
        case events.Session():
            _update_session(world, event)
        case events.UserMessage():
            _require_session(world, event)
            session = world.sessions.use(event.session, world.now)
            session.agent = session.agent or event.sender
            rulebook.note_message(world, event, session)
        case events.Link():
            observations.link(world, event)
        case events.Unlink():
            world.set_edge(Edge.of(event), None)
        case events.Delete():
            observations.delete(world, event.entity)
        case events.Branch(op="fork"):
            world.branches.fork(event.branch, event.parent)
        case events.Branch(op="merge"):
            observations.merge(world, event.branch)
        case events.Branch():
            world.branches.get(event.branch)
            world.branches.remove(event.branch, keep_children=False)
        case events.Resolve():
            observations.resolve(world, event)
        case events.Approve():
            lifecycle.approve(world, fleet, event, out)
        case events.Deny():
            lifecycle.deny(world, event, out)
        case events.Halt() | events.Resume():
            halts.switch(world, fleet.world, event, out)
        case events.PolicyEvent():
            world.has_own_policy = event.policy != "default"
            world.journal["policy",] = None
            adopt(world, fleet.world.policy if event.policy == "default" else policies.shared(event.policy))
    if event.type not in ("action", "plan"):
        world.history.remember(event.id, digest, world.now)
    world.active = world.now
    return True


def adopt(world: World, policy: Policy) -> None:
    """Puts a world under another policy. The rules that it lacks lose their memory."""
    world.adopt(policy)
    memory.drop_other_rules(world)


def text_request(
    world: World | None, action: events.Action, policy: Policy, goal: str | None = None, now: float = 0.0
) -> TextRequest | None:
    """The text that must be scored before this action can be decided at `now`. `goal` stands in for its session's."""
    if goal is None and world is not None and (session := world.sessions.get(action.session)) is not None:
        used, window = session.expiry()
        goal = None if used < now - getattr(policy.retention, window) else session.goal
    request = decision.text_request(action, goal, policy.drift_model)
    if request is not None and (tool := policy.tool(action.name)) is not None and tool.read_only:
        return None
    return request


def _update_session(world: World, event: events.Session) -> None:
    if event.branch not in (None, events.TRUNK):
        world.branches.get(event.branch or "")
    _require_session(world, event)
    session = world.sessions.use(event.session, world.now)
    session.agent = event.agent or session.agent or event.sender
    if event.goal not in (None, session.goal):
        session.goal, session.unrelated_calls, session.shortfall = event.goal, 0, 0.0
    if event.branch is not None:
        session.branch = event.branch
    session.closed = event.close


def _require_session(world: World, event: events.Session | events.UserMessage | events.Action | events.Plan) -> None:
    """Raises EventError unless the event may use its session, or open it."""
    session = world.sessions.get(event.session)
    if session is None:
        if len(world.sessions) >= world.policy.limits.sessions:
            raise EventError(f"session: the world is at its limit of {world.policy.limits.sessions} sessions")
    elif event.sender is not None and session.agent not in (None, event.sender):
        raise EventError(f"session: {event.session} is another agent's")
