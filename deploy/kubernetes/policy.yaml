# The default policy of every world. Replace it with yours: docs/policy.md describes each key.
mode: enforce
epsilon: 0.6
budget: 5.0
