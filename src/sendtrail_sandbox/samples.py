"""Sample emails and their events, in the shapes that Resend sends. Every value is invented."""

import json
import random
import string
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

_ID_LETTERS = string.ascii_letters + string.digits
_TENANTS = ("acme", "globex", "initech")
_SUBJECTS = {
    "receipt": "Your receipt",
    "password_reset": "Reset your password",
    "welcome": "Welcome aboard",
}
_BOUNCE = {"type": "Permanent", "subType": "General", "message": "There is no such mailbox."}
_CLICK = {"ipAddress": "203.0.113.7", "link": "https://example.com/", "userAgent": "Sample/1.0"}
# What follows the send, and how often.
_COURSES = {
    ("email.delivered",): 55,
    ("email.delivered", "email.opened"): 25,
    ("email.delivered", "email.opened", "email.clicked"): 10,
    ("email.delivery_delayed", "email.delivered"): 4,
    ("email.bounced",): 5,
    ("email.delivered", "email.complained"): 1,
}


@dataclass(frozen=True)
class Webhook:
    event_id: str
    body: bytes


class Samples:
    def __init__(self, tenant_tag: str, tenants: int = len(_TENANTS)) -> None:
        self._random = random.Random()
        self._tenant_tag = tenant_tag
        self._tenants = [*_TENANTS, *(f"tenant-{n + 1}" for n in range(len(_TENANTS), tenants))]
        del self._tenants[tenants:]

    def email(self, *, lose_outcome: bool = False) -> list[Webhook]:
        """Return the webhooks of one new email, in the order that they happened."""
        choose = self._random.choice
        tenant, category = choose(self._tenants), choose(list(_SUBJECTS))
        data = {
            "created_at": _now(),
            "email_id": str(uuid.uuid4()),
            "from": f"{tenant.title()} <hello@{tenant}.example>",
            "to": [f"person{self._random.randrange(10_000)}@example.com"],
            "subject": _SUBJECTS[category],
            "tags": {self._tenant_tag: tenant, "category": category},
        }
        [course] = self._random.choices(list(_COURSES), list(_COURSES.values()))
        types = ["email.sent"] if lose_outcome else ["email.sent", *course]
        return [self._webhook(event_type, data) for event_type in types]

    def _webhook(self, event_type: str, data: dict[str, Any]) -> Webhook:
        if event_type == "email.bounced":
            data = {**data, "bounce": _BOUNCE}
        elif event_type == "email.clicked":
            data = {**data, "click": {**_CLICK, "timestamp": _now()}}
        envelope = {"type": event_type, "created_at": _now(), "data": data}
        event_id = "msg_" + "".join(self._random.choices(_ID_LETTERS, k=27))
        return Webhook(event_id, json.dumps(envelope, separators=(",", ":")).encode())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
