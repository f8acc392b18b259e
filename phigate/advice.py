"""What a model is told of a decision, in the same words by every route.

Decisions are JSON data here, since `phigate hook` has no time to load pydantic.
"""

from typing import Any


def block_text(decision: dict[str, Any]) -> str:
    """A line for each reason, with what the model can do about it."""
    lines = [f"The gate blocked {decision.get('name') or 'the action'}, so it did not run."]
    lines += [_line(reason, "To proceed") + _waits(reason) for reason in decision["reasons"]]
    if decision.get("denial"):
        lines.append("A person has denied it. Do not try it again, or by another way.")
    elif decision.get("ask"):
        lines.append("A person must approve it. Tell the user, and do not try another way.")
    return "\n".join(lines)


def warning_text(decision: dict[str, Any]) -> str:
    """What goes beside the result of an action that was allowed with warnings. Empty if it had none."""
    lines = [_line(warning, "Next time") for warning in decision.get("warnings", ())]
    return "\n".join([f"The gate let {decision['name']} run, but warns:", *lines]) if lines else ""


def repeat_text(decision: dict[str, Any]) -> str:
    """For an allow that an earlier call with the same action id has used."""
    ended = {True: "succeeded", False: "failed", None: "may have run"}[(decision.get("outcome") or {}).get("ok")]
    return f"The action {decision['action']} {ended} before, so it did not run again."


def _line(reason: dict[str, Any], lead: str) -> str:
    """A policy's own messages may end with a full stop."""
    return f"- {reason['message'].removesuffix('.')}. {lead}: {reason['remedy'].removesuffix('.')}."


def _waits(reason: dict[str, Any]) -> str:
    unnamed = [action for action in reason.get("waitsFor", ()) if action not in reason["message"] + reason["remedy"]]
    return f" It waits for the outcome of {', '.join(unnamed)}." if unnamed else ""
