"""The OpenAPI document, generated from the routes and the models."""

import functools
import inspect
from importlib.metadata import version
from typing import Any

import orjson
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from phigate.schemas.json_schemas import WireSchema
from phigate.web.api import ROUTES
from phigate.web.refusal import Error
from phigate.web.routing import Route

_ERRORS = (
    "400, 408, 413, 415: the request is at fault. 401: no valid token. 403: the token may not do this. "
    "404: no such world, entity or decision. 409: the gate refused an operator's event. "
    "503, 504: not now; the same request is safe to send again."
)
_NAMES = (
    "With a token, a claim's `source`, an action's `agent` and an approval's `by` are its name, and may be left out."
)
_OPEN_ROUTES = {
    "/healthz": ("health", "200 while the process is alive."),
    "/readyz": ("readiness", "200 while the worker is deciding on all its partitions; else 503, with the cause."),
    "/metrics": ("metrics", "Prometheus metrics."),
}


@functools.cache
def openapi_document() -> bytes:
    mode: JsonSchemaMode = "validation"
    types = {"error": Error} | {
        f"{route.path} {part}": shape
        for route in ROUTES
        for part, shape in (("body", route.body), ("reply", route.reply))
        if shape
    }
    found, definitions = TypeAdapter.json_schemas(
        [(key, mode, TypeAdapter(shape)) for key, shape in types.items()],
        ref_template="#/components/schemas/{model}",
        schema_generator=WireSchema,
    )
    content = {key: {"application/json": {"schema": schema}} for (key, _), schema in found.items()}
    paths = {route.path: {route.method.lower(): _operation(route, content)} for route in ROUTES}
    for path, (name, summary) in _OPEN_ROUTES.items():
        replies = {"200": {"description": "OK", "content": {"text/plain": {}}}}
        paths[path] = {"get": {"operationId": name, "summary": summary, "security": [], "responses": replies}}
    document = {
        "openapi": "3.1.0",
        "info": {"title": "phigate HTTP gate", "version": version("phigate"), "description": _NAMES},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    return orjson.dumps(document)


def _operation(route: Route, content: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    reply = content.get(f"{route.path} reply", {"text/event-stream": {"schema": {"type": "string"}}})
    parameters = route.parameters.model_json_schema(schema_generator=WireSchema)
    operation = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": description,
        "parameters": [
            {"name": name, "in": "query", "required": name in parameters.get("required", ()), "schema": schema}
            for name, schema in parameters["properties"].items()
        ],
        "responses": {
            f"{route.status:d}": {"description": route.status.phrase, "content": reply},
            "default": {"description": _ERRORS, "content": content["error"]},
        },
    }
    if route.body:
        operation["requestBody"] = {"required": True, "content": content[f"{route.path} body"]}
    return operation
