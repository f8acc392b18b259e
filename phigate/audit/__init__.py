"""The audit trail: `records` reads it from the desk's index, and `chain` writes and checks its hashes."""
