"""The OpenAPI description, generated from the operations' types."""

import inspect
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from sendtrail.api.endpoint import PREFIX, Endpoint
from sendtrail.api.requests import MAX_IDEMPOTENCY_KEY_LENGTH
from sendtrail.errors import STATUSES

REFERENCE = "#/components/schemas/"
_CODES = [
    *("invalid_json", "unauthorized", "forbidden", "not_found", "request_timeout", "conflict"),
    *("too_large", "invalid_request", "rate_limited", "internal_error", "unavailable", "timeout"),
]
_IDEMPOTENCY_CODES = ["idempotency_conflict", "request_in_progress", "request_interrupted"]
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For 24 hours, a repeat of the request gets the first answer and does not act.",
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_IDEMPOTENCY_KEY_LENGTH},
}


class _Schemas(GenerateJsonSchema):
    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        if self.mode == "validation":
            return super().timedelta_schema(schema)
        return {"type": "number", "description": "Seconds."}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        """An answer has every field, also those with a default, unless its type says otherwise."""
        has_all = self._config.config_dict.get("json_schema_serialization_defaults_required", True)
        is_answered = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return (is_answered and has_all) or super().field_is_required(field, total)

    def normalize_name(self, name: str) -> str:
        """Spell `Page[Job]` as `JobPage`, and tell two types of one name apart by subject."""
        name = re.sub(r"Union\[([^,]+),.*?\]", r"\1", name)  # Its first member names a union.
        name = re.sub(r"^(?:[\w.]+\.)?Page(?::\d+)?\[(.+)\]$", r"\1Page", name)
        name = re.sub(r"sendtrail\.\w+\.(\w+)\.(?:\w+\.)*", lambda m: _pascal_case(m[1]), name)
        return re.sub(r"\W", "", name)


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
        adapters, ref_template=REFERENCE + "{model}", schema_generator=_Schemas
    )
    schemas: dict[str, Any] = shared.get("$defs", {})
    requests, paths = dict(schemas), dict[str, dict[str, Any]]()
    for number, endpoint in enumerate(endpoints):
        request = requests[found[number, "validation"]["$ref"].removeprefix(REFERENCE)]
        described = _operation(endpoint, request, found[number, "serialization"], schemas)
        paths.setdefault(PREFIX + endpoint.path, {})[endpoint.method.lower()] = described
    return document("Sendtrail", paths, schemas, STATUSES)


def document(
    title: str, paths: Mapping[str, Any], schemas: Mapping[str, Any], codes: Iterable[str]
) -> dict[str, Any]:
    error = {
        "type": "object",
        "properties": {
            "code": {"type": "string", "enum": list(codes)},
            "message": {"type": "string"},
        },
        "required": ["code", "message"],
    }
    described = {
        "openapi": "3.1.0",
        "info": {"title": title, "version": version("sendtrail")},
        "servers": [{"url": "http://127.0.0.1:8701"}],
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": _in_use(paths, {**schemas, "Error": error}),
        },
    }
    # pydantic marks a type that reads differently in a request and in an answer.
    text = re.sub(r'(?<=\w)-(?:Output|(Input))"', r'\1"', json.dumps(described))
    return dict(json.loads(text))


def reference(name: str) -> JsonSchemaValue:
    return {"$ref": REFERENCE + name}


def content(schema: JsonSchemaValue, **more: object) -> dict[str, Any]:
    return {**more, "content": {"application/json": {"schema": schema}}}


def error_responses(codes: Iterable[str]) -> dict[str, Any]:
    by_status: dict[int, list[str]] = {}
    for code in codes:
        by_status.setdefault(STATUSES[code], []).append(f"`{code}`")
    return {
        str(status): content(reference("Error"), description=", ".join(names))
        for status, names in sorted(by_status.items())
    }


def _operation(
    endpoint: Endpoint, request: JsonSchemaValue, result: JsonSchemaValue, schemas: dict[str, Any]
) -> dict[str, Any]:
    """Describe an endpoint, and add the schema of its body to `schemas`."""
    function, in_path = endpoint.operation.function, endpoint.path_fields
    fields, required = request.get("properties", {}), request.get("required", [])
    in_body = {n: schema for n, schema in fields.items() if endpoint.has_body and n not in in_path}
    parameters = [
        _parameter(name, schema, name in in_path, name in required)
        for name, schema in fields.items()
        if name not in in_body
    ]
    codes = _CODES + (_IDEMPOTENCY_CODES if endpoint.is_change else [])
    described = {
        "operationId": endpoint.name,
        "description": inspect.getdoc(function) or "",
        "tags": [function.__module__.rpartition(".")[2]],
        "security": [{"key": [endpoint.operation.scope]}],
        "x-for-tenants": endpoint.operation.for_tenants,
        "parameters": parameters + ([_IDEMPOTENCY_KEY] if endpoint.is_change else []),
        "responses": {
            str(endpoint.status): content(result, description="The result."),
            **error_responses(codes),
            "default": content(reference("Error"), description="Another error."),
        },
    }
    if in_body:
        name = _pascal_case(endpoint.name) + "Body"
        needed = [field for field in required if field in in_body]
        schemas[name] = request | {"properties": in_body, "required": needed}
        described["requestBody"] = content(reference(name), required=bool(needed))
    return described


def _parameter(name: str, field: JsonSchemaValue, in_path: bool, required: bool) -> dict[str, Any]:
    """A path or a query has no way to say null."""
    schema = {key: value for key, value in field.items() if (key, value) != ("default", None)}
    if kinds := [kind for kind in schema.pop("anyOf", []) if kind != {"type": "null"}]:
        schema |= kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return {
        "name": name,
        "in": "path" if in_path else "query",
        "required": in_path or required,
        **({"description": schema.pop("description")} if "description" in schema else {}),
        "schema": schema,
    }


def _in_use(paths: Mapping[str, Any], schemas: Mapping[str, Any]) -> dict[str, Any]:
    used: dict[str, Any] = {}
    while missing := set(re.findall(f'"{REFERENCE}(.+?)"', json.dumps([paths, used]))) - {*used}:
        used |= {name: {k: v for k, v in schemas[name].items() if k != "title"} for name in missing}
    return dict(sorted(used.items()))


def _pascal_case(name: str) -> str:
    return name.title().replace("_", "")
