# For agents whose mistakes are costly or hard to undo: payments, production changes, messages to customers.

# One medium cause (0.4) now blocks alone, and so does relying on a claim that is about half stale.
epsilon: 0.35

# Violations count three times their usual weight in the world's coherence, which adds to every action's risk.
coherenceWeights:
  constraints: 3.0

# Counted per agent, so that a new session does not bring a new budget.
budget: 3.0
budgetPer: agent
budgetRefillPerHour: 3.0

# Add your own.
sources:
constraints:
tools:
