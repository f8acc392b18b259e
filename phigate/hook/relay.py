"""Turns one event of a host into the gate's events, and the gate's decisions into what the host should do."""

import json
import os
import time
from _blake2 import blake2s  # hashlib would load OpenSSL
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from phigate import advice
from phigate.hook import pending
from phigate.hook.fitting import action_fields, message_texts
from phigate.hook.hosts import Host, Payload
from phigate.hook.http import Endpoint, Refused
from phigate.hook.tools import FILE_TOOLS, ToolUse, uses_of
from phigate.models.errors import InputError, PhigateError

DECISION_SECONDS = 10
# As long as hosts let a command run. Without a lease, a call that the user turns down would count as done.
LEASE_SECONDS = 600

_POLL_SECONDS = 30
_NOT_RUN = {"ok": False, "result": {"error": "not run"}}


class Ruling(NamedTuple):
    """`text` is the reason for a block or a question, and the warnings for an allow."""

    kind: Literal["allow", "ask", "block"]
    text: str


class HookRelay:
    """`agent` is None where a token names it. `wait` is how many seconds an operator has to answer an `ask`."""

    def __init__(self, host: Host, payload: Payload, gate: Endpoint, world: str, agent: str | None, wait: int) -> None:
        self._host = host
        self._payload = payload
        self._gate = gate
        self._world = world
        self._agent = agent
        self._wait = wait
        self._session = host.session(payload)

    def decide(self) -> Ruling:
        """Proposes each use in the call. All must be allowed; otherwise none runs, and the gate is told so."""
        uses, key = self._uses()
        call_id = pending.begin(key) if self._host.call_id(self._payload) is None else key
        proposed: list[str] = []
        decisions: list[dict[str, Any]] = []
        goes_ahead = False
        try:
            for number, use in enumerate(uses):
                proposed.append(f"{call_id}-{number}")
                decisions.append(self._decision(proposed[-1], use))
                if (ruling := self._ruling(decisions)).kind == "block":
                    return ruling
            goes_ahead = True
            return ruling
        finally:
            # A decision with an outcome belongs to an earlier copy of this call.
            if not goes_ahead and not any("outcome" in decision for decision in decisions):
                self._withdraw(key, proposed)

    def report(self) -> None:
        """Sends the outcome of each use in a call that has ended."""
        uses, key = self._uses()
        if (call_id := pending.end(key) if self._host.call_id(self._payload) is None else key) is None:
            return
        outcome = self._host.outcome(self._payload, uses[0].name).fields()
        for action_id in [f"{call_id}-{number}" for number in range(len(uses))] + self._enclosing(uses):
            if self._host.can_ask(self._payload):
                self._record_consent(action_id)
            self._gate.post("events", self._event("outcome", action=action_id, **outcome))

    def pass_on_prompt(self) -> None:
        """Sends what the user said, in as many messages as its length needs."""
        for text in message_texts(self._host.prompt(self._payload) or ""):
            self._gate.post("events", self._event("message", session=self._session, text=text))

    def _uses(self) -> tuple[list[ToolUse], str]:
        """The uses in the call, and a key that is the same before and after it."""
        host, payload = self._host, self._payload
        args = payload.get("tool_input")
        if isinstance(args, str):
            with suppress(ValueError):
                args = json.loads(args)
        if not isinstance(args, dict):
            raise InputError("the hook's input has no tool_input that is an object")
        uses = uses_of(host.tool(payload), args, host.cwd(payload))
        return uses, self._key(host.call_id(payload) or args, uses)

    def _key(self, call: object, uses: list[ToolUse]) -> str:
        # Cursor gives one id to the read and the write of an edit. Hosts add to the other arguments as a tool runs.
        files = [(use.name, use.args["file_path"]) for use in uses if use.name in FILE_TOOLS]
        subjects = files or [(use.name, use.args.get("command")) for use in uses]
        described = json.dumps([self._session, call, subjects], sort_keys=True)
        return f"{self._host.name}-{blake2s(described.encode(), digest_size=10).hexdigest()}"

    def _enclosing(self, uses: list[ToolUse]) -> list[str]:
        """The actions of the shell command that held this patch. Codex reports the end of only the patch."""
        if parent := self._host.enclosing_call(self._payload):
            key = self._key(parent, uses)
            with suppress(Refused):
                self._gate.get("decision", world=self._world, action=f"{key}-0")
                return [f"{key}-{number}" for number in range(1 + len(uses))]
        return []

    def _decision(self, action_id: str, use: ToolUse) -> dict[str, Any]:
        workspace = self._host.workspace(self._payload, use.args["file_path"] if use.name in FILE_TOOLS else use.cwd)
        fields = action_fields(use, self._host.name, workspace, os.path.expanduser("~"))
        action = self._event("action", id=action_id, session=self._session, lease=LEASE_SECONDS, **fields)
        if traceparent := os.environ.get("TRACEPARENT", "").strip():
            action["traceparent"] = traceparent
        if self._agent is not None:
            action["agent"] = self._agent
        if waits := self._wait > 0 and not self._host.can_ask(self._payload):
            action["waitUntil"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self._wait))
        decision = self._gate.post("actions", action, timeout=DECISION_SECONDS - 2)
        while waits and decision.get("ask") and "outcome" not in decision and (seconds := self._patience()) > 0:
            query = {"world": self._world, "action": action_id, "after": decision["revision"], "timeout": seconds}
            decision = self._gate.get("decision", **query)
        return decision

    def _patience(self) -> float:
        """How long to wait for an operator, leaving time to withdraw the call."""
        return round(min(_POLL_SECONDS, self._gate.deadline - time.monotonic() - DECISION_SECONDS), 1)

    def _ruling(self, decisions: list[dict[str, Any]]) -> Ruling:
        """On the uses that are decided so far. Only the last can be a block, since a block ends the proposals."""
        last = decisions[-1]
        allowed, ended = last["status"] == "allowed", "outcome" in last
        if allowed and ended:
            return Ruling("block", advice.repeat_text(last))
        if not allowed and (ended or not last.get("ask") or not self._host.can_ask(self._payload)):
            return Ruling("block", advice.block_text(last))
        if asked := [decision for decision in decisions if decision["status"] != "allowed"]:
            return Ruling("ask", "\n".join(f"phigate: {reason['message']}" for d in asked for reason in d["reasons"]))
        warnings = [reason["message"] for decision in decisions for reason in decision.get("warnings", ())]
        return Ruling("allow", "\n".join(f"phigate warns: {warning}" for warning in warnings))

    def _withdraw(self, key: str, proposed: list[str]) -> None:
        """Undoes any allow, and keeps an operator from approving what will never run."""
        if self._host.call_id(self._payload) is None:
            pending.end(key)
        with suppress(PhigateError):
            self._gate.post("events", [self._event("outcome", action=name, **_NOT_RUN) for name in proposed])

    def _record_consent(self, action_id: str) -> None:
        """A call that ran after an `ask` had the user's yes. If this hook may not approve, the gate sees a bypass."""
        with suppress(Refused):
            decision = self._gate.get("decision", world=self._world, action=action_id)
            if decision.get("ask") and "outcome" not in decision:
                by = {} if self._agent is None else {"by": os.environ.get("USER") or "user"}
                consent = {"action": action_id, "revision": decision["revision"], "reason": f"in {self._host.name}"}
                self._gate.post("events", self._event("approve", **consent, **by))

    def _event(self, kind: str, **fields: Any) -> dict[str, Any]:
        return {"type": kind, "world": self._world, "id": os.urandom(16).hex(), **fields}
