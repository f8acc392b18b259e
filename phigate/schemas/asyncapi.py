"""The AsyncAPI document: the gate's public topics and their messages, from the gate's side."""

import inspect
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from phigate.models.messages import Alert, CoherenceUpdate, Decision, Reject
from phigate.models.wire import EVENT_TYPES
from phigate.schemas.json_schemas import WireSchema
from phigate.streams.kafka import Connection, Topics

_CHANNELS: dict[str, tuple[str, dict[str, Any]]] = {
    "events": ("Everything that affects a decision. A world's events are decided in order.", EVENT_TYPES),
    "decisions": ("The answer to each action, at least once.", {"decision": Decision}),
    "coherence": ("A world's coherence, when it moves.", {"coherence": CoherenceUpdate}),
    "alerts": ("Band changes, critical violations, lapsed leases and ignored blocks.", {"alert": Alert}),
    "rejects": ("Input that was refused, with its bytes and the reason.", {"reject": Reject}),
}
_KEY = {"type": "string", "description": "The world's id in UTF-8. Its murmur2 hash gives the partition."}


def asyncapi_document() -> dict[str, Any]:
    models = {name: model for _, messages in _CHANNELS.values() for name, model in messages.items()}
    references, definitions = models_json_schema(
        [(model, "validation") for model in models.values()],
        ref_template="#/components/schemas/{model}",
        schema_generator=WireSchema,
    )
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "phigate", "version": version("phigate"), "description": "A safety gate for AI agents."},
        "defaultContentType": "application/json",
        "servers": {"local": {"host": Connection.broker, "protocol": "kafka", "description": "`phigate broker`"}},
        "channels": {kind: _channel(kind) for kind in _CHANNELS},
        "operations": dict(map(_operation, _CHANNELS)),
        "components": {
            "messages": {
                name: _message(name, model, references[model, "validation"]) for name, model in models.items()
            },
            "schemas": definitions["$defs"],
        },
    }


def _channel(kind: str) -> dict[str, Any]:
    description, messages = _CHANNELS[kind]
    return {
        "address": Topics("{prefix}").name(kind),
        "description": description,
        "parameters": {"prefix": {"default": Connection.prefix, "description": "The workers' `--prefix`."}},
        "messages": {name: {"$ref": f"#/components/messages/{name}"} for name in messages},
    }


def _operation(kind: str) -> tuple[str, dict[str, Any]]:
    action = "receive" if kind == "events" else "send"
    return f"{action}{kind.title()}", {"action": action, "channel": {"$ref": f"#/channels/{kind}"}}


def _message(name: str, model: type[BaseModel], payload: dict[str, Any]) -> dict[str, Any]:
    summary = (inspect.getdoc(model) or "").partition("\n\n")[0]
    return {"name": name, "summary": summary, "payload": payload, "bindings": {"kafka": {"key": _KEY}}}
