"""Turns a tool's result into the claims that its `observes` describes.

What the tool saw may differ from what the gate last knew. So where the result is lost or cannot be read, the attributes
that it would have described become unknown, and the rest of it still counts.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from phigate.models import limits
from phigate.models.effects import DeleteEffect
from phigate.models.errors import EventError
from phigate.models.events import Action, Claim, Outcome
from phigate.models.fields import kind_of
from phigate.models.messages import Output
from phigate.models.policy.templates import name_text
from phigate.models.policy.tools import CompiledObservation, Observation, Tool
from phigate.models.wire import encode_event
from phigate.scoring import outputs
from phigate.scoring.actions.calls import Call, Sight, built, repetitions
from phigate.scoring.world import observations
from phigate.scoring.world.measures import require_few_checks
from phigate.scoring.world.values import Values, shown
from phigate.scoring.world.world import World


def read(world: World, action: Action, tool: Tool, outcome: Outcome | None, out: list[Output]) -> None:
    """Enters the result of a success. With any other outcome, or none, the result is lost."""
    reading = _Reading(world, action, tool, outcome if outcome is not None and outcome.ok else None)
    for observation in tool.compiled.observes:
        reading.enter(observation)
    for entity in reading.claimed:
        world.graph.verify(entity, world.step)
    if reading.problem is not None:
        report(world, reading.success, f"{action.name} cannot observe its result: {reading.problem}", out)


def report(world: World, success: Outcome | None, problem: str, out: list[Output]) -> None:
    """Tells the rejects topic of a success that could not be entered whole."""
    if success is not None:
        reason = f"result: the outcome is recorded, but {problem}"
        out.append(outputs.reject(encode_event(success), reason, world.name, success.id, world.now, world.policy))


class _Reading:
    """One result on its way into the world."""

    def __init__(self, world: World, action: Action, tool: Tool, success: Outcome | None) -> None:
        self._world, self._action, self.success = world, action, success
        self._call = Call(world, action, tool, Sight())
        self._scope = self._call.scope if success is None else self._call.scope | {"result": success.result}
        # A read may have been answered the moment it was allowed, so a slow one must not erase what was written since.
        seen = world.history.get(action.id) if tool.read_only else None
        self._observed = world.now if seen is None else seen.since
        self._checks = 0
        self.claimed: list[str] = []
        self.problem: str | None = None

    def enter(self, observation: CompiledObservation) -> None:
        try:
            subjects = [
                (built(DeleteEffect, observation.subject.template.fill(scope)).entity, scope)
                for scope in repetitions(observation.subject, self._scope)
            ]
            if len(self.claimed) + len(subjects) > limits.CLAIMS_PER_RESULT:
                raise EventError(f"the tool's account expands to more than {limits.CLAIMS_PER_RESULT} entries")
            self._checks += sum(self._world.checks(entity) for entity, _ in subjects)
            require_few_checks(self._checks, "observe fewer entities at once")
        except EventError as error:
            self._note(error)
            for entity in self._likely_subjects(observation):
                self._lose(observation.spec, entity, but={})
            return
        for entity, scope in subjects:
            self._enter_about(observation, entity, scope)

    def _enter_about(self, observation: CompiledObservation, entity: str, scope: dict[str, Any]) -> None:
        values: Values = {}
        spec, whole = observation.spec, self.success is not None and not self.success.incomplete
        for template in observation.attributes if self.success is not None else ():
            try:
                if not isinstance(part := template.fill(scope), dict):
                    raise EventError(f"attributes: should be a mapping, but is {shown(part)}")
                values.update((name, value) for name, value in part.items() if name not in spec.except_)
            except EventError as error:
                self._note(error)
                whole = False
        if values and not self._claim(spec, entity, values):
            values = {name: value for name, value in values.items() if self._claim(spec, entity, {name: value})}
            whole = False
        if values:
            self.claimed.append(entity)
        if not whole:
            self._lose(spec, entity, but=values)
        elif spec.names is None:
            # The tool does not report the others, so an earlier result that was lost did not either.
            observations.vouch_for(self._world, entity, list(self._world.entities.get(entity, ())), self._action.name)

    def _claim(self, spec: Observation, entity: str, values: Values) -> bool:
        fields = {"world": self._world.name, "id": self._action.id, "observedAt": _not_before(self._observed)}
        fields |= {"source": spec.source, "claimType": spec.claim_type}
        try:
            claim = built(Claim, {"entity": entity, "attributes": values, "confidence": spec.confidence, **fields})
            observations.claim(self._world, claim)
        except EventError as error:
            self._note(error)
            return False
        return True

    def _lose(self, spec: Observation, entity: str, but: Values) -> None:
        names = self._world.entities.get(entity, ()) if spec.names is None else spec.names
        lost = [name for name in names if name not in but and name not in spec.except_]
        observations.lose(self._world, entity, lost, self._action.name, self._observed)

    def _likely_subjects(self, observation: CompiledObservation) -> list[str]:
        """The result would have named its entities. They are taken to be those of that kind that the call names."""
        try:
            return [built(DeleteEffect, observation.subject.template.fill(self._scope)).entity]
        except EventError:
            kind = kind_of(observation.spec.entity)
            named = {f"{kind}:{name_text(value)}" for value in _scalars(self._action.args)}
            named.update(entity for entity, _ in self._call.reads if kind_of(entity) == kind)
            return sorted(named & self._world.entities.keys())

    def _note(self, error: EventError) -> None:
        self.problem = self.problem or str(error)


def _scalars(value: Any) -> Iterator[str | int | float]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif type(value) in (str, int, float):
        yield value


def _not_before(seconds: float) -> datetime:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment + timedelta(microseconds=1) if moment.timestamp() < seconds else moment
