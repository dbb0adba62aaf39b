"""Sample emails, and the course that each takes. Every value is invented."""

import random
from dataclasses import dataclass
from typing import Any

TENANTS = ("acme", "globex", "initech")
_SUBJECTS = {
    "receipt": "Your receipt",
    "password_reset": "Reset your password",
    "welcome": "Welcome aboard",
}
# What follows the send, and how often.
_COURSES = {
    ("delivered",): 55,
    ("delivered", "opened"): 25,
    ("delivered", "opened", "clicked"): 10,
    ("delivery_delayed", "delivered"): 4,
    ("bounced",): 5,
    ("delivered", "complained"): 1,
}


@dataclass(frozen=True)
class Samples:
    tenant_tag: str
    tenants: int = len(TENANTS)

    def email(self, dice: random.Random) -> dict[str, Any]:
        """Return an email as `POST /emails` takes it."""
        number, category = dice.randrange(self.tenants), dice.choice(list(_SUBJECTS))
        tenant = TENANTS[number] if number < len(TENANTS) else f"tenant-{number + 1}"
        tags = {self.tenant_tag: tenant, "category": category}
        return {
            "from": f"{tenant.title()} <hello@{tenant}.example>",
            "to": [f"person{dice.randrange(10_000)}@mail.example"],
            "subject": _SUBJECTS[category],
            "tags": [{"name": name, "value": value} for name, value in tags.items()],
        }


def course(dice: random.Random) -> tuple[str, ...]:
    return dice.choices(list(_COURSES), list(_COURSES.values()))[0]
