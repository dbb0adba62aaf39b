"""Calling the webhook's address as Resend would, to learn whether the gateway answers there."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx

from sendtrail.infra.database import Database
from sendtrail.infra.text import storable

# How the gateway refuses a request with no signature. It stores nothing of one.
_GATEWAYS_ANSWER = b"The svix-id, svix-timestamp or svix-signature header is missing."
_TIMEOUT_SECONDS = 3
_USUAL_PAUSE, _RETRY_PAUSE = 15.0, 1.0
_RETRY_FOR = timedelta(minutes=1)  # A gateway that starts or restarts is soon there.


@dataclass(frozen=True)
class Probe:
    endpoint: str
    at: datetime
    error: str | None
    failing_since: datetime | None


def probe(endpoint: str, before: Probe | None) -> Probe:
    error, now = _call(endpoint), datetime.now(UTC)
    earlier = before.failing_since if before and before.endpoint == endpoint else None
    return Probe(endpoint, now, error, (earlier or now) if error else None)


def read_probe(db: Database) -> Probe | None:
    query = "SELECT endpoint, probed_at, error, failing_since FROM sendtrail.endpoint_probe"
    row = db.execute(query).fetchone()
    return Probe(*row) if row else None


def save_probe(db: Database, result: Probe) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.endpoint_probe VALUES (true, %s, %s, %s, %s)
        ON CONFLICT (only_row) DO UPDATE SET (endpoint, probed_at, error, failing_since)
            = (excluded.endpoint, excluded.probed_at, excluded.error, excluded.failing_since)
        """,
        [result.endpoint, result.at, result.error, result.failing_since],
    )


class Prober:
    """Probes an address when that is due, and records the result."""

    def __init__(self, db: Database, interval: timedelta) -> None:
        self._db = db
        self._pause = min(_USUAL_PAUSE, interval.total_seconds())
        self._due_at = 0.0

    def step(self, endpoint: str) -> None:
        if (started := time.monotonic()) < self._due_at:
            return
        save_probe(self._db, result := probe(endpoint, read_probe(self._db)))
        is_new = result.failing_since and result.at - result.failing_since < _RETRY_FOR
        pause = min(self._pause, _RETRY_PAUSE) if is_new else self._pause
        # An address that times out may take only a tenth of the reconciler's time.
        self._due_at = started + max(pause, 10 * (time.monotonic() - started))


def _call(endpoint: str) -> str | None:
    """Return what went wrong, if anything. Like Resend, it follows no redirect."""
    is_public = endpoint.startswith("https:")
    try:
        with httpx.stream(
            *("POST", endpoint),
            json={},
            timeout=_TIMEOUT_SECONDS,
            trust_env=is_public,  # A proxy from the environment could not reach our loopback.
            verify=is_public,  # Loading the authorities is slow.
        ) as response:
            start = next(response.iter_bytes(len(_GATEWAYS_ANSWER)), b"")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return storable(str(error).rstrip(".") or type(error).__name__)
    if (response.status_code, start) == (400, _GATEWAYS_ANSWER):
        return None
    return f"something else answers there, with {response.status_code}"
