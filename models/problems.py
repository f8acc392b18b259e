"""Turns pydantic's errors into one line that names the field, in the spelling that the user wrote."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from phigate.models.fields import ENTITY_PATTERN, KIND_PATTERN, NAME_PATTERN
from phigate.models.kinds import suggest

Path = tuple[str | int, ...]

_PATTERNS = {
    NAME_PATTERN: "should be a name: not empty, with no control character and no space at either end",
    KIND_PATTERN: "should be a kind: one word with no colon",
    ENTITY_PATTERN: "should be an entity such as service:api",
}


class Problem(NamedTuple):
    """What is wrong, and the keys that lead to it."""

    path: Path
    message: str

    def __str__(self) -> str:
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{_printable(key)}" for key in self.path)
        return f"{place.removeprefix('.')}: {self.message}" if place else self.message


def first_problem(error: ValidationError, data: Any, model: type[BaseModel]) -> Problem:
    """The likeliest cause. A misspelt key also makes the right one missing, so unknown keys come first."""
    details = error.errors(include_url=False)
    detail = min(details, key=lambda detail: (detail["type"] != "extra_forbidden", -len(detail["loc"])))
    cause = detail.get("ctx", {}).get("error")
    path = _written_path(detail, data) + getattr(cause, "path", ())
    if detail["type"] == "extra_forbidden":
        keys = list(dict.fromkeys(_keys_beside(model, path)))
        return Problem(path, "unknown key" + (suggest(path[-1], keys) or f"; the keys here are {', '.join(keys)}"))
    return Problem(path, str(cause) if cause else _describe(detail))


def _describe(detail: ErrorDetails) -> str:
    if detail["type"] == "missing":
        return "is required"
    context = detail.get("ctx", {})
    if detail["type"] == "union_tag_not_found":
        key = context["discriminator"].strip("'")
        near = [name for name in detail["input"] if suggest(name, [key])] if isinstance(detail["input"], dict) else []
        return f"{key} is required" + (f"; did you mean {key} for {_printable(str(near[0]))}?" if near else "")
    if detail["type"] == "union_tag_invalid":
        key, tags = context["discriminator"].strip("'"), context["expected_tags"]
        hint = suggest(context["tag"], tags.replace("'", "").split(", "))
        return f"{key} should be one of {tags}, but is {context['tag']!r:.60}{hint}"
    message = _PATTERNS.get(context.get("pattern", ""), detail["msg"].removeprefix("Input "))
    message = message.partition(" or instance of ")[0]
    given = detail["input"]
    return _printable(message, 200) + ("" if isinstance(given, dict | list) else f", but is {given!r:.60}")


def _printable(text: str, length: int = 80) -> str:
    return text[:length] if text[:length].isprintable() else ascii(text[:length])


def _written_path(detail: ErrorDetails, data: Any) -> Path:
    """The location without the labels that pydantic adds for the arms of a union."""
    path: list[str | int] = []
    for key in detail["loc"]:
        if (isinstance(data, dict) and key in data) or (isinstance(data, list) and isinstance(key, int)):
            path.append(key)
            data = data[key]  # type: ignore[index]
    return (*path, detail["loc"][-1]) if detail["type"] == "missing" else tuple(path)


def _keys_beside(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    """The keys that are allowed where the last key of `path` stands."""
    models = [model]
    for key in path[:-1]:
        fields = [field for owner in models for field in owner.model_fields.values() if field.alias == key]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return [field.alias or name for owner in models for name, field in owner.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
