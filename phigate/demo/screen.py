"""What the demo prints."""

from rich.console import Console
from rich.text import Text

from phigate.models.messages import Decision

_TONES = {"allowed": "green", "blocked": "red", "healthy": "green", "monitor": "yellow", "pause": "red"}


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)

    def heading(self, title: str) -> None:
        self._console.print(title, style="bold")

    def note(self, text: str) -> None:
        self._console.print(text, style="dim")

    def decision(self, decision: Decision, what: str) -> None:
        line = Text.assemble(
            "  ",
            (decision.status, f"bold {_TONES[decision.status]}"),
            f"  R {decision.risk_score:.2f}  ",
            (f"Φ {decision.coherence_score:.2f}", _TONES[decision.band]),
            f"  {what}",
        )
        self._console.print(line)
        if not decision.allowed:
            reason = decision.reasons[0]
            waiting = f", unless {' or '.join(reason.waits_for)} failed" if reason.waits_for else ""
            self.note(f"{'':11}{reason.rule or reason.code}: {reason.message}{waiting}")
