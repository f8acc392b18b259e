"""The field types of a policy, which people type by hand."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from phigate.models.fields import LowerCased, Model

SeverityName = Literal["critical", "high", "medium", "low"]
Severity = Annotated[SeverityName, LowerCased]
SEVERITY: dict[str, float] = {"critical": 1.0, "high": 0.7, "medium": 0.4, "low": 0.15}

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def not_a_boolean(value: Any) -> Any:
    """Refuses true and false, which would pass for 1 and 0."""
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return not_a_boolean(value)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(s|m|min|h|d)?\s*", value)
    if not match:
        raise ValueError(f"{value!r} is not a duration such as 90, 30s, 10m, 24h or 7d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


Amount = Annotated[float, Field(ge=0, le=1e18), BeforeValidator(not_a_boolean)]
Budget = Annotated[Amount | Literal["off"], LowerCased]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(not_a_boolean)]
Count = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(not_a_boolean)]
Duration = Annotated[float, Field(ge=0, le=1e10), BeforeValidator(_seconds)]


class Setting(Model):
    """A part of a policy."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_sections(cls, data: Any) -> Any:
        """YAML reads a section with every entry commented out as null."""
        if not isinstance(data, dict):
            return data
        sections = {field.alias for field in cls.model_fields.values() if field.default_factory is not None}
        return {key: value for key, value in data.items() if value is not None or key not in sections}


class PlacedError(ValueError):
    """An error from a validator of a whole section, with the path inside it of the key at fault."""

    def __init__(self, path: tuple[str | int, ...], message: object) -> None:
        super().__init__(str(message))
        self.path = path
