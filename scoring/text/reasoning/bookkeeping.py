"""Weighs the cues of a calculation together, since most mean little alone and much in company.

A cue's points are the log-odds that it adds to the solution being wrong. They come from a logistic regression on model
solutions to GSM8K problems, which `python -m benchmarks.accuracy.fit_cues` repeats and cross-validates.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from phigate.models.reasoning import IncoherenceFlag, IncoherenceType, Severity
from phigate.scoring.text.reasoning import cues
from phigate.scoring.text.reasoning.flags import flag, shorten
from phigate.scoring.text.reasoning.trace import Trace, once_per_trace

# A cue seen more often than this tells nothing more.
MAX_SIGHTINGS = 2
# The total at which confidence is 0.5, so that the cues are flags at the default sensitivity.
_EVEN_POINTS = 2.2


class Cue(NamedTuple):
    find: Callable[[Trace], cues.Sightings]
    points: float
    pattern: IncoherenceType = IncoherenceType.NUMERIC_ERROR
    stands_alone: bool = False


CUES = (
    Cue(cues.unused_given, 2.1, IncoherenceType.PREMISE_ABANDONMENT, stands_alone=True),
    Cue(cues.dead_end, 1.6, IncoherenceType.PREMISE_ABANDONMENT, stands_alone=True),
    Cue(cues.from_nowhere, 1.6, stands_alone=True),
    Cue(cues.impossible_value, 1.6, stands_alone=True),
    Cue(cues.undone_step, 1.8),
    Cue(cues.uneven_result, 1.5),
    Cue(cues.idle_given, 0.9),
    Cue(cues.unlike_terms, 0.9),
    Cue(cues.missing_conversion, 0.8),
    Cue(cues.repeated_factor, 0.8),
    Cue(cues.other_quantity, 0.6),
    Cue(cues.underused_given, 0.6),
    Cue(cues.assumed_number, 0.4),
)


def flags(trace: Trace, pattern: IncoherenceType) -> Iterator[IncoherenceFlag]:
    """The cues that belong to `pattern`. Each is as confident as all the cues of the trace together allow."""
    return (found for found in _weighed(trace) if found.type is pattern)


@once_per_trace
def _weighed(trace: Trace) -> list[IncoherenceFlag]:
    if not trace.is_calculation:
        return []
    sightings = [(cue, sighting) for cue in CUES for sighting in islice(cue.find(trace), MAX_SIGHTINGS)]
    confidence = min(0.95, 1 / (1 + math.exp(_EVEN_POINTS - sum(cue.points for cue, _ in sightings))))
    return [
        flag(cue.pattern, _severity(cue), max(confidence, 0.55 * cue.stands_alone), shorten(sighting[0]), *sighting[1:])
        for cue, sighting in sightings
    ]


def _severity(cue: Cue) -> Severity:
    return Severity.HIGH if cue.stands_alone else Severity.MEDIUM if cue.points >= 1 else Severity.LOW
