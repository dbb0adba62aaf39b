"""Signing webhooks and posting them until they are accepted."""

import asyncio
from datetime import UTC, datetime

import aiohttp
from standardwebhooks import Webhook as Signer

from sendtrail.errors import SendtrailError
from sendtrail_sandbox.samples import Webhook

_RETRY_PAUSES = (0.1, 0.5, 1, 2, 4, 8)


def signed_headers(secret: str, webhook: Webhook, at: datetime | None = None) -> dict[str, str]:
    at = at or datetime.now(UTC)
    return {
        "content-type": "application/json",
        "svix-id": webhook.event_id,
        "svix-timestamp": str(int(at.timestamp())),
        "svix-signature": Signer(secret).sign(webhook.event_id, at, webhook.body),
    }


async def deliver(session: aiohttp.ClientSession, url: str, secret: str, webhook: Webhook) -> None:
    for pause in (0, *_RETRY_PAUSES):
        await asyncio.sleep(pause)
        try:
            headers = signed_headers(secret, webhook)
            async with session.post(url, data=webhook.body, headers=headers) as response:
                failure = f"{response.status} {(await response.text()).strip()}"
            if response.status == 200:
                return
            if response.status < 500:
                break
        except (aiohttp.ClientError, TimeoutError) as error:
            failure = str(error) or "no answer"
    raise SendtrailError(f"The gateway at {url} did not accept a webhook: {failure}")
