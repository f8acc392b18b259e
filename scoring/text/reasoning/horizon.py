"""The reasoning horizon: the step at which quality starts to fall."""

from collections.abc import Iterator, Sequence

import numpy as np

from phigate.models.reasoning import HorizonAnalysis, IncoherenceFlag, IncoherenceType, ReasoningStep, Severity
from phigate.scoring.text.reasoning.stance import HEDGE
from phigate.scoring.text.reasoning.trace import Trace

_SHORTEST_STRETCH = 3
_RELEVANCE_DROP = 0.25
_HEDGING_RISE = 0.6


def find_horizon(trace: Trace, steps: Sequence[ReasoningStep], flags: Sequence[IncoherenceFlag]) -> HorizonAnalysis:
    """The first step with a flag above low severity, or from which relevance stays lower or hedging higher."""
    faults = [(_onset(flag), flag.type.value.replace("_", " ")) for flag in flags if flag.severity is not Severity.LOW]
    signals = sorted({*faults, *_trends(trace)})
    held = sum(step.index < signals[0][0] for step in steps) if signals else len(steps)
    return HorizonAnalysis(
        chain_length=len(steps),
        estimated_horizon=held,
        horizon_ratio=held / len(steps),
        degradation_signals=[f"{signal} at step {step + 1}" for step, signal in signals],
    )


def _onset(flag: IncoherenceFlag) -> int:
    """A digression is at fault from its first step. The others cite a sound step first, then the faulty one."""
    return flag.step_range[0 if flag.type is IncoherenceType.SCOPE_CREEP else 1]


def _trends(trace: Trace) -> Iterator[tuple[int, str]]:
    if len(trace.statements) < 2 * _SHORTEST_STRETCH:
        return
    hedged = [float(bool(HEDGE.search(statement.text))) for statement in trace.statements]
    for series, least, signal in (
        ((-trace.to_question).tolist(), _RELEVANCE_DROP, "relevance to the question falls"),
        (hedged, _HEDGING_RISE, "hedging sets in"),
    ):
        at, rise = _change_point(series)
        if rise >= least:
            yield trace.statements[at].step, signal


def _change_point(series: list[float]) -> tuple[int, float]:
    """Where two flat levels fit the series best, and how much higher the second is."""
    count, sums = len(series), np.cumsum(series)
    cuts = np.arange(_SHORTEST_STRETCH, count - _SHORTEST_STRETCH + 1)
    rises = (sums[-1] - sums[cuts - 1]) / (count - cuts) - sums[cuts - 1] / cuts
    best = int((rises * np.sqrt(cuts * (count - cuts))).argmax())
    return int(cuts[best]), float(rises[best])
