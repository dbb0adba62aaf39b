"""One Resend account: what happens to its emails, and the events that come of it."""

import asyncio
import random
import string
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.sandbox import samples
from sendtrail.sandbox.delivery import Courier
from sendtrail.sandbox.ledger import Ledger
from sendtrail.sandbox.model import (
    Domain,
    Email,
    Endpoint,
    Event,
    KeyUse,
    Suppression,
    Webhook,
    event_time,
    now,
)
from sendtrail.sandbox.switches import Switches

_ID_LETTERS = string.ascii_letters + string.digits
_DETAILS = {
    "bounced": {
        "bounce": {"type": "Permanent", "subType": "General", "message": "No such mailbox."}
    },
    "clicked": {
        "click": {"ipAddress": "203.0.113.7", "link": "https://example.com/", "userAgent": "Sample"}
    },
    "failed": {"failed": {"reason": "reached_daily_quota"}},
    "suppressed": {
        "suppressed": {"type": "OnAccountSuppressionList", "message": "The address is suppressed."}
    },
}
_TEST_COURSES = {
    "bounced": ("bounced",),
    "complained": ("delivered", "complained"),
    "suppressed": ("suppressed",),
}
_SUPPRESSION_ORIGINS = {"bounced": "bounce", "complained": "complaint"}


class Account:
    def __init__(self, seed: int | None = None) -> None:
        self.dice = random.Random(seed)
        self.switches = Switches()
        self.courier = Courier(self.dice)
        self.endpoints = Ledger[Endpoint]()
        self.emails = Ledger[Email]()
        self.domains = Ledger[Domain]()
        self.suppressions = Ledger[Suppression]()
        self.idempotency_keys = Ledger[KeyUse]()
        self.sent = Ledger[Email]()  # through the API, as against samples
        self.suppressed: dict[str, Suppression] = {}  # by address
        for tenant in samples.TENANTS:
            self.domains.add(Domain(f"{tenant}.example"))

    def has_expired(self, made_at: datetime, lifetime: timedelta) -> bool:
        return now() - made_at > lifetime / self.switches.speed

    def emit(
        self, kind: str, data: dict[str, Any], switches: Switches | None = None
    ) -> list[Event]:
        """Make an event happen. Return it as each webhook that subscribes to it has it."""
        switches, at = switches or self.switches, now()
        body = msgspec.json.encode({"type": kind, "created_at": event_time(at), "data": data})
        shared_id, events = self._event_id(), []
        for endpoint in self.endpoints:
            if endpoint.status == "enabled" and kind in (endpoint.types or [kind]):
                delivery_id = shared_id if switches.webhooks_share_ids else self._event_id()
                listed_id = delivery_id if switches.lists_delivery_ids else self._event_id()
                event = endpoint.events.add(Event(listed_id, kind, at, Webhook(delivery_id, body)))
                self.courier.dispatch(endpoint, event, switches)
                events.append(event)
        return events

    def advance(
        self, email: Email, steps: Iterable[str], to: Sequence[str], switches: Switches
    ) -> list[Event]:
        """Take an email through steps such as `sent` and `delivered`, for these recipients."""
        request, events = email.request, []
        data = {
            "created_at": event_time(email.created_at),
            "email_id": email.id,
            "message_id": email.message_id,
            "from": request["from"],
            "to": to,
            "subject": request["subject"],
        }
        if tags := request.get("tags"):
            data["tags"] = {tag["name"]: tag["value"] for tag in tags}
        for step in steps:
            email.last_event = step
            events += self.emit(f"email.{step}", data | _DETAILS.get(step, {}), switches)
        return events

    def play_sample(
        self, sample: samples.Samples, switches: Switches, *, stuck: bool
    ) -> list[Event]:
        email = self.emails.add(Email(sample.email(self.dice)))
        steps = ["sent"] if stuck else ["sent", *samples.course(self.dice)]
        return self.advance(email, steps, email.request["to"], switches)

    def send(self, email: Email) -> None:
        self.sent.add(self.emails.add(email))
        if email.scheduled_at:
            self.advance(email, ["scheduled"], email.request["to"], self.switches)
            self.courier.spawn(self._send_when_due(email))
        else:
            self._send_now(email)

    def suppress(self, address: str, origin: str, source_id: str | None = None) -> Suppression:
        if (address := normal_address(address)) not in self.suppressed:
            self.suppressed[address] = self.suppressions.add(
                Suppression(address, origin, source_id)
            )
            self.emit("suppression.added", self.suppressed[address].describe())
        return self.suppressed[address]

    def lift(self, suppression: Suppression) -> None:
        self.suppressions.remove(self.suppressed.pop(suppression.email))
        self.emit("suppression.removed", suppression.describe())

    async def _send_when_due(self, email: Email) -> None:
        while email.last_event == "scheduled":
            if email.scheduled_at and email.scheduled_at > now():
                await asyncio.sleep(0.2)  # Its time can still be changed.
            else:
                self._send_now(email)

    def _send_now(self, email: Email) -> None:
        to = [address for name in ("to", "cc", "bcc") for address in email.request.get(name) or ()]
        courses = {address: self._course_for(address) for address in to}
        if any(course != ("suppressed",) for course in courses.values()):
            self.advance(email, ["sent"], email.request["to"], self.switches)
        for address, course in courses.items():
            self.advance(email, course, [address], self.switches)
            if origin := _SUPPRESSION_ORIGINS.get(course[-1]):
                self.suppress(address, origin, email.id)

    def _course_for(self, address: str) -> tuple[str, ...]:
        mailbox, _, domain = (address := normal_address(address)).partition("@")
        if domain == "resend.dev":
            return _TEST_COURSES.get(mailbox.partition("+")[0], ("delivered",))
        return ("suppressed",) if address in self.suppressed else ("delivered",)

    def _event_id(self) -> str:
        return "msg_" + "".join(self.dice.choices(_ID_LETTERS, k=27))
