"""The generated descriptions are valid, and fit to generate clients from."""

import json
import re

import jsonschema
import pytest
import yaml
from schemathesis.specs.openapi.definitions import OPENAPI_31_VALIDATOR

from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.api.openapi import describe
from sendtrail_sender.openapi import description


@pytest.fixture(scope="module")
def described():
    return describe(ENDPOINTS)


def operations_of(document):
    return [operation for path in document["paths"].values() for operation in path.values()]


@pytest.mark.parametrize("which", ["api", "send"])
def test_it_is_valid_and_has_just_the_schemas_in_use_under_plain_names(described, which):
    document = described if which == "api" else yaml.safe_load(description())
    OPENAPI_31_VALIDATOR.validate(document)
    schemas = document["components"]["schemas"]
    assert set(re.findall('"#/components/schemas/(.+?)"', json.dumps(document))) == set(schemas)
    assert [name for name in schemas if not re.fullmatch("[A-Z][A-Za-z]{2,39}", name)] == []
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    ids = [operation["operationId"] for operation in operations_of(document)]
    assert len(set(ids)) == len(ids)
    assert all(operation["description"] for operation in operations_of(document))


def test_it_says_what_is_required_and_which_requests_take_an_idempotency_key(described):
    schemas = described["components"]["schemas"]
    for name in ("Job", "JobPage", "Message"):
        assert schemas[name]["required"] == list(schemas[name]["properties"])
    assert "cursor" not in schemas["FeedEvent"]["required"]
    assert "id" not in schemas["ResolveMessageBody"]["properties"]
    assert {"rate_limited", "cursor_expired"} < set(schemas["Error"]["properties"]["code"]["enum"])
    for endpoint in ENDPOINTS:
        operation = described["paths"][f"/api/v1{endpoint.path}"][endpoint.method.lower()]
        names = [parameter["name"] for parameter in operation["parameters"]]
        assert ("Idempotency-Key" in names) == endpoint.is_change
        assert not (endpoint.is_change and (endpoint.method == "GET" or endpoint.serve))
