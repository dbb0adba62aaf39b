"""The OpenAPI description, generated from the operations' types."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from sendtrail.api.endpoint import PREFIX, Endpoint

_REFERENCE = "#/components/schemas/{model}"
_ERROR = {
    "type": "object",
    "properties": {"code": {"type": "string"}, "message": {"type": "string"}},
    "required": ["code", "message"],
}


class _Schemas(GenerateJsonSchema):
    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "number", "description": "Seconds."}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def describe(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    adapters: list[Any] = [
        (number, mode, TypeAdapter(kind))
        for number, endpoint in enumerate(endpoints)
        for mode, kind in [
            ("validation", endpoint.request_type),
            ("serialization", endpoint.result_type),
        ]
    ]
    found, shared = TypeAdapter.json_schemas(
        adapters, ref_template=_REFERENCE, schema_generator=_Schemas
    )
    schemas = shared.get("$defs", {})
    paths: dict[str, dict[str, Any]] = {}
    for number, endpoint in enumerate(endpoints):
        request = schemas[found[number, "validation"]["$ref"].rpartition("/")[2]]
        described = _operation(endpoint, request, found[number, "serialization"])
        paths.setdefault(PREFIX + endpoint.path, {})[endpoint.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sendtrail", "version": version("sendtrail")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas | {"Error": _ERROR},
        },
    }


def _operation(
    endpoint: Endpoint, request: JsonSchemaValue, result: JsonSchemaValue
) -> dict[str, Any]:
    function, in_path = endpoint.operation.function, endpoint.path_fields
    fields, required = request.get("properties", {}), request.get("required", [])
    in_body = {n: schema for n, schema in fields.items() if endpoint.has_body and n not in in_path}
    described = {
        "operationId": function.__name__,
        "description": inspect.getdoc(function) or "",
        "tags": [function.__module__.rpartition(".")[2]],
        "security": [{"key": [endpoint.operation.scope]}],
        "x-for-tenants": endpoint.operation.for_tenants,
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in in_path or name in required,
                "schema": schema,
            }
            for name, schema in fields.items()
            if name not in in_body
        ],
        "responses": {
            str(endpoint.status): _content(result) | {"description": "The result."},
            "default": _content({"$ref": _REFERENCE.format(model="Error")})
            | {"description": "An error."},
        },
    }
    if in_body:
        needed = [name for name in required if name in in_body]
        body = request | {"properties": in_body, "required": needed}
        described["requestBody"] = _content(body) | {"required": bool(needed)}
    return described


def _content(schema: JsonSchemaValue) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
