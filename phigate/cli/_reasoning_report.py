"""A reasoning report for the terminal."""

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from phigate.models.reasoning import CoherenceReport, IncoherenceFlag, Severity

_COLOURS = {Severity.LOW: "cyan", Severity.MEDIUM: "yellow", Severity.HIGH: "red", Severity.CRITICAL: "bold red"}
_BAR = 20


def print_report(report: CoherenceReport, title: str) -> None:
    """Prints the verdict, a bar for each pattern, each flag with its evidence, and the horizon."""
    console = Console(highlight=False)
    if title:
        console.rule(Text(plain(title)), align="left")
    verdict = ("Coherent", "bold green") if report.is_coherent else ("Incoherent", "bold red")
    counts = f"{_count(len(report.steps), 'step')}, {_count(len(report.flags), 'flag')}"
    console.print(Text.assemble(verdict, f"  score {report.overall_score:.2f}, {counts}\n"))
    for pattern, score in report.pattern_scores.items():
        bar = ("#" * round(score * _BAR)).ljust(_BAR, ".")
        console.print(
            Text.assemble(f"  {_name(pattern):21}", (bar, "green" if score >= 0.7 else "red"), f" {score:.2f}")
        )
    for flag in report.flags:
        console.print(_heading(flag))
        body = Text.assemble(plain(flag.summary), "\n", (plain(flag.evidence), "dim"), "\n", plain(flag.suggestion))
        console.print(Padding(body, (0, 0, 0, 2), expand=False))
    for hint in report.hints:
        console.print(Text(f"\nHint, {_steps(hint)}: {plain(hint.summary)}", "dim"))
    if (horizon := report.horizon) and horizon.degradation_signals:
        held = f"quality holds for {horizon.estimated_horizon} of {_count(horizon.chain_length, 'step')}"
        console.print(Text(f"\nHorizon: {held} ({'; '.join(horizon.degradation_signals[:5])})"))
    if report.llm and report.llm.applied:
        console.print(Text(f"\nReviewed by {plain(report.llm.model)}"))


def plain(text: str) -> str:
    """`text` with no character that a terminal would act on."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "\N{REPLACEMENT CHARACTER}" for c in text)


def _heading(flag: IncoherenceFlag) -> Text:
    detail = f" {_name(flag.type)}, {_steps(flag)}, confidence {flag.confidence:.2f}"
    return Text.assemble("\n", (flag.severity.upper(), _COLOURS[flag.severity]), detail)


def _steps(flag: IncoherenceFlag) -> str:
    first, last = (index + 1 for index in flag.step_range)
    return f"step {first}" if first == last else f"steps {first} to {last}"


def _name(pattern: str) -> str:
    return pattern.replace("_", " ")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
