"""The calls on endpoints, which get a tenant's events by push."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import msgspec

from sendtrail.client.results import Job, WithJob
from sendtrail.client.transport import Transport, arguments, path_of


class Endpoint(msgspec.Struct, frozen=True):
    id: str
    tenant: str | None
    route: str | None
    url: str
    description: str | None
    types: list[str]
    tags: dict[str, list[str]]
    header_names: list[str]
    rate_limit: int | None
    ordered: bool
    state: str
    disabled_reason: str | None
    created_at: datetime
    last_success_at: datetime | None
    failing_since: datetime | None
    last_error: str | None
    retrying: int
    failed: int


class EndpointWithSecret(Endpoint, frozen=True):
    secret: str

    def __repr__(self) -> str:
        return f"EndpointWithSecret(id={self.id!r}, url={self.url!r})"  # A log must not get it.


class Attempt(msgspec.Struct, frozen=True):
    event_id: str
    type: str | None
    attempted_at: datetime
    number: int
    succeeded: bool
    status: int | None  # None if no answer came
    duration_ms: int
    response: str | None  # its beginning
    error: str | None


class Failure(msgspec.Struct, frozen=True):
    event_id: str
    type: str | None
    state: str
    attempts: int
    first_failed_at: datetime | None
    next_attempt_at: datetime | None
    last_error: str | None


class Queued(msgspec.Struct, frozen=True):
    events: int
    event_id: str | None


class EndpointCalls:
    """A part of `Client`."""

    _api: Transport

    def add_endpoint(
        self,
        tenant: str | None,
        url: str,
        *,
        route: str | None = None,
        description: str | None = None,
        types: Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        headers: Mapping[str, str] | None = None,
        rate_limit: int | None = None,
        ordered: bool | None = None,
        since: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> EndpointWithSecret:
        """Post a tenant's events to a URL, or with `route` and no tenant, a named route's."""
        fields = arguments(locals(), "idempotency_key")
        path = path_of("endpoints")
        return self._api.change("POST", path, EndpointWithSecret, fields, idempotency_key)

    def endpoints(
        self, tenant: str | None = None, *, route: str | None = None, state: str | None = None
    ) -> Iterator[Endpoint]:
        return self._api.rows(path_of("endpoints"), Endpoint, arguments(locals()))

    def endpoint(self, endpoint_id: str) -> Endpoint:
        return self._api.get(_path(endpoint_id), Endpoint)

    def update_endpoint(
        self,
        endpoint_id: str,
        *,
        url: str | None = None,
        description: str | None = None,
        types: Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        headers: Mapping[str, str] | None = None,
        rate_limit: int | None = None,
        ordered: bool | None = None,
    ) -> Endpoint:
        """Change what is given. An empty list, or a `rate_limit` of 0, leaves none."""
        fields = arguments(locals(), "endpoint_id")
        return self._api.change("PATCH", _path(endpoint_id), Endpoint, fields)

    def disable_endpoint(self, endpoint_id: str) -> Endpoint:
        return self._api.change("POST", _path(endpoint_id, "disable"), Endpoint)

    def enable_endpoint(self, endpoint_id: str) -> Endpoint:
        return self._api.change("POST", _path(endpoint_id, "enable"), Endpoint)

    def delete_endpoint(self, endpoint_id: str) -> None:
        self._api.change("DELETE", _path(endpoint_id), dict)

    def endpoint_secret(self, endpoint_id: str) -> str:
        return self._api.get(_path(endpoint_id, "secret"), EndpointWithSecret).secret

    def rotate_endpoint_secret(self, endpoint_id: str, *, expire_old: bool = False) -> str:
        """Return a new secret. Unless `expire_old`, the old one signs too for a day."""
        path, fields = _path(endpoint_id, "rotate"), {"expire_old": expire_old}
        return self._api.change("POST", path, EndpointWithSecret, fields).secret

    def attempts(
        self, endpoint_id: str, *, event_id: str | None = None, failed: bool | None = None
    ) -> Iterator[Attempt]:
        """Yield an endpoint's attempts, the newest first."""
        fields = arguments(locals(), "endpoint_id")
        return self._api.rows(_path(endpoint_id, "attempts"), Attempt, fields)

    def failures(self, endpoint_id: str, *, state: str | None = None) -> Iterator[Failure]:
        """Yield the events that an endpoint has refused and not yet taken."""
        return self._api.rows(_path(endpoint_id, "failures"), Failure, {"state": state})

    def send_test_event(self, endpoint_id: str) -> Queued:
        return self._api.change("POST", _path(endpoint_id, "test"), Queued)

    def resend_event(self, endpoint_id: str, event_id: str) -> Queued:
        fields = {"event_id": event_id}
        return self._api.change("POST", _path(endpoint_id, "resend-event"), Queued, fields)

    def resend_failed(self, endpoint_id: str) -> Queued:
        return self._api.change("POST", _path(endpoint_id, "resend-failed"), Queued)

    def resend_span(self, endpoint_id: str, since: datetime, until: datetime | None = None) -> Job:
        """Begin to send the events of a span of time again."""
        fields = arguments(locals(), "endpoint_id")
        return self._api.change("POST", _path(endpoint_id, "resend-span"), WithJob, fields).job


def _path(endpoint_id: str, *more: str) -> str:
    return path_of("endpoints", endpoint_id, *more)
