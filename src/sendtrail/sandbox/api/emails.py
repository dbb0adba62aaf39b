import asyncio
import hashlib
from collections.abc import Callable
from datetime import UTC, timedelta
from typing import Annotated, Any

import msgspec
from aiohttp import web

from sendtrail.sandbox.account import Account
from sendtrail.sandbox.api.common import (
    ACCOUNT,
    RefusalError,
    answer,
    decode,
    found,
    invalid,
    listing,
    read_body,
)
from sendtrail.sandbox.api.validation import Instant, read_email, within_reach
from sendtrail.sandbox.model import Email, KeyUse, rest_time

routes = web.RouteTableDef()

_KEYS_KEPT = timedelta(hours=24)


_Batch = Annotated[list[msgspec.Raw], msgspec.Meta(min_length=1, max_length=100)]


class _Rescheduling(msgspec.Struct):
    scheduled_at: Instant


@routes.post("/emails")
async def send(request: web.Request) -> web.Response:
    def send_one(account: Account, body: bytes) -> object:
        account.send(email := read_email(account, body))
        return {"id": email.id}

    return await _once(request, send_one)


@routes.post("/emails/batch")
async def send_batch(request: web.Request) -> web.Response:
    permissive = request.headers.get("x-batch-validation") == "permissive"

    def send_all(account: Account, body: bytes) -> object:
        emails, errors = [], []
        for index, item in enumerate(decode(body, _Batch)):
            try:
                emails.append(read_email(account, bytes(item), in_batch=True))
            except RefusalError as refusal:
                if not (permissive and account.switches.permissive_batches):
                    raise
                errors.append({"index": index, "message": refusal.message})
        for email in emails:
            account.send(email)
        data = {"data": [{"id": email.id} for email in emails]}
        return data | {"errors": errors} if permissive else data

    return await _once(request, send_all)


@routes.get("/emails")
async def list_all(request: web.Request) -> web.Response:
    return listing(request, request.app[ACCOUNT].emails, _summarise)


@routes.get("/emails/{id}")
async def get(request: web.Request) -> web.Response:
    email = _email(request)
    content = {name: email.request.get(name) for name in ("html", "text", "tags", "topic_id")}
    return answer({"object": "email", **_summarise(email), **content})


@routes.patch("/emails/{id}")
async def reschedule(request: web.Request) -> web.Response:
    change, email = await read_body(request, _Rescheduling), _scheduled(request)
    email.scheduled_at = within_reach(change.scheduled_at)
    return answer({"object": "email", "id": email.id})


@routes.post("/emails/{id}/cancel")
async def cancel(request: web.Request) -> web.Response:
    email = _scheduled(request)
    email.last_event = "canceled"  # No event tells of it.
    return answer({"object": "email", "id": email.id})


async def _once(request: web.Request, act: Callable[[Account, bytes], object]) -> web.Response:
    account, body = request.app[ACCOUNT], await request.read()
    switches, use = account.switches, None
    if account.dice.random() < switches.fail_sends:
        raise RefusalError(503, "service_unavailable", "Try again later.")
    if (key := request.headers.get("idempotency-key")) is not None:
        use = _use_key(request, key, body)
    if use and use.result is not None:
        result: object = use.result
    else:
        try:
            await asyncio.sleep(switches.latency)
            if switches.over_quota:
                raise RefusalError(429, "daily_quota_exceeded", "The daily quota is used up.")
            result = act(account, body)
        except RefusalError:
            if use:
                account.idempotency_keys.remove(use)
            raise
        if use:
            use.result = result
    if account.dice.random() < switches.lose_answers and request.transport:
        request.transport.abort()
    return answer(result)


def _use_key(request: web.Request, key: str, body: bytes) -> KeyUse:
    account = request.app[ACCOUNT]
    keys = account.idempotency_keys
    if not 1 <= len(key) <= 256:
        raise RefusalError(400, "invalid_idempotency_key", "A key has 1 to 256 characters.")
    while (oldest := keys.oldest()) and account.has_expired(oldest.used_at, _KEYS_KEPT):
        keys.remove(oldest)
    fingerprint = hashlib.sha256(request.path.encode() + body).digest()
    if not (use := keys.get(key)):
        return keys.add(KeyUse(key, fingerprint))
    if use.fingerprint != fingerprint:
        raise RefusalError(409, "invalid_idempotent_request", "The key was used for another body.")
    if use.result is None:
        raise RefusalError(409, "concurrent_idempotent_requests", "The first is still running.")
    return use


def _email(request: web.Request) -> Email:
    return found(request.app[ACCOUNT].emails.get(request.match_info["id"]), "Email")


def _scheduled(request: web.Request) -> Email:
    if (email := _email(request)).last_event != "scheduled":
        raise invalid("The email is not scheduled.")
    return email


def _summarise(email: Email) -> dict[str, Any]:
    fields = ("from", "to", "cc", "bcc", "reply_to", "subject")
    return {
        "id": email.id,
        "message_id": email.message_id,
        **{name: email.request.get(name) for name in fields},
        "created_at": rest_time(email.created_at),
        "scheduled_at": email.scheduled_at and rest_time(email.scheduled_at.astimezone(UTC)),
        "last_event": email.last_event,
    }
