"""Unique signed events, as ready-made HTTP requests."""

import json
import random
import secrets
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from benchmarks.load import http_post
from sendtrail_sandbox.delivery import signed_headers
from sendtrail_sandbox.model import Webhook

# An outcome follows its send by this many emails, so that the database has to join the two.
OUTCOME_DISTANCE = 10_000


@dataclass(frozen=True)
class Workload:
    tenants: int
    body_bytes: int

    def requests(self, secret, events):
        """Return a send and a delivery for each of `events / 2` new emails."""
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        timeline = []
        for number in range(events // 2):
            data = self._email(number, now)
            timeline.append((number, "email.sent", data))
            timeline.append((number + OUTCOME_DISTANCE, "email.delivered", data))
        timeline.sort(key=lambda entry: entry[0])
        return [
            _request(secret, {"type": event_type, "created_at": now, "data": data})
            for _, event_type, data in timeline
        ]

    def _email(self, number, now):
        data = {
            "created_at": now,
            "email_id": str(uuid.uuid4()),
            "from": "Example Shop <orders@example.com>",
            "to": [f"person{random.randrange(10**6)}@example.com"],
            "subject": f"Your receipt for order {number}",
            "tags": {"tenant_id": f"shop-{random.randrange(self.tenants)}", "category": "receipt"},
        }
        envelope_bytes = 130
        padding = max(0, self.body_bytes - len(json.dumps(data)) - envelope_bytes)
        # Random, so that no stage gains from compression.
        return data | {
            "headers": [{"name": "X-Ref", "value": secrets.token_urlsafe(padding)[:padding]}]
        }


def _request(secret, envelope):
    body = json.dumps(envelope, separators=(",", ":")).encode()
    headers = signed_headers(secret, Webhook(f"msg_{secrets.token_urlsafe(20)}", body))
    return http_post("/webhooks/resend", headers | {"user-agent": "Svix-Webhooks"}, body)
