"""What a policy says, and its rules compiled. `model.py` has the whole, and `file.py` reads it from YAML."""
