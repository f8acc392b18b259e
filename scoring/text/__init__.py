"""Scores of text: goal drift, reasoning coherence and the convergence of answers."""
