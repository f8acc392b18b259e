"""The JSON Schemas and the AsyncAPI document. `python -m phigate.schemas docs/schemas` writes them."""

import json

from phigate.schemas.asyncapi import asyncapi_document
from phigate.schemas.json_schemas import SHAPES, json_schema


def schema_files() -> dict[str, str]:
    """The text of each file by its name."""
    documents = {f"{name}.schema.json": json_schema(name) for name in SHAPES} | {"asyncapi.json": asyncapi_document()}
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}
