"""The text scorers with their models: where the files come from, and the functions that users call."""
