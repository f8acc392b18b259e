# For agents that search, read and draft, whose actions are cheap to undo.

# Stale or doubtful grounds no longer block alone, and neither does one high cause (0.7). A critical one always does.
epsilon: 0.8

# Old claims and open contradictions are normal while exploring, so they weigh less in the world's coherence.
coherenceWeights:
  freshness: 0.75
  certainty: 0.25

# Long sessions take many small risks.
budget: 20.0
budgetRefillPerHour: 20.0

# A tool that is not listed is scored on the effects that the agent states.
unknownTools: score

# Add your own.
sources:
constraints:
tools:
