"""Sessions, and the risk budget that each session or agent has spent."""

from dataclasses import dataclass, field, fields
from operator import attrgetter

from phigate.models.events import TRUNK
from phigate.models.policy.model import Policy
from phigate.scoring.state.specs import TableSpec, Window
from phigate.scoring.state.tables import Tables


@dataclass(slots=True)
class StoredSession:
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

    def expiry(self) -> tuple[float, Window]:
        """It is forgotten some time after its last use."""
        return self.active, "closed_sessions" if self.closed else "idle_sessions"


_row = attrgetter(*(it.name for it in fields(StoredSession)))
SESSIONS = TableSpec[StoredSession]("session", _row, StoredSession, StoredSession.expiry, counted=True)
AGENTS = TableSpec[StoredSession]("agent", _row, StoredSession, StoredSession.expiry)


class Sessions:
    """A world's sessions, or its agents' accounts, by name."""

    def __init__(self, tables: Tables, spec: TableSpec[StoredSession]) -> None:
        self._tables = tables
        self._spec = spec

    def __len__(self) -> int:
        return self._tables.table(self._spec).count

    def get(self, name: str) -> StoredSession | None:
        """A session, to be read."""
        return self._tables.table(self._spec).get(name)

    def use(self, name: str, now: float) -> StoredSession:
        """The session, opened if it is unknown. The caller may change it during this step."""
        table = self._tables.table(self._spec)
        session = table.get(name) or StoredSession(now, opened=now)
        session.active = now
        table.put(name, session)
        return session
