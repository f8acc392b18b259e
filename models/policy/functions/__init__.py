"""The functions that phigate adds to CEL. cel/functions.py declares them, and loads each when a rule first uses it."""
