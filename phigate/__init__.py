"""A safety gate for fleets of AI agents."""
