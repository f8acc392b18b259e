"""What the hooks share: which gate a run uses, and a tool call as the gate must see it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from phigate.client import AsyncGate, Attempt, Gate, GateUnavailable, NotAllowed, calls
from phigate.models.errors import EventError

GateSource = Gate | AsyncGate | Callable[[Any], Gate | AsyncGate]
"""A gate, or a function that picks one from the run's context object, such as one session for each conversation."""

ContextSource = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]] | None
"""What rules see as `context`, or a function that takes it from the run's context object."""

REFUSALS = (NotAllowed, EventError)
"""What goes back to the model. Anything else, such as a wrong token, is the program's fault and ends the run."""

_in_tool = ContextVar("in_tool", default=False)


@dataclass(frozen=True)
class HookOptions:
    """What a hook was made with."""

    gate: GateSource
    lease: float
    wait_for_approval: float
    context: ContextSource
    user_messages: bool

    def attempt(self, gate: Gate | AsyncGate, run_context: Any, name: str, arguments: Mapping[str, Any]) -> Attempt:
        context = self.context(run_context) if callable(self.context) else self.context
        return gate.attempt(
            name, arguments, lease=self.lease, wait_for_approval=self.wait_for_approval, context=context
        )

    @property
    def hears_user(self) -> bool:
        """An agent that runs inside a tool gets its "user" messages from a model, and they are no origin."""
        return self.user_messages and not _in_tool.get()


@contextmanager
def in_tool() -> Iterator[None]:
    token = _in_tool.set(True)
    try:
        yield
    finally:
        _in_tool.reset(token)


async def pass_on(gate: Gate | AsyncGate, texts: Sequence[str]) -> None:
    """Sends the user's messages that the session has not had. Runs on the gate's loop.

    A message that is lost can only make a rule stricter, so a failure is left for the action to meet.
    """
    told = gate._exchange.told
    with suppress(GateUnavailable):
        for text in texts:
            if text and not told.get(key := (gate.world, gate.session, hash(text))):
                with suppress(EventError):
                    await calls.message(gate, text)
                told[key] = True


def gate_for(source: GateSource, context: Any) -> Gate | AsyncGate:
    return source if isinstance(source, Gate | AsyncGate) else source(context)


def as_received(schema: object, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with the tool's defaults and conversions, so that `force="yes"` does not slip past a rule."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        # The tool will refuse these itself, in words that the framework has tuned for the model.
        with suppress(ValidationError):
            return {**arguments, **dict(schema.model_validate(arguments))}
    return dict(arguments)


def context_now(gate: Gate | AsyncGate) -> str:
    """The prompt context, or nothing while the gate is unreachable: a model may still talk, and its tools stay shut."""
    with suppress(GateUnavailable):
        return gate._loop.block_on(calls.prompt_context(gate))
    return ""


async def context_soon(gate: Gate | AsyncGate) -> str:
    """`context_now` for async code."""
    with suppress(GateUnavailable):
        return await gate._loop.wait_on(calls.prompt_context(gate))
    return ""
