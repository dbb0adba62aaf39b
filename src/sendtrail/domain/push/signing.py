"""Secrets and signatures, as Svix and Standard Webhooks define them."""

import base64
import hmac
import secrets
from datetime import timedelta

from sendtrail.domain.push.model import Endpoint

ROTATION_OVERLAP = timedelta(days=1)
_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(24)).decode()


class Signer:
    """The library's own `sign` gives the same, at three times the cost."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._key = _key_of(endpoint.secret)
        self._old_key = _key_of(endpoint.old_secret or "")
        self._old_until = endpoint.old_secret_until.timestamp() if endpoint.old_secret_until else 0

    def sign(self, event_id: bytes, timestamp: int, body: bytes) -> bytes:
        content = b"%b.%d.%b" % (event_id, timestamp, body)
        signature = _signature(self._key, content)
        if timestamp < self._old_until:
            return b"%b %b" % (signature, _signature(self._old_key, content))
        return signature


def _key_of(secret: str) -> bytes:
    return base64.b64decode(secret.removeprefix(_PREFIX))


def _signature(key: bytes, content: bytes) -> bytes:
    # Not `hmac.digest`, which lets go of the GIL each time.
    return b"v1," + base64.b64encode(hmac.new(key, content, "sha256").digest())
