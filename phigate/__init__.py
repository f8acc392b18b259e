"""A safety gate for fleets of AI agents.

The names here are the public API, and keep working from release to release. The subpackages are internal.
Each name is imported on first use, so that guarding a tool does not load the text model, nor scoring text Kafka.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phigate.client import (
        AlreadyRan,
        AsyncGate,
        Attempt,
        Blocked,
        Feed,
        Gate,
        GateUnavailable,
        NoDecision,
        NotAllowed,
    )
    from phigate.models.convergence import (
        ALPHA,
        BETA,
        THRESHOLD_HIGH,
        THRESHOLD_REJECT,
        THRESHOLD_STANDARD,
        CoherenceCategory,
        ConvergenceResult,
    )
    from phigate.models.errors import EventError, InputError, PhigateError, PolicyError
    from phigate.models.messages import Alert, CoherenceUpdate, Decision, Reason, Reject
    from phigate.models.policy.file import load_policy
    from phigate.models.policy.model import Policy
    from phigate.models.reasoning import (
        CoherenceConfig,
        CoherenceReport,
        HorizonAnalysis,
        IncoherenceFlag,
        IncoherenceType,
        ReasoningStep,
        Severity,
        TraceInput,
    )
    from phigate.scoring.text.reasoning import parse_trace, register_parser
    from phigate.streams.kafka import Connection
    from phigate.text.convergence import compute_coherence_score
    from phigate.text.reasoning import analyze

    __version__: str

__all__ = [
    "ALPHA",
    "BETA",
    "THRESHOLD_HIGH",
    "THRESHOLD_REJECT",
    "THRESHOLD_STANDARD",
    "Alert",
    "AlreadyRan",
    "AsyncGate",
    "Attempt",
    "Blocked",
    "CoherenceCategory",
    "CoherenceConfig",
    "CoherenceReport",
    "CoherenceUpdate",
    "Connection",
    "ConvergenceResult",
    "Decision",
    "EventError",
    "Feed",
    "Gate",
    "GateUnavailable",
    "HorizonAnalysis",
    "IncoherenceFlag",
    "IncoherenceType",
    "InputError",
    "NoDecision",
    "NotAllowed",
    "PhigateError",
    "Policy",
    "PolicyError",
    "Reason",
    "ReasoningStep",
    "Reject",
    "Severity",
    "TraceInput",
    "analyze",
    "compute_coherence_score",
    "load_policy",
    "parse_trace",
    "register_parser",
]

_HOMES = {
    "models.convergence": "ALPHA BETA THRESHOLD_HIGH THRESHOLD_REJECT THRESHOLD_STANDARD CoherenceCategory "
    "ConvergenceResult",
    "models.errors": "EventError InputError PhigateError PolicyError",
    "models.messages": "Alert CoherenceUpdate Decision Reason Reject",
    "models.policy.model": "Policy",
    "models.policy.file": "load_policy",
    "models.reasoning": "CoherenceConfig CoherenceReport HorizonAnalysis IncoherenceFlag IncoherenceType "
    "ReasoningStep Severity TraceInput",
    "text.convergence": "compute_coherence_score",
    "scoring.text.reasoning": "parse_trace register_parser",
    "client": "AlreadyRan AsyncGate Attempt Blocked Feed Gate GateUnavailable NoDecision NotAllowed",
    "streams.kafka": "Connection",
    "text.reasoning": "analyze",
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
