"""An import path from the first release."""

from phigate.replay import run_events

__all__ = ["run_events"]
