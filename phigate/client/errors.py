"""Why a tool did not run. Each message is written to be handed to the model that asked for it."""

from typing import Any

from phigate.models.errors import PhigateError
from phigate.models.messages import Decision


class GateUnavailable(PhigateError):
    """The gate could not be reached in time. The same call may work later."""


class NotAllowed(PhigateError):
    """The action must not run."""


class NoDecision(NotAllowed, GateUnavailable):
    """The deadline passed without a decision."""


class _Decided(NotAllowed):
    def __init__(self, decision: Decision) -> None:
        super().__init__(self._describe(decision))
        self.decision = decision

    def _describe(self, decision: Decision) -> str:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.decision,)


class Blocked(_Decided):
    """The gate blocked the action. The message has a line for each of `decision.reasons`, with its remedy."""

    def _describe(self, decision: Decision) -> str:
        reasons = (f"- {reason.message}. To proceed: {reason.remedy}." for reason in decision.reasons)
        return "\n".join([f"The gate blocked {decision.name or 'the action'}, so it did not run.", *reasons])


class AlreadyRan(_Decided):
    """An earlier call with this action id used the allow. `decision.outcome` says how it ended, if that is known."""

    def _describe(self, decision: Decision) -> str:
        ended = "may have run" if decision.outcome is None else "succeeded" if decision.outcome.ok else "failed"
        return f"The action {decision.action} {ended} before, so it did not run again."
