"""Branches: assumptions laid over a parent."""

from dataclasses import dataclass, field

from phigate.models import limits
from phigate.models.errors import EventError
from phigate.models.events import TRUNK
from phigate.models.policy.model import Policy
from phigate.models.wire import digest_of
from phigate.scoring.world.claims import StoredClaim, require_fit
from phigate.scoring.world.journal import Journal

Assumptions = dict[str, dict[str, StoredClaim]]
"""Claims by entity and attribute."""


@dataclass(slots=True)
class StoredBranch:
    """`origin` is the entity and attribute of the contradiction that forked it, if one did."""

    parent: str
    origin: tuple[str, str] | None = None
    assumptions: Assumptions = field(default_factory=dict)

    def rated(self, policy: Policy) -> "StoredBranch":
        """This branch, with the policy's trust and decay in its claims."""
        for claims in self.assumptions.values():
            for claim in claims.values():
                claim.rated(policy)
        return self


class Branches:
    """The branches of a world."""

    def __init__(self, journal: Journal) -> None:
        self.by_name: dict[str, StoredBranch] = {}
        self._about: dict[str, set[str]] = {}
        self._journal = journal

    def get(self, name: str) -> StoredBranch:
        """A branch. Raises EventError if there is none of that name."""
        if name not in self.by_name:
            raise EventError(f"branch: there is no branch {name}")
        return self.by_name[name]

    def lineage(self, name: str) -> list[StoredBranch]:
        """A branch and its ancestors, nearest first. Empty for the trunk, and for a branch that is gone."""
        chain = []
        while name in self.by_name:
            chain.append(self.by_name[name])
            name = chain[-1].parent
        return chain

    def assumed(self, lineage: list[StoredBranch]) -> Assumptions:
        """Everything that is assumed on the first branch of a lineage."""
        merged: Assumptions = {}
        for branch in reversed(lineage):
            for entity, claims in branch.assumptions.items():
                merged.setdefault(entity, {}).update(claims)
        return merged

    def fork(self, name: str, parent: str) -> None:
        """Starts a branch with no assumptions."""
        if name == TRUNK or name in self.by_name:
            raise EventError(f"branch: {name} already exists")
        if parent != TRUNK and parent not in self.by_name:
            raise EventError(f"parent: there is no branch {parent}")
        if len(self.by_name) >= limits.BRANCHES or len(self.lineage(parent)) >= limits.BRANCH_DEPTH:
            raise EventError(f"a world has at most {limits.BRANCHES} branches, {limits.BRANCH_DEPTH} deep")
        self.put(name, StoredBranch(parent))

    def put(self, name: str, branch: StoredBranch) -> None:
        """Adds a branch as it stands."""
        self.by_name[name] = branch
        for entity in branch.assumptions:
            self._about.setdefault(entity, set()).add(name)
        self._journal["branch", name] = None

    def replace(self, name: str, stored: StoredBranch | None) -> None:
        """Makes one branch what the store says."""
        for entity in self.by_name.pop(name).assumptions if name in self.by_name else ():
            self._unindex(entity, name)
        if stored is not None:
            self.put(name, stored)

    def assume(self, name: str, assumptions: Assumptions) -> None:
        """Lays claims over a branch's parent."""
        branch = self.get(name)
        merged = branch.assumptions | {
            entity: branch.assumptions.get(entity, {}) | claims for entity, claims in assumptions.items()
        }
        held = [claim for claims in merged.values() for claim in claims.values()]
        if len(held) > limits.ASSUMPTIONS:
            raise EventError(f"a branch holds at most {limits.ASSUMPTIONS} assumptions")
        require_fit(held, "a branch")
        branch.assumptions = merged
        self.put(name, branch)

    def remove(self, name: str, *, keep_children: bool) -> None:
        """Ends a branch. Its children move to its parent, or go with it."""
        branch = self.by_name.pop(name)
        self._journal["branch", name] = None
        for entity in branch.assumptions:
            self._unindex(entity, name)
        for child in [child for child, other in self.by_name.items() if other.parent == name]:
            if keep_children:
                self.by_name[child].parent = branch.parent
                self._journal["branch", child] = None
            else:
                self.remove(child, keep_children=False)

    def drop_assumptions(self, entity: str, attributes: list[str] | None) -> None:
        """An effect made these attributes real on every branch. None means all of the entity's."""
        for name in sorted(self._about.get(entity, ())):
            assumptions = self.by_name[name].assumptions
            for attribute in list(assumptions[entity]) if attributes is None else attributes:
                assumptions[entity].pop(attribute, None)
            if not assumptions[entity]:
                del assumptions[entity]
                self._unindex(entity, name)
            self._journal["branch", name] = None

    def follow(self, entity: str, attribute: str, dissent: list[StoredClaim]) -> None:
        """Keeps one branch for each losing value of a contradiction, and none once it has closed."""
        strongest = {claim.fingerprint: claim for claim in reversed(dissent)}
        wanted = {_fork_name(entity, attribute, claim.source): claim for claim in strongest.values()}
        for name in [name for name, branch in self.by_name.items() if branch.origin == (entity, attribute)]:
            if name not in wanted:
                self.remove(name, keep_children=False)
        for name, claim in wanted.items():
            branch = self.by_name.get(name) or StoredBranch(TRUNK, (entity, attribute))
            if branch.origin != (entity, attribute) or branch.assumptions.get(entity, {}).get(attribute) is claim:
                continue
            if name in self.by_name or len(self.by_name) < limits.BRANCHES:
                branch.assumptions.setdefault(entity, {})[attribute] = claim
                self.put(name, branch)

    def _unindex(self, entity: str, name: str) -> None:
        self._about[entity].discard(name)
        if not self._about[entity]:
            del self._about[entity]


def _fork_name(entity: str, attribute: str, source: str) -> str:
    name = f"{entity}/{attribute}@{source}"
    return name if len(name) <= limits.NAME_LENGTH else f"{name[:200]}~{digest_of(name.encode())}"
