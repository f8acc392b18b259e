"""Hooks for agent frameworks. Each module needs the extra of its name, so none is imported here."""
