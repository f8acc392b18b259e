"""JSON Schemas of the models as they are on the wire, in keywords and patterns that every validator knows."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from phigate.models.events import Event
from phigate.models.fields import ENTITY_PATTERN, KIND_PATTERN, NAME_PATTERN
from phigate.models.messages import Alert, CoherenceUpdate, Decision, Reject
from phigate.models.policy.model import Policy
from phigate.models.policy.rules import as_source, name_or_mapping, one_or_list
from phigate.models.policy.settings import _seconds
from phigate.models.policy.tools import _spelt_out

SHAPES: dict[str, Any] = {
    "event": Event,
    "decision": Decision,
    "coherence": CoherenceUpdate,
    "alert": Alert,
    "reject": Reject,
    "policy": Policy,
}

# Python's `re` has no \p, Go's has no \u, and no two engines agree on \s. So the spaces stand as themselves.
_CLASSES = {r"\p{Cc}": r"\x00-\x1f\x7f-\x9f", r"\s": " \u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"}
_DURATION = {"type": ["number", "string"], "pattern": r"^[0-9]+(\.[0-9]+)? *(s|m|min|h|d)?$"}
# The keywords that pydantic leaves under their Python names, when a bound is added to a type with a validator.
_BOUNDS = {"ge": "minimum", "le": "maximum"}


class WireSchema(GenerateJsonSchema):
    """Pass it to pydantic as `schema_generator`."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        """`type` and `op` have defaults in Python, where the class says which it is. In JSON nothing else does."""
        inner = field["schema"].get("schema", {})
        is_tag = inner.get("type") == "literal" and len(inner["expected"]) == 1
        return is_tag or super().field_is_required(field, total)

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        found = super().str_schema(schema)
        if found.get("pattern") in (NAME_PATTERN, KIND_PATTERN, ENTITY_PATTERN):
            for name, characters in _CLASSES.items():
                found["pattern"] = found["pattern"].replace(name, characters)
        return found

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """With `patternProperties`, a key that breaks the pattern would pass unchecked."""
        found = super().dict_schema(schema)
        for pattern, values in found.pop("patternProperties", {}).items():
            found["propertyNames"] = {**found.get("propertyNames", {}), "pattern": pattern}
            found["additionalProperties"] = values
        return found

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """`discriminator` is OpenAPI's keyword: strict validators refuse it, and AsyncAPI gives it another form."""
        return {"oneOf": super().tagged_union_schema(schema)["oneOf"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Adds the policy's shorthands: `10m` for 600, and a name for a mapping or a list that holds only that."""
        found, reader = super().function_before_schema(schema), schema["function"]["function"]
        if reader is _seconds:
            return found | _DURATION
        if reader is as_source:
            return {"type": ["string", "boolean"]}
        return {"anyOf": [{"type": "string"}, found]} if reader in (_spelt_out, name_or_mapping, one_or_list) else found

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        found = super().generate_inner(schema)
        if not found.keys() & _BOUNDS.keys():
            return found
        return {_BOUNDS.get(keyword, keyword): value for keyword, value in found.items()}


def json_schema(name: str) -> dict[str, Any]:
    """The schema of one of SHAPES, complete in itself."""
    schema = TypeAdapter(SHAPES[name]).json_schema(schema_generator=WireSchema)
    definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {"$schema": WireSchema.schema_dialect, "title": name.title(), **schema, **definitions}
