"""From a proposed action to its decision."""
