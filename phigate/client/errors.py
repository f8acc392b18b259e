"""Why a tool did not run. Each message is written to be handed to the model that asked for it."""

from typing import Any

from phigate.models.errors import PhigateError
from phigate.models.messages import Decision, Reason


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
        lines = [f"The gate blocked {decision.name or 'the action'}, so it did not run."]
        lines += [f"- {reason.message}. To proceed: {reason.remedy}.{_waits(reason)}" for reason in decision.reasons]
        if decision.denial is not None:
            lines.append("A person has denied it. Do not try it again, or by another way.")
        elif decision.ask:
            lines.append("A person must approve it. Tell the user, and do not try another way.")
        return "\n".join(lines)


def _waits(reason: Reason) -> str:
    unnamed = [action for action in reason.waits_for if action not in reason.message + reason.remedy]
    return f" It waits for the outcome of {', '.join(unnamed)}." if unnamed else ""


def refusal_text(name: str, refusal: Exception) -> str:
    """What to tell the model of a tool that did not run."""
    if isinstance(refusal, NotAllowed):
        return str(refusal)
    return f"{name} did not run. The gate cannot take it: {refusal}"


def warnings_text(decision: Decision) -> str:
    """What to tell the model, beside its result, of an action that was allowed with warnings. Empty if it had none."""
    lines = [f"- {warning.message}. Next time: {warning.remedy}." for warning in decision.warnings]
    return "\n".join([f"The gate let {decision.name} run, but warns:", *lines]) if lines else ""


class AlreadyRan(_Decided):
    """An earlier call with this action id used the allow. `decision.outcome` says how it ended, if that is known."""

    def _describe(self, decision: Decision) -> str:
        ok = None if decision.outcome is None else decision.outcome.ok
        ended = {True: "succeeded", False: "failed", None: "may have run"}[ok]
        return f"The action {decision.action} {ended} before, so it did not run again."
