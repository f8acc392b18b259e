"""A policy's test cases: short logs in YAML, in which an action states the decision that it expects."""

import os
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import MISSING, ConfigDict, Field, ValidationError, model_validator

from phigate.models.errors import PolicyError
from phigate.models.fields import Json, LogTime, LowerCased, Name
from phigate.models.policy.model import Policy
from phigate.models.policy.settings import Duration, PlacedError, Setting
from phigate.models.policy.yaml_document import Document, parse_document, read_file
from phigate.models.problems import first_problem
from phigate.models.wire import InvalidEvent
from phigate.replay.entries import Entry, parsed
from phigate.replay.player import BadLine, Player
from phigate.replay.report import cause_of

_DEFAULTS = {
    "action": {"session": "session", "agent": "agent"},
    "claim": {"source": "monitor"},
    "session": {"session": "session"},
    "message": {"session": "session"},
    "plan": {"session": "session", "agent": "agent"},
    **{kind: {"by": "operator"} for kind in ("approve", "deny", "halt", "resume")},
}
_MEETS = {"allowed": ("allowed", "warned"), "warned": ("warned",), "blocked": ("blocked", "ask"), "ask": ("ask",)}
"""For each thing that a step may expect, the verdicts that meet it."""


class CaseStep(Setting):
    """An event, whose fields are the keys that are not declared here."""

    model_config = ConfigDict(extra="allow")

    type: Annotated[str, LowerCased] = "action"
    after: Duration = 0.0
    expect: Annotated[Literal["allowed", "warned", "ask", "blocked"], LowerCased] | None = None
    because: Name | list[Name] | None = None
    returns: Json | MISSING = MISSING
    fails: bool | Literal["unknown"] = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in ("returns", "fails"):
            if key in self.model_fields_set and self.type != "action":
                raise PlacedError((key,), "only an action has an outcome")
        if self.because is not None and self.expect in (None, "allowed"):
            raise PlacedError(("because",), "goes with expect: blocked, ask or warned")
        return self

    def event(self, default_id: str) -> dict[str, Any]:
        """The event as JSON data, with what a case may leave out filled in."""
        filled = {"type": self.type, "world": "test", "id": default_id, **_DEFAULTS.get(self.type, {})}
        return filled | (self.model_extra or {})

    def faults(self, decision: dict[str, Any] | None, policy: Policy) -> Iterator[str]:
        """How the decision differs from the one expected. In shadow mode, one that would block counts as blocked."""
        if self.expect is None:
            return
        if decision is None:
            yield f"expected {self.expect}, but the step gave no decision"
            return
        status, found = _verdict(decision, policy), decision["reasons"] or decision.get("warnings", [])
        reasons = "; ".join(f"{cause_of(reason)}: {reason['message']}" for reason in found)
        if status not in _MEETS[self.expect]:
            detail = reasons or f"R = {decision['riskScore']:.2f}"
            yield f"expected {self.expect}, but was {status} ({detail})"
            return
        named = {name for reason in found for name in _names_of(reason)}
        wanted = [self.because] if isinstance(self.because, str) else self.because or []
        if absent := [name for name in wanted if name not in named]:
            yield f"was {status}, but not because of {', '.join(absent)} ({reasons})"


def _verdict(decision: dict[str, Any], policy: Policy) -> str:
    """Shadow mode asks no one, so there the rules that a call fails say whether it would."""
    if not (reasons := decision["reasons"]):
        return "warned" if decision.get("warnings") else "allowed"
    asking = {rule.id for rule in policy.rules if rule.else_ == "ask"} if decision.get("wouldBlock") else ()
    return "ask" if decision.get("ask") or all(reason.get("rule") in asking for reason in reasons) else "blocked"


def _names_of(reason: dict[str, Any]) -> tuple[str, ...]:
    """A rule with a mistake in it fails every call, and that must not pass for the rule at work."""
    unchecked = reason["message"].startswith(f"{cause_of(reason)} cannot be checked")
    return (reason["code"],) if unchecked else (reason["code"], cause_of(reason))


class Case(Setting):
    """Steps that run in a gate of their own."""

    name: str
    steps: list[CaseStep] = Field(min_length=1)

    @model_validator(mode="after")
    def _asserts_something(self) -> Self:
        if all(step.expect is None for step in self.steps):
            raise PlacedError(("steps",), "no step has expect, so the case tests nothing")
        return self


class Cases(Setting):
    """A file of cases. The steps in `given` come before each."""

    at: LogTime = datetime(2030, 1, 1, tzinfo=UTC)
    given: list[CaseStep] = Field(default_factory=list)
    cases: list[Case] = Field(min_length=1)


def run_cases(policy: Policy, path: str | os.PathLike[str]) -> Iterator[tuple[str, list[str]]]:
    """Each case's name and its faults, which name their lines. Raises PolicyError for a file that is malformed."""
    document = parse_document(read_file(path), os.fspath(path))
    try:
        file = Cases.model_validate(document.data, by_name=False)
    except ValidationError as error:
        problem = first_problem(error, document.data, Cases)
        raise PolicyError(f"{path}, line {document.line(problem.path)}: {problem}") from None
    for index, case in enumerate(file.cases):
        steps = [*_placed(document, file.given, "given"), *_placed(document, case.steps, "cases", index, "steps")]
        faults = _run(policy, steps, file.at.timestamp(), os.fspath(path))
        yield case.name, [f"{path}, line {fault.line}: {fault.reason}" for fault in faults]


def _placed(document: Document, steps: list[CaseStep], *path: str | int) -> Iterator[tuple[int, CaseStep]]:
    return ((document.line((*path, index)), step) for index, step in enumerate(steps))


def _run(policy: Policy, steps: list[tuple[int, CaseStep]], now: float, name: str) -> Iterator[BadLine]:
    player = Player(policy)
    for number, (line, step) in enumerate(steps, 1):
        event = step.event(f"step-{number}")
        entry = _entry(event, line, now + step.after, name)
        now = entry.now
        decisions, rejects = player.play(entry)
        if step.fails or step.returns is not MISSING:
            outcome = {"type": "outcome", "world": event["world"], "id": f"outcome-{number}", "action": event["id"]}
            ok = None if step.fails == "unknown" else not step.fails
            outcome |= {"ok": ok, "result": None if step.returns is MISSING else step.returns}
            rejects += player.play(_entry(outcome, line, now, name))[1]
        yield from (reject._replace(reason=f"rejected: {reject.reason}") for reject in rejects)
        for fault in step.faults(orjson.loads(decisions[-1]) if decisions else None, policy):
            yield BadLine(line, None, fault)


def _entry(data: dict[str, Any], line: int, now: float, name: str) -> Entry:
    """A malformed action is blocked, so a typing mistake in a step could pass for the block that it expects."""
    try:
        raw = orjson.dumps(data)
    except orjson.JSONEncodeError as error:
        raise PolicyError(f"{name}, line {line}: not JSON data: {error}") from None
    if isinstance(event := parsed(raw), InvalidEvent):
        raise PolicyError(f"{name}, line {line}: {event}")
    return Entry(line, raw, event, now if event.at is None else event.at.timestamp())
