"""Sessions, and the risk budget that each session or agent has spent."""

from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush

from phigate.models.events import TRUNK
from phigate.models.policy.model import Policy, Retention
from phigate.scoring.world.journal import Journal


@dataclass(slots=True)
class Session:
    """A line of work. Where the budget is counted per agent, the agent's account is one of these too."""

    active: float
    spent: float = 0.0
    spent_at: float = 0.0
    agent: str | None = None
    goal: str | None = None
    branch: str = TRUNK
    closed: bool = False
    spent_on: dict[str, float] = field(default_factory=dict)
    """The parts of `spent`, by reason code."""
    unrelated_calls: int = 0
    shortfall: float = 0.0
    """How many of its latest calls in a row were unrelated to its goal, and by how much in all."""
    opened: float = 0.0
    """Tells it from an earlier session of the same name that was forgotten, whose rules' memory is not its own."""

    def risk_spent(self, policy: Policy, now: float) -> float:
        """The allowed risk so far, less what has been refilled."""
        return max(0.0, self.spent - policy.budget_refill_per_hour * (now - self.spent_at) / 3600)

    def spend(self, charge: float, parts: dict[str, float], policy: Policy, now: float) -> None:
        """Charges an allowed action."""
        unrefilled = self.risk_spent(policy, now)
        if unrefilled != self.spent:
            self.spent_on = {code: part * unrefilled / self.spent for code, part in self.spent_on.items()}
        for code, part in parts.items():
            self.spent_on[code] = self.spent_on.get(code, 0.0) + part
        self.spent, self.spent_at = unrefilled + charge, now

    def kept_until(self, retention: Retention) -> float:
        """When it is forgotten, unless it is used before."""
        return self.active + (retention.closed_sessions if self.closed else retention.idle_sessions)


class Roster:
    """Sessions by name, each forgotten some time after its last use."""

    def __init__(self, kind: str, journal: Journal, retention: Retention) -> None:
        self.by_name: dict[str, Session] = {}
        self.due: list[tuple[float, str]] = []
        self._kind = kind
        self._journal = journal
        self._retention = retention

    def use(self, name: str, now: float) -> Session:
        """The session, opened if it is unknown. The caller may change it during this step."""
        session = self.by_name.get(name)
        if session is None:
            session = self.by_name[name] = Session(now, opened=now)
            self.watch(name)
        session.active = now
        self._journal[self._kind, name] = None
        return session

    def watch(self, name: str) -> None:
        """Makes sure that a session is looked at when its time is up. Call it when that time moves earlier."""
        heappush(self.due, (self.by_name[name].kept_until(self._retention), name))
        if len(self.due) > 2 * len(self.by_name) + 64:
            self.reindex(self._retention)

    def expire(self, now: float) -> None:
        """Forgets the sessions whose time is up."""
        while self.due and self.due[0][0] < now:
            name = heappop(self.due)[1]
            if name in self.by_name:
                if self.by_name[name].kept_until(self._retention) < now:
                    del self.by_name[name]
                    self._journal[self._kind, name] = None
                else:
                    self.watch(name)

    def reindex(self, retention: Retention) -> None:
        """Works out again when each session's time is up."""
        self._retention = retention
        self.due = [(session.kept_until(retention), name) for name, session in self.by_name.items()]
        heapify(self.due)
