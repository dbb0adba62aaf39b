"""What a sandbox starts with, so that a first email takes one command."""

import hashlib
import json
import shlex
import sys
from pathlib import Path

from sendtrail.domain.access.keys import create_key
from sendtrail.domain.journeys.files import read_toml
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.store import apply_journey, stored_journeys
from sendtrail.infra.database import connect
from sendtrail.infra.service import sender_url
from sendtrail.infra.settings import Settings


def sample_key(settings: Settings) -> str:
    """The same at every start, so that it can be printed though only its digest is stored."""
    return f"st_live_{hashlib.sha256(f'send {settings.held_secrets()}'.encode()).hexdigest()[:48]}"


def furnish_sandbox(settings: Settings) -> None:
    with connect(settings) as db:
        create_key(db, "live", name="sandbox", secret=sample_key(settings))
        if not stored_journeys(db):
            apply_journey(
                db, settings, read_toml(Journey, Path(__file__).with_name("password_reset.toml"))
            )


def sample_sdk_call(settings: Settings) -> str:
    """A program for Resend's own SDK, with nothing changed but its address and its key."""
    email = {"from": "hello@acme.example", "to": "ida@example.com", "cc": "jon@example.com"}
    email |= {"subject": "Welcome", "html": "<p>Hello, Ida</p>"}
    arguments = f'{json.dumps(email)}, {{"idempotency_key": "welcome-1"}}'
    program = f'import resend; print(resend.Emails.send({arguments})["id"])'
    access = f"RESEND_API_URL={sender_url(settings)}", f"RESEND_API_KEY={sample_key(settings)}"
    return shlex.join(["env", *access, sys.executable, "-c", program])


def sample_request(settings: Settings) -> str:
    body = {
        "trigger_key": "password_reset",
        "to": "ida@example.com",
        "tenant": "acme",
        "variables": {"name": "Ida", "action_url": "https://acme.example/reset/abc"},
        "idempotency_key": "password-reset-request-1",
    }
    return shlex.join(
        [
            *("curl", "-sS", "-w", "\\n", f"{sender_url(settings)}/api/transactional/send"),
            *("-H", f"Authorization: Bearer {sample_key(settings)}"),
            *("-H", "Content-Type: application/json", "-d", json.dumps(body)),
        ]
    )
