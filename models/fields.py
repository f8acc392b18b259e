"""The base class and the field types that events, policies and messages share."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from phigate.models import limits

NAME_PATTERN = r"^[^\s\p{Cc}]([^\p{Cc}]*[^\s\p{Cc}])?$"
KIND_PATTERN = r"^[^\s\p{Cc}:]+$"
ENTITY_PATTERN = r"^[^\s\p{Cc}:]+:[^\s\p{Cc}]([^\p{Cc}]*[^\s\p{Cc}])?$"


class Model(BaseModel):
    """Immutable, camelCase in JSON and snake_case in Python. An unknown key is an error, as it may be a misspelling."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
    )


def check_json(value: Any, depth: int = 0) -> Any:
    """Refuse what would not come back the same from storage: JSON parsers round integers past 64 bits."""
    kind = type(value)
    if kind is dict or kind is list:
        if depth > limits.NESTING:
            raise ValueError(f"is nested deeper than {limits.NESTING} levels")
        for item in value.values() if kind is dict else value:
            # The commonest values are passed here, to save a call for each.
            if (inner := type(item)) is not str and not ((inner is float or inner is int) and -1e18 < item < 1e18):
                check_json(item, depth + 1)
    elif kind is float:
        if not abs(value) < 2.0**63:
            raise ValueError(f"{value} is not a number that can be compared exactly; send it as a string")
    elif kind is int:
        if not -(2**63) <= value < 2**64:
            raise ValueError("holds an integer past 64 bits; send it as a string")
    elif kind is not str and kind is not bool and value is not None:
        raise ValueError(f"holds a {kind.__name__}, which is not JSON")
    return value


def _read_time(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return datetime.fromisoformat(value.strip().upper().replace(" UTC", "Z"))
    except ValueError:
        raise ValueError(f"{value[:40]!r} is not a time such as 2026-01-05T10:00:00Z") from None


def _require_zone(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        raise ValueError(f"{moment.isoformat()} has no time zone; add Z or an offset")
    if not 1970 <= moment.year <= limits.LAST_YEAR:
        raise ValueError(f"{moment.isoformat()} is outside the years 1970 to {limits.LAST_YEAR}")
    return moment.astimezone(UTC)


def _assume_utc(moment: datetime) -> datetime:
    return _require_zone(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


LowerCased = BeforeValidator(_lower)
UpperCased = BeforeValidator(_upper)

Name = Annotated[str, StringConstraints(max_length=limits.NAME_LENGTH, pattern=NAME_PATTERN)]
Kind = Annotated[str, StringConstraints(max_length=limits.NAME_LENGTH, pattern=KIND_PATTERN)]
EntityName = Annotated[str, StringConstraints(max_length=limits.NAME_LENGTH, pattern=ENTITY_PATTERN)]
Text = Annotated[str, StringConstraints(max_length=limits.TEXT_LENGTH)]
Json = Annotated[Any, AfterValidator(check_json)]
JsonObject = Annotated[dict[str, Any], AfterValidator(check_json)]
Attributes = Annotated[dict[Name, Any], Field(min_length=1, max_length=limits.ATTRIBUTES), AfterValidator(check_json)]

# A deadline or an observation in an unknown zone could be hours off, so it needs one.
Time = Annotated[datetime, BeforeValidator(_read_time), AfterValidator(_require_zone)]
# A file's own clock only has to agree with itself.
LogTime = Annotated[datetime, BeforeValidator(_read_time), AfterValidator(_assume_utc)]


def kind_of(entity: str) -> str:
    """The part of `kind:name` before the colon."""
    return entity.partition(":")[0]
