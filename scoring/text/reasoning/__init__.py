"""Checks that a chain of reasoning holds together.

`formats` splits a trace into steps and `statements` reads their sentences. One module for each pattern yields flags
with a confidence. `analysis` keeps those that the sensitivity admits, and `flags` turns them into scores.
"""

from phigate.scoring.text.reasoning.analysis import analyze
from phigate.scoring.text.reasoning.formats import parse_trace, register_parser

__all__ = ["analyze", "parse_trace", "register_parser"]
