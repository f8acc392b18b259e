"""Policies to start from."""

from importlib.resources import files

PRESETS = ("coding", "high-stakes", "exploratory")


def preset_text(name: str) -> str:
    """The YAML of one of PRESETS, with its comments."""
    return files(__name__).joinpath(f"{name}.yaml").read_text(encoding="utf-8")
