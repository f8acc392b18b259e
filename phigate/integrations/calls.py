"""What the hooks share: which gate a run uses, and a tool call as the gate must see it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from phigate.client import AsyncGate, Gate, GateUnavailable, NotAllowed
from phigate.models.errors import EventError, InputError

GateSource = Gate | AsyncGate | Callable[[Any], Gate | AsyncGate]
"""A gate, or a function that picks one from the run's context object, such as one session for each conversation."""

REFUSALS = (NotAllowed, EventError)
"""What goes back to the model. Anything else, such as a wrong token, is the program's fault and ends the run."""


def gate_for(source: GateSource, context: Any) -> Gate | AsyncGate:
    return source if isinstance(source, Gate | AsyncGate) else source(context)


def refusal_text(name: str, refusal: Exception) -> str:
    return (
        str(refusal) if isinstance(refusal, NotAllowed) else f"{name} did not run. The gate cannot take it: {refusal}"
    )


def as_received(schema: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with the tool's defaults and conversions, so that `force="yes"` does not slip past a rule."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        # The tool will refuse these itself, in words that the framework has tuned for the model.
        with suppress(ValidationError):
            return {**arguments, **dict(schema.model_validate(arguments))}
    return dict(arguments)


def as_data(output: Any) -> Any:
    """A result as the policy's `observes` reads it: frameworks turn a tool's dict into JSON text."""
    if isinstance(output, str) and output.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(output)
    return output


def context_now(gate: Gate | AsyncGate) -> str:
    """The prompt context, or nothing while the gate is unreachable: a model may still talk, and its tools stay shut."""
    if isinstance(gate, AsyncGate):
        raise InputError("an AsyncGate cannot serve code that is not async; use a Gate, which serves both")
    with suppress(GateUnavailable):
        return gate.prompt_context()
    return ""


async def context_soon(gate: Gate | AsyncGate) -> str:
    """`context_now` for async code."""
    with suppress(GateUnavailable):
        return await gate._loop.wait_on(gate._as_async().prompt_context())
    return ""
