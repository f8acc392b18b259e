"""Decisions as text for a terminal."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from phigate.replay.player import verdict
from phigate.terminal import printable

_COLOURS = {"allowed": "green", "blocked": "red", "would block": "yellow"}
_MOST_CAUSES = 10


def cause_of(reason: dict[str, Any]) -> str:
    """The name that a reason goes by: its rule's id, or else its code."""
    return str(reason.get("rule") or reason["code"])


def counted(number: int, noun: str) -> str:
    """Such as `1 rule` or `2 rules`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Printout:
    """Describes decisions one at a time, and sums them up at the end."""

    def __init__(self) -> None:
        self._verdicts: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._flips: Counter[str] = Counter()
        self._unflipped = 0

    def decision(self, decision: dict[str, Any]) -> str:
        """One line, two more for each reason, and one for each warning."""
        self._verdicts[verdict(decision)] += 1
        self._causes.update(list(dict.fromkeys(map(cause_of, decision["reasons"]))))
        warnings = decision.get("warnings", ())
        self._causes.update(f"{cause_of(warning)} (warning)" for warning in warnings)
        lines = [printable(f"         warning {cause_of(warning)}: {warning['message']}") for warning in warnings]
        return "\n".join([f"{_styled(decision)}  {_headline(decision)}", *_reasons(decision), *lines])

    def flip(self, old: dict[str, Any], new: dict[str, Any]) -> str:
        """The two verdicts, with the reasons of the new decision, or else those that no longer hold."""
        self._flips[f"{verdict(old)} → {verdict(new)}"] += 1
        reasons = _reasons(new) if new["reasons"] else _reasons(old, "no longer ")
        return "\n".join([f"{_styled(old)} → {_styled(new)}  {_headline(new)}", *reasons])

    def unflipped(self) -> None:
        """Counts a decision on which two policies agree."""
        self._unflipped += 1

    def summary(self) -> str:
        """The totals, and the commonest causes of a block or a warning."""
        lines = [counted(self._verdicts.total(), "decision") + _breakdown(self._verdicts)]
        lines += [f"{count:7,}  {printable(cause)}" for cause, count in self._causes.most_common(_MOST_CAUSES)]
        return "\n".join(lines)

    def flip_summary(self) -> str:
        """How many decisions flip, and which way."""
        flips = self._flips.total()
        return f"{flips:,} of {counted(flips + self._unflipped, 'decision')} would flip{_breakdown(self._flips)}"


def _breakdown(counts: Counter[str]) -> str:
    return ": " + ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) if counts else ""


def _styled(decision: dict[str, Any]) -> str:
    return click.style(verdict(decision), fg=_COLOURS[verdict(decision)])


def _headline(decision: dict[str, Any]) -> str:
    action, world = decision["action"], decision["world"]
    words = [action if action.startswith(f"{world}/") else f"{world} {action}", decision.get("name")]
    words.append(f"R {decision['riskScore']:.2f}  Φ {decision['coherenceScore']:.2f}")
    if decision.get("approval"):
        words.append(f"revision {decision['revision']}, approved by {decision['approval']['by']}")
    if decision.get("ask"):
        words.append("asks a person")
    if steps := decision.get("steps"):
        words.append(f"plan, stopped at step {len(steps)} ({steps[-1]['name']})" if decision["reasons"] else "plan")
    elif decision.get("dryRun"):
        words.append("dry run")
    return printable("  ".join(filter(None, words)))


def _reasons(decision: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for reason in decision["reasons"]:
        yield printable(f"         {prefix}{cause_of(reason)}: {reason['message']}")
        if not prefix:
            yield click.style(printable(f"           → {reason['remedy']}"), dim=True)
