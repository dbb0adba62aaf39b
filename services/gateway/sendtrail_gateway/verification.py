from collections.abc import Mapping, Sequence
from typing import NamedTuple

from svix.webhooks import Webhook, WebhookVerificationError

from sendtrail_gateway.outcomes import Outcome, RefusedError


class Signature(NamedTuple):
    event_id: str
    timestamp: str
    signature: str


def signature_in(headers: Mapping[str, str]) -> Signature:
    """Take the signature headers, under Svix's names or those of Standard Webhooks."""
    event_id = headers.get("svix-id") or headers.get("webhook-id")
    timestamp = headers.get("svix-timestamp") or headers.get("webhook-timestamp")
    signature = headers.get("svix-signature") or headers.get("webhook-signature")
    if not (event_id and timestamp and signature):
        raise RefusedError(Outcome.UNSIGNED)
    return Signature(event_id, timestamp, signature)


class Verifier:
    def __init__(self, secrets: Sequence[str]) -> None:
        self._webhooks = [Webhook(secret) for secret in secrets]

    def verify(self, body: bytes, signed: Signature) -> None:
        headers = {
            "webhook-id": signed.event_id,
            "webhook-timestamp": signed.timestamp,
            "webhook-signature": signed.signature,
        }
        # svix lets bytes that are not UTF-8 pass behind a good signature, or trips over them.
        if signed.signature.isascii():
            for webhook in self._webhooks:
                try:
                    webhook.verify(body, headers)
                except (WebhookVerificationError, UnicodeEncodeError) as error:
                    if "timestamp too" in str(error):
                        raise RefusedError(Outcome.STALE) from None
                else:
                    return
        raise RefusedError(Outcome.FORGED)
