"""Webhooks that nothing has seen before."""

import random
import secrets
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from benchmarks.load import http_post
from sendtrail.sandbox.delivery import signed_headers
from sendtrail.sandbox.model import Webhook

# An outcome follows its send by this many emails, so that the database has to join the two.
_OUTCOME_DISTANCE = 10_000
_ENVELOPE_BYTES = 130
_MOST_BYTES = 200 * 1000 * 1000  # in one round


@dataclass(frozen=True)
class Workload:
    tenants: int = 100
    body_bytes: int = 400
    repeats: float = 0.0  # the share of webhooks that have come before

    @classmethod
    def parse(cls, text):
        tenants, body_bytes, percent = map(int, text.split(","))
        return cls(tenants, body_bytes, percent / 100)

    def __str__(self):
        repeats = f", {self.repeats:.0%} repeats" if self.repeats else ""
        tenants = f"{self.tenants:,} tenants" if self.tenants > 1 else "1 tenant"
        return f"{tenants}, {self.body_bytes / 1000:g} KB{repeats}"

    @property
    def tenant_names(self):
        return [f"shop-{number}" for number in range(self.tenants)]

    def bounded(self, count):
        return min(count, _MOST_BYTES // self.body_bytes)

    def webhooks(self, count):
        """Return so many, or fewer large ones: each email's send and delivery, and repeats."""
        count = self.bounded(count)
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        emails, timeline = round(count * (1 - self.repeats) / 2), []
        for number in range(emails):
            data = self._email(number, now)
            for at, kind in ((number, "sent"), (number + _OUTCOME_DISTANCE, "delivered")):
                body = msgspec.json.encode(
                    {"type": f"email.{kind}", "created_at": now, "data": data}
                )
                timeline.append((at, Webhook(f"msg_{secrets.token_urlsafe(20)}", body)))
        timeline += [
            (random.uniform(at, emails + _OUTCOME_DISTANCE), webhook)
            for at, webhook in random.choices(timeline, k=round(count * self.repeats))
        ]
        timeline.sort(key=lambda entry: entry[0])
        return [webhook for _, webhook in timeline]

    def _email(self, number, now):
        data = {
            "created_at": now,
            "email_id": str(uuid.uuid4()),
            "from": "Example Shop <orders@example.com>",
            "to": [f"person{random.randrange(10**6)}@example.com"],
            "subject": f"Your receipt for order {number}",
            "tags": {"tenant_id": f"shop-{random.randrange(self.tenants)}", "category": "receipt"},
        }
        padding = max(0, self.body_bytes - len(msgspec.json.encode(data)) - _ENVELOPE_BYTES)
        # Random, so that no stage gains from compression.
        return data | {
            "headers": [{"name": "X-Ref", "value": secrets.token_urlsafe(padding)[:padding]}]
        }


def count_distinct(webhooks):
    return len({webhook.event_id for webhook in webhooks})


def signed_requests(secret, webhooks):
    agent = {"user-agent": "Svix-Webhooks"}
    return [
        http_post("/webhooks/resend", signed_headers(secret, webhook) | agent, webhook.body)
        for webhook in webhooks
    ]
