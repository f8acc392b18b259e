"""Writes the draft. Each guessed rule is first tried on the recorded runs, and says how it did."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import orjson

from phigate.draft.evidence import Evidence, KnownTool
from phigate.draft.guesses import Guess, guess_rules, secret_arguments, why_read_only
from phigate.models import limits
from phigate.models.errors import InputError
from phigate.models.policy.file import parse_policy
from phigate.models.policy.model import Policy
from phigate.replay import replay
from phigate.replay.report import counted
from phigate.terminal import printable

# A rule that would have stopped more than this share of enough recorded calls is written as a comment.
_TOO_STRICT, _ENOUGH_CALLS = 0.2, 10
_WIDTH = 110
_LONGEST_NAME = 128
_BARE = re.compile(r"(?!(true|false|null|y|n|yes|no|on|off)$)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)
_CODING_TOOLS = {"Bash", "Edit", "Write"}
_HEAD = """\
# A draft by `phigate policy init`, from {sources}. Check each line marked GUESS.

# Shadow mode blocks nothing, and marks what it would block. Change it to enforce once those marks are right.
mode: shadow

# A tool that is not listed here is blocked. `unknownTools: score` would let it be scored.
tools:"""


def can_be_listed(name: str) -> bool:
    """In a policy `*` is a wildcard, so such a name would stand for other tools too."""
    return name.isprintable() and "*" not in name and name == name.strip() and 0 < len(name) <= _LONGEST_NAME


def draft_policy(evidence: Evidence) -> str:
    """Raises InputError if there is no tool, or too many for one policy."""
    if not (tools := [tool for name, tool in sorted(evidence.tools.items()) if can_be_listed(name)]):
        raise InputError("found no tool: give an MCP server, a file of tool schemas, or runs with tool calls")
    guesses = list(islice({guess.rule["id"]: guess for guess in guess_rules(tools)}.values(), limits.RULES))
    untried = _text(tools, guesses, Counter())
    return _text(tools, guesses, _stopped(evidence, parse_policy(untried, "the draft")))


def _stopped(evidence: Evidence, policy: Policy) -> Counter[str]:
    """How many recorded calls each rule would have stopped."""
    decisions = (result for log in evidence.logs for result in replay(log, policy) if isinstance(result, bytes))
    return Counter(reason.get("rule") for decision in decisions for reason in orjson.loads(decision)["reasons"])


def _text(tools: list[KnownTool], guesses: list[Guess], stopped: Counter[str]) -> str:
    calls = {tool.name: tool.calls for tool in tools}
    recorded = f" and {counted(total, 'recorded call')}" if (total := sum(calls.values())) else ""
    lines = [_HEAD.format(sources=counted(len(tools), "tool") + recorded)]
    if calls.keys() & _CODING_TOOLS:
        lines.append("  # These look like a coding agent's tools, which `phigate policy preset coding` knows better.")
    lines += [line for tool in tools for line in _tool_lines(tool)]
    if secrets := secret_arguments(tools):
        lines += ["", "# GUESS: by their names, these arguments should never be shown.", f"redact: {_yaml(secrets)}"]
    rules = [
        line
        for guess in guesses
        for line in _rule_lines(guess, stopped[guess.rule["id"]], sum(calls[name] for name in guess.rule["tools"]))
    ]
    if rules:
        lines += ["", "rules:" if any(line.startswith("  -") for line in rules) else "# rules:", *rules[1:]]
    return "\n".join([*lines, ""])


def _tool_lines(tool: KnownTool) -> Iterator[str]:
    yield ""
    if description := " ".join(tool.description.split()):
        yield _comment(description)
    arguments = [name if tool.always_has(name) else f"{name}?" for name in tool.arguments]
    yield _comment(f"Arguments: {', '.join(arguments) or 'none'}")
    if tool.result_fields:
        yield _comment(f"Result: {', '.join(tool.result_fields)}")
    if why := why_read_only(tool):
        yield f"  {_yaml(tool.name)}: {{readOnly: true}}  # GUESS: {why}"
    else:
        yield f"  {_yaml(tool.name)}: {{}}  # GUESS: it changes something. Its `effects` can say what"


def _rule_lines(guess: Guess, stopped: int, calls: int) -> Iterator[str]:
    is_too_strict = calls >= _ENOUGH_CALLS and stopped > _TOO_STRICT * calls and guess.rule.get("require") != "false"
    yield ""
    yield f"  # GUESS: {printable(guess.why)}."
    if calls:
        verdict = ", so it is switched off" if is_too_strict else ""
        yield f"  # It would have stopped {stopped:,} of {counted(calls, 'recorded call')}{verdict}."
    for number, (key, value) in enumerate(guess.rule.items()):
        yield f"  {'# ' if is_too_strict else ''}{'  ' if number else '- '}{key}: {_yaml(value)}"


def _comment(text: str) -> str:
    """A server chooses its own descriptions, which must not end the comment and write policy."""
    shown = printable(text[: _WIDTH + 1])
    return f"  # {shown if len(shown) <= _WIDTH else shown[:_WIDTH] + '…'}"


def _yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    return value if isinstance(value, str) and _BARE.fullmatch(value) else json.dumps(value, ensure_ascii=False)
