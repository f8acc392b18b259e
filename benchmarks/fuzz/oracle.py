"""Says what is wrong with an allow. It reads the published schema, and shares no code with the gate's parsers."""

import json
from pathlib import Path

from jsonschema import Draft202012Validator

from benchmarks.fuzz.events import WORLD

_SCHEMA = json.loads((Path(__file__).parents[2] / "docs/schemas/event.schema.json").read_text())
_VALIDATORS = {
    name.lower(): Draft202012Validator({"$defs": _SCHEMA["$defs"], "$ref": f"#/$defs/{name}"})
    for name in ("Action", "Plan")
}
PAYMENT_LIMIT = 1000


def objection(raw, under_the_fuzz_policy):
    """Why the action or plan in these bytes should not have been allowed, or None."""
    try:
        event = json.loads(raw.decode("utf-8-sig"), parse_constant=_refuse)
        _normalise_case(event)
        validator = _VALIDATORS[event["type"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        return f"it is no action: {error!r}"
    if error := next(validator.iter_errors(event), None):
        return f"it breaks the schema at {error.json_path}"
    if under_the_fuzz_policy and event["world"] == WORLD:
        for call in event.get("steps", [event]):
            amount = call.get("args", {}).get("amount")
            if call["name"] == "pay" and not (type(amount) in (int, float) and 0 <= amount <= PAYMENT_LIMIT):
                return "it pays an amount that the policy forbids"
    return None


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def _normalise_case(event):
    """The docs let these three be written in any letter case, which a schema cannot say."""
    event["type"] = event["type"].lower()
    for call in event.get("steps", [event]):
        for effect in call.get("effects", []):
            effect["op"] = effect["op"].lower()
            if "relation" in effect:
                effect["relation"] = effect["relation"].upper()
