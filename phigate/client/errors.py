"""Why a tool did not run. Each message is written to be handed to the model that asked for it."""

from typing import Any

from phigate import advice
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
        return advice.block_text(decision.model_dump(by_alias=True))


class AlreadyRan(_Decided):
    """An earlier call with this action id used the allow. `decision.outcome` says how it ended, if that is known."""

    def _describe(self, decision: Decision) -> str:
        return advice.repeat_text(decision.model_dump(by_alias=True))


def refusal_text(name: str, refusal: Exception) -> str:
    """What to tell the model of a tool that did not run."""
    if isinstance(refusal, NotAllowed):
        return str(refusal)
    return f"{name} did not run. The gate cannot take it: {refusal}"


def warnings_text(decision: Decision) -> str:
    """What to tell the model, beside its result, of an action that was allowed with warnings. Empty if it had none."""
    return advice.warning_text(decision.model_dump(by_alias=True)) if decision.warnings else ""
