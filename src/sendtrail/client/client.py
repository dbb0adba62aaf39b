"""A method for each call that an application makes."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Self
from urllib.parse import quote

import msgspec

from sendtrail.client.endpoints import EndpointCalls
from sendtrail.client.feed import Feed
from sendtrail.client.journeys import JourneyCalls
from sendtrail.client.results import (
    ArchivedEvent,
    Cancellation,
    Handover,
    Job,
    Message,
    MessageSummary,
    PortalLink,
    Replay,
    SendResult,
    Suppression,
    SuppressionChange,
    Tenant,
    TenantRemoval,
    Timeline,
    WithJob,
)
from sendtrail.client.transport import Transport, arguments, path_of
from sendtrail.infra.backoff import Backoff

_JOB_POLLING = Backoff(0.1, 2)


class _WithMessage(msgspec.Struct):
    message: MessageSummary


class Client(EndpointCalls, JourneyCalls):
    """Retries timeouts, lost connections, 429 and 5xx, for up to `retry_for` seconds.

    The tries of one change share an Idempotency-Key, so it is made once. Lists are iterators,
    which fetch a page when they need it.
    """

    def __init__(
        self, url: str, api_key: str, *, timeout: float = 15, retry_for: float = 60
    ) -> None:
        self._api = Transport(url, api_key, timeout, retry_for)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._api.close()

    def send(
        self,
        trigger_key: str,
        to: str,
        variables: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str,
        tags: Mapping[str, str] | None = None,
        tenant: str | None = None,
        locale: str | None = None,
        cc: str | Sequence[str] | None = None,
        bcc: str | Sequence[str] | None = None,
        reply_to: str | Sequence[str] | None = None,
        headers: Mapping[str, str] | None = None,
        attachments: Sequence[Mapping[str, str | bytes]] | None = None,
        send_at: datetime | str | None = None,
    ) -> SendResult:
        """An attachment has a `filename`, and its `content` as bytes or a URL as its `path`."""
        if isinstance(send_at, datetime) and not send_at.tzinfo:
            raise ValueError("send_at needs a time zone.")
        body = {
            "trigger_key": trigger_key,
            "to": to,
            "variables": dict(variables or {}),
            "idempotency_key": idempotency_key,
            "tags": dict(tags or {}),
            "tenant": tenant,
        }
        optional: dict[str, Any] = {"locale": locale, "cc": cc, "bcc": bcc, "reply_to": reply_to}
        optional |= {
            "headers": headers and dict(headers),
            "attachments": attachments,
            "send_at": send_at,
        }
        body |= {name: value for name, value in optional.items() if value}
        return self._api.call(
            "POST", "/api/transactional/send", SendResult, content=msgspec.json.encode(body)
        )

    def message(self, message_id: str) -> Message:
        return self._api.call("GET", f"/api/messages/{quote(message_id, safe='')}", Message)

    def messages(
        self,
        *,
        idempotency_key: str | None = None,
        tenant: str | None = None,
        to: str | None = None,
        journey: str | None = None,
        state: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Iterator[MessageSummary]:
        """Yield the messages that match, the newest first."""
        return self._api.rows(path_of("messages"), MessageSummary, arguments(locals()))

    def cancel_message(self, message_id: str) -> MessageSummary:
        path = path_of("messages", message_id, "cancel")
        return self._api.change("POST", path, _WithMessage).message

    def cancel_messages(self, *, idempotency_key: str, tenant: str | None = None) -> Cancellation:
        """Cancel the messages that still wait, of the send that had this key."""
        if not idempotency_key:  # Left out, it would select all of the tenant's messages.
            raise ValueError("idempotency_key must be the key of a send.")
        fields = arguments(locals())
        return self._api.change("POST", path_of("messages", "cancel"), Cancellation, fields)

    def add_tenant(
        self,
        name: str,
        *,
        domains: Sequence[str] | None = None,
        format: Literal["avro", "json"] | None = None,
        idempotency_key: str | None = None,
    ) -> Handover:
        """Make a tenant. With your own `idempotency_key`, a later call gets the same answer."""
        fields = {"name": name, "domains": domains, "format": format}
        return self._api.change("POST", path_of("tenants"), Handover, fields, idempotency_key)

    def tenant(self, name: str) -> Tenant:
        return self._api.get(path_of("tenants", name), Tenant)

    def tenants(
        self, *, confirmed: bool | None = None, removed: bool | None = None
    ) -> Iterator[Tenant]:
        return self._api.rows(path_of("tenants"), Tenant, arguments(locals()))

    def rotate_tenant(self, name: str) -> Handover:
        """Replace the tenant's Kafka account."""
        return self._api.change("POST", path_of("tenants", name, "rotate"), Handover)

    def remove_tenant(self, name: str, *, delete_data: bool = False) -> TenantRemoval:
        fields = {"delete_data": delete_data}
        return self._api.change("DELETE", path_of("tenants", name), TenantRemoval, fields)

    def portal_link(
        self,
        tenant: str,
        *,
        role: Literal["admin", "viewer"] = "admin",
        keys: bool = False,
        return_url: str | None = None,
        expires_after: timedelta | None = None,
    ) -> PortalLink:
        """Make a short-lived link that signs whoever opens it in to a tenant's portal."""
        fields = arguments(locals(), "tenant")
        fields["expires_after"] = None if expires_after is None else expires_after.total_seconds()
        path = path_of("tenants", tenant, "portal-links")
        return self._api.change("POST", path, PortalLink, fields)

    def revoke_portal_links(self, tenant: str) -> None:
        """End all links to a tenant's portal, and sign out its visitors."""
        self._api.change("DELETE", path_of("tenants", tenant, "portal-links"), dict)

    def events(
        self,
        *,
        tenant: str | None = None,
        type: str | None = None,
        recipient: str | None = None,
        email_id: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Iterator[ArchivedEvent]:
        """Yield the archived events that match, the last received first."""
        return self._api.rows(path_of("events"), ArchivedEvent, arguments(locals()))

    def event(self, event_id: str) -> ArchivedEvent:
        return self._api.get(path_of("events", event_id), ArchivedEvent)

    def timeline(self, email_id: str) -> Timeline:
        """Return what happened to an email, by Resend's id or a message's."""
        return self._api.get(path_of("emails", email_id), Timeline)

    def feed(self, tenant: str, *, after: str | None = None, follow: bool = True) -> Feed:
        """Iterate over a tenant's events in order, from the oldest or from a saved `Feed.cursor`.

        It waits for new events for ever. Without `follow` it ends when it has caught up.
        """
        return Feed(self._api, path_of("tenants", tenant, "feed"), after, follow)

    def route_feed(self, route: str, *, after: str | None = None, follow: bool = True) -> Feed:
        """The same as `feed`, for a named route."""
        return Feed(self._api, path_of("routes", route, "feed"), after, follow)

    def suppressions(self) -> Iterator[Suppression]:
        return self._api.rows(path_of("suppressions"), Suppression, {})

    def suppression(self, address: str) -> Suppression:
        """Raises `NotFoundError` if the address is not suppressed."""
        return self._api.get(path_of("suppressions", address), Suppression)

    def add_suppression(self, address: str) -> SuppressionChange:
        return self._api.change("PUT", path_of("suppressions", address), SuppressionChange)

    def remove_suppression(self, address: str) -> SuppressionChange:
        return self._api.change("DELETE", path_of("suppressions", address), SuppressionChange)

    def start_replay(
        self,
        *,
        tenant: str | None = None,
        route: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        types: Sequence[str] | None = None,
        email_ids: Sequence[str] | None = None,
        event_ids: Sequence[str] | None = None,
        idempotency_key: str | None = None,
    ) -> Replay:
        """Begin to send archived events to their topics again. `Replay.job` does the work."""
        fields = arguments(locals(), "idempotency_key")
        for name in ("types", "email_ids", "event_ids"):
            if fields[name] is not None and not fields[name]:  # The API reads it as no filter.
                raise ValueError(f"{name} is empty. Leave it out to replay regardless of it.")
        return self._api.change("POST", path_of("replays"), Replay, fields, idempotency_key)

    def jobs(
        self, *, tenant: str | None = None, kind: str | None = None, state: str | None = None
    ) -> Iterator[Job]:
        return self._api.rows(path_of("jobs"), Job, arguments(locals()))

    def job(self, job_id: str) -> Job:
        return self._api.get(path_of("jobs", job_id), Job)

    def cancel_job(self, job_id: str) -> Job:
        return self._api.change("POST", path_of("jobs", job_id, "cancel"), WithJob).job

    def wait_for_job(self, job_id: str, *, timeout: float = 600) -> Job:
        """Return the job once it has ended, in whatever `state`, or raise `TimeoutError`."""
        deadline, polls = time.monotonic() + timeout, 0
        while (job := self.job(job_id)).state == "running":
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"The job {job_id} is still running after {timeout:g} s.")
            time.sleep(min(left, _JOB_POLLING.pause(polls)))
            polls += 1
        return job
