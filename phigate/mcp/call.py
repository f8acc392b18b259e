"""The life of one tool call: decided, put to a person if a rule asks, run by the server, reported, and answered.

The client is answered after the outcome is reported, so its next call is decided on what this one did.

One call can span several requests. A stateless server that needs input answers `input_required`, and the client sends
the call again. A server may also answer with a task, which ends later. Either way it stays one action under one lease.
"""

import asyncio
import json
import re
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from phigate.client import Blocked, GateUnavailable
from phigate.client.client import Details
from phigate.client.encoding import encode_outcome
from phigate.client.errors import refusal_text, warnings_text
from phigate.client.exchange import NOT_RUN, log
from phigate.mcp import asking, endings, jsonrpc
from phigate.mcp.jsonrpc import Frame, RequestId, part
from phigate.mcp.links import Links
from phigate.models import limits
from phigate.models.errors import InputError, PhigateError
from phigate.models.messages import Decision
from phigate.results import ToolResult

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def retry_key(request: Frame, state: Any) -> Hashable:
    """A retry goes on under the call's decision only if it is the same call."""
    params = request["params"]
    return json.dumps([params["name"], params.get("arguments") or {}, state], sort_keys=True)


class ToolCall:
    """Cancelling `run` gives the call up: it is reported as not run, or as unknown once the server has it."""

    def __init__(self, links: Links, request: Frame) -> None:
        self._links = links
        self._request = request
        self._name = links.settings.tool_prefix + request["params"]["name"]
        self._decision: Decision | None = None
        self._ending: ToolResult | None = NOT_RUN
        """What to report if the call ends now. None once that is done."""
        self._reply: Frame | None = None
        self.request_id: RequestId | None = request["id"]
        """The request that the client waits on, if any."""
        self.consulting = False
        """Whether it waits for a person."""

    @property
    def reported(self) -> bool:
        return self._ending is None

    async def run(self) -> None:
        try:
            if await self._allowed():
                await self._execute()
        finally:
            reporting = self._report()
        if reporting is not None:
            await asyncio.wait([reporting], timeout=self._links.gate.timeout)
        if self._reply is not None:
            self._links.to_client(self._reply)

    def _answered_late(self, response: Frame) -> None:
        """Only a success counts: some servers answer a cancellation with an error, however far the tool had come."""
        if not endings.task_begun(response) and (ending := endings.of_response(response)).ok:
            self._ending = ending
            self._report()

    def _report(self) -> asyncio.Task[None] | None:
        decision, ending, self._ending = self._decision, self._ending, None
        if decision is None or ending is None or decision.denial is not None:
            return None
        # The gate keeps no invalid action, so it would refuse the outcome.
        if any(reason.code == "invalid" for reason in decision.reasons):
            return None
        return self._links.gate._exchange.report(encode_outcome(decision.world, decision.action, ending))

    async def _allowed(self) -> bool:
        try:
            self._decision = await self._propose({})
            links = self._links
            if self._decision.ask and not self._decision.allowed and links.settings.wait and not links.client_left:
                self.consulting = True
                await self._consult(self._decision)
                self.consulting = False
            if not self._decision:
                raise Blocked(self._decision)
        except PhigateError as refusal:
            if self.request_id is not None:
                self._reply = jsonrpc.tool_error(self._request, refusal_text(self._name, refusal))
            return False
        return True

    async def _propose(self, details: Details) -> Decision:
        params, settings = self._request["params"], self._links.settings
        details["lease"] = settings.lease
        if _TRACEPARENT.fullmatch(traceparent := str(part(params, "_meta").get("traceparent"))):
            details["traceparent"] = traceparent
        # Long enough to ask the user, and then to wait for an operator.
        return await self._links.gate._propose(self._name, params.get("arguments"), details, patience=2 * settings.wait)

    async def _consult(self, blocked: Decision) -> None:
        """Asks the user, or else waits for an operator. A user whom the gate does not let approve leaves it to one."""
        gate, settings = self._links.gate, self._links.settings
        answer = await self._ask_user(blocked)
        verdict: dict[str, Any] = {"by": settings.approver, "revision": blocked.revision}
        if answer == "accept":
            try:
                self._decision = await gate.approve(blocked, reason="accepted in the MCP client", **verdict)
                return
            except InputError as refusal:
                log.warning(
                    "the gate does not take the user's approval, so the call waits for an operator: %s", refusal
                )
        elif answer == "decline":
            with suppress(InputError, GateUnavailable):
                self._decision = await gate.deny(blocked, reason="the user declined", **verdict)
        if settings.shared and answer in ("accept", None):
            self._decision = await self._propose({"action_id": blocked.action, "wait_for_approval": settings.wait})

    async def _ask_user(self, blocked: Decision) -> str | None:
        """`accept`, `decline`, `cancel` if the user gave no answer, or None if the client cannot ask."""
        links, own_id = self._links, asking.OWN_ID + blocked.action
        if not asking.can_elicit(jsonrpc.capabilities(self._request) or links.client_capabilities):
            return None
        question = asking.question(blocked, self._request)
        ask = self._ask_in_result if jsonrpc.stateless_version(self._request) else self._ask_in_request
        try:
            answer = await asyncio.wait_for(ask(own_id, question), links.settings.wait)
        except TimeoutError:
            return "cancel"
        return None if "action" not in answer else str(answer["action"])

    async def _ask_in_request(self, own_id: str, question: Frame) -> dict[str, Any]:
        self._links.to_client({"jsonrpc": "2.0", "id": own_id, **question})
        try:
            return part(await self._links.answers.wait(own_id), "result")
        except asyncio.CancelledError:
            self._links.to_client(jsonrpc.cancellation(own_id, "the call no longer waits"))
            raise

    async def _ask_in_result(self, own_id: str, question: Frame) -> dict[str, Any]:
        first = self._request
        asked = {"resultType": "input_required", "inputRequests": {"phigate": question}, "requestState": own_id}
        retry = await self._await_retry(jsonrpc.result(first, asked))
        # The server must not see our question's state or answer.
        self._request = retry | {"params": first["params"] | {"_meta": part(retry, "params", "_meta")}}
        return part(retry, "params", "inputResponses", "phigate")

    async def _await_retry(self, response: Frame) -> Frame:
        self.request_id = None
        self._links.to_client(response)
        retry = await self._links.retries.wait(retry_key(self._request, response["result"].get("requestState")))
        self.request_id = retry["id"]
        return retry

    async def _execute(self) -> None:
        assert self._decision is not None
        self._ending = endings.unknown("the call was cut short")
        with suppress(TimeoutError):
            while endings.wants_input(response := await self._ask_server()):
                self._request = await asyncio.wait_for(self._await_retry(response), self._links.settings.lease)
            if (task := endings.task_begun(response)) is None:
                self._ending, self._reply = endings.of_response(response), response
            else:
                self.request_id = None
                self._links.to_client(response)
                async with asyncio.timeout(limits.LEASE_SECONDS):
                    self._ending, self._reply = await self._links.task_ends.wait(task)
            _add_text(self._reply, warnings_text(self._decision))

    async def _ask_server(self) -> Frame:
        links, request_id = self._links, self._request["id"]
        links.upstream.send(self._request)
        links.late_responses[request_id] = self._answered_late
        try:
            async with asyncio.timeout(links.settings.timeout):
                return await links.responses.wait(request_id)
        except TimeoutError:
            late = f"{self._name} gave no answer in {links.settings.timeout:g} s"
            links.upstream.send(jsonrpc.cancellation(request_id, late))
            self._ending = None if self.reported else endings.unknown(late)
            self._reply = jsonrpc.tool_error(
                self._request, f"{late}. It may have done its work: check before you retry."
            )
            raise


def _add_text(response: Frame, text: str) -> None:
    result = part(response, "result", "result") or part(response, "result")
    if text and isinstance(result.get("content"), list):
        result["content"].append({"type": "text", "text": text})
