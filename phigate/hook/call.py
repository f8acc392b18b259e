"""One hook call, from the command line and standard input to the exit status. Whatever goes wrong blocks the tool."""

import json
import os
import sys
import time
from typing import NamedTuple

from phigate.hook.hosts import HOSTS, Host, Moment, Payload, text_of
from phigate.hook.http import Endpoint
from phigate.hook.relay import DECISION_SECONDS, HookRelay, Ruling
from phigate.models.errors import InputError, PhigateError

DEFAULT_URL = "http://127.0.0.1:6066"
BLOCK = 2


class HookFlags(NamedTuple):
    """The options of `phigate hook HOST`. Those left out come from the environment when the hook runs."""

    url: str | None = None
    world: str | None = None
    agent: str | None = None
    wait: int = 0

    def words(self) -> list[str]:
        return [f"--{name}={value}" for name, value in self._asdict().items() if value]


def plain_call(words: list[str]) -> tuple[Host, HookFlags] | None:
    """The host and options in `HOST --name value ...`. Anything else, such as a mistake, is left to click."""
    if not words or words[0] not in HOSTS:
        return None
    parts = [part for word in words[1:] for part in (word.split("=", 1) if word.startswith("--") else [word])]
    given = {name.removeprefix("--"): value for name, value in zip(parts[::2], parts[1::2], strict=False)}
    wait = given.get("wait", "0")
    if len(parts) % 2 or not {f"--{name}" for name in HookFlags._fields} >= set(parts[::2]) or not wait.isdecimal():
        return None
    return HOSTS[words[0]], HookFlags(given.get("url"), given.get("world"), given.get("agent"), int(wait))


def answer(host: Host, options: HookFlags) -> int:
    """Reads the host's event, writes the answer, and returns the exit status."""
    moment: Moment | None = "before"
    try:
        payload = _read_payload()
        # Cursor also runs the hooks in Claude Code's settings, and speaks its own protocol to them.
        host = HOSTS["cursor"] if "cursor_version" in payload else host
        moment = _moment(host, payload)
        ruling = Ruling("allow", "") if moment is None else _relay(host, payload, moment, options)
    except (Exception, KeyboardInterrupt) as error:
        cause = str(error) if isinstance(error, PhigateError) else f"{type(error).__name__}: {error}"
        if moment == "before":
            ruling = Ruling("block", f"phigate could not decide this call, so it did not run: {cause}")
        else:
            # The tool has run, and an error now would invite a second run. The gate keeps the call in doubt.
            ruling = Ruling("allow", f"phigate was not told of this: {cause}")
    match ruling.kind:
        case "allow":
            reply = host.carry_on(moment, ruling.text)
        case "ask":
            reply = host.ask(ruling.text)
        case "block":
            reply = host.block(ruling.text)
    if reply is not None:
        print(json.dumps(reply))
    if ruling.text and ruling.kind != "ask":
        print(ruling.text, file=sys.stderr)
    return BLOCK if ruling.kind == "block" else 0


def _read_payload() -> Payload:
    try:
        payload = json.loads(sys.stdin.buffer.read())
    except ValueError as error:
        raise InputError(f"the hook's input is not JSON: {error}") from None
    if not isinstance(payload, dict):
        raise InputError("the hook's input is not a JSON object")
    return payload


def _moment(host: Host, payload: Payload) -> Moment | None:
    """None for an event that is about no tool, such as the end of a turn, where a block would keep the agent going."""
    event = text_of(payload, "hook_event_name")
    if event not in host.events and payload.keys() & {"tool_name", "tool_input", "command", "file_path"}:
        raise InputError(f"the hook for {host.name} takes {', '.join(host.events)}, not {event!r}")
    return host.events.get(event)


def _relay(host: Host, payload: Payload, moment: Moment, options: HookFlags) -> Ruling:
    token = os.environ.get("PHIGATE_TOKEN", "").strip()
    url = options.url or os.environ.get("PHIGATE_URL") or DEFAULT_URL
    gate = Endpoint(url, token, time.monotonic() + DECISION_SECONDS + (options.wait if moment == "before" else 0))
    world = options.world or os.environ.get("PHIGATE_WORLD") or "default"
    agent = None if token else options.agent or os.environ.get("PHIGATE_AGENT") or host.name
    relay = HookRelay(host, payload, gate, world, agent, options.wait)
    if moment == "before":
        return relay.decide()
    if moment == "prompt":
        relay.pass_on_prompt()
    else:
        relay.report()
    return Ruling("allow", "")
