"""The OpenAPI description of the send API, generated from its types."""

import json
from functools import cache
from typing import Any

import msgspec

from sendtrail.api.openapi import REFERENCE, content, document, error_responses, reference
from sendtrail.client import SendResult
from sendtrail.domain.events.tags import MAX_TAGS
from sendtrail.domain.sending.queries import MessageDetail
from sendtrail.errors import SEND_STATUSES
from sendtrail_sender.request import MAX_BODY_BYTES, MAX_DEPTH, MAX_KEY_LENGTH, _Body

SEND_PATH, MESSAGE_PATH = "/api/transactional/send", "/api/messages/{id}"
_NAMES = {"_Body": "SendRequest", "_Tag": "Tag", "MessageDetail": "Message"}
_EXAMPLE = {
    "trigger_key": "password_reset",
    "to": "delivered@resend.dev",
    "variables": {"name": "Ida", "action_url": "https://acme.example/reset/abc"},
    "idempotency_key": "password-reset-request-1042",
}


@cache
def description() -> bytes:
    """Return it as JSON, which is YAML too."""
    send = {
        "operationId": "send",
        "summary": "Fire a journey for one recipient",
        "description": "After a timeout or a 5xx, repeat the request with the same idempotency "
        "key. A refused request does not use up its key.",
        "security": [{"key": ["email:send"]}],
        "parameters": [
            {
                "name": "Idempotency-Key",
                "in": "header",
                "description": "In place of `idempotency_key`. One of the two is required.",
                "schema": {"type": "string"},
            }
        ],
        "requestBody": {
            "required": True,
            "description": f"At most {MAX_BODY_BYTES // 1024} KiB, besides the attachments.",
            "content": {
                "application/json": {"schema": reference("SendRequest"), "example": _EXAMPLE}
            },
        },
        "responses": {
            "202": content(
                reference("SendResult"),
                description="The request is durable, or was so already.",
                links={
                    "firstMessage": {
                        "operationId": "getMessage",
                        "parameters": {"id": "$response.body#/message_ids/0"},
                    }
                },
            ),
            **error_responses(c for c in SEND_STATUSES if c != "method_not_allowed"),
        },
    }
    read = {
        "operationId": "getMessage",
        "summary": "A message's state and its events",
        "description": "A key sees only the messages of its own tenant and mode.",
        "security": [{"key": ["email:read"]}],
        "parameters": [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        ],
        "responses": {
            "200": content(reference("Message"), description="The message."),
            **error_responses(
                ["unauthorized", "forbidden", "not_found", "internal_error", "unavailable"]
            ),
        },
    }
    paths = {SEND_PATH: {"post": send}, MESSAGE_PATH: {"get": read}}
    described = document("Sendtrail send API", paths, _schemas(), SEND_STATUSES)
    return json.dumps(described, indent=2).encode()


def _schemas() -> dict[str, Any]:
    types = [_Body, SendResult, MessageDetail]
    text = json.dumps(msgspec.json.schema_components(types, ref_template=REFERENCE + "{name}")[1])
    for name, public in _NAMES.items():
        text = text.replace(f'{name}"', f'{public}"')
    schemas: dict[str, Any] = json.loads(text)
    # What `read_request` checks or forgives beyond the type, to give better errors.
    request, string = schemas["SendRequest"], {"type": "string"}
    request["description"] = "The fields' names may also be in camelCase or PascalCase."
    request["additionalProperties"] = {"type": "null"}
    request["required"].append("to")
    fields = request["properties"]
    fields["to"] = {
        "description": "One address, perhaps with a display name.",
        "anyOf": [string, {"type": "array", "items": string, "minItems": 1, "maxItems": 1}],
    }
    fields["variables"]["description"] = f"Nested at most {MAX_DEPTH} deep."
    fields["locale"]["description"] = "Such as de or pt-BR. It falls back to the language."
    fields["attachments"]["description"] = "They go with the first step."
    fields["send_at"]["description"] = "When the journey starts, up to 30 days ahead."
    fields["idempotency_key"]["maxLength"] = MAX_KEY_LENGTH
    fields["tags"] |= {"maxProperties": MAX_TAGS, "maxItems": MAX_TAGS}
    return schemas
