"""`phigate policy init`: gathers what is known of some tools, guesses rules for them, and writes those out as YAML."""
