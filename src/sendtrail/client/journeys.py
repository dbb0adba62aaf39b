"""The client's calls about journeys, partials and tenants' senders."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec

from sendtrail.client.transport import Transport, path_of


class Journey(msgspec.Struct, frozen=True):
    id: str
    trigger_key: str
    name: str | None
    status: str
    tenant: str | None
    variables: list[str]
    locales: list[str]
    problems: list[str]  # why live requests for it would be refused
    version: str
    definition: dict[str, Any] | None = None  # only from `Client.journey`


class JourneyVersion(msgspec.Struct, frozen=True):
    number: int
    saved_at: datetime
    saved_by: str | None


class RenderedStep(msgspec.Struct, frozen=True):
    subject: str
    html: str | None
    text: str | None


class Preview(msgspec.Struct, frozen=True):
    variables: dict[str, Any]
    steps: list[RenderedStep]
    sender: str | None
    reply_to: str | None


class Partial(msgspec.Struct, frozen=True):
    id: str
    tenant: str | None
    version: str
    definition: dict[str, Any] | None = None  # only from `Client.partial`


class TenantSender(msgspec.Struct, frozen=True):
    tenant: str
    sender: str
    reply_to: str | None
    problem: str | None  # why live mail from it would be refused


class _Queued(msgspec.Struct):
    message_id: str


class JourneyCalls:
    _api: Transport

    def apply_journey(
        self, definition: Mapping[str, Any], *, version: str | None = None
    ) -> Journey:
        """Create or replace it. With `version`, a change by someone else is a `ConflictError`."""
        path = path_of("journeys", definition["id"])
        return self._api.change("PUT", path, Journey, {**definition, "version": version})

    def journey(self, journey_id: str) -> Journey:
        return self._api.get(path_of("journeys", journey_id), Journey)

    def journeys(self, *, tenant: str | None = None) -> Iterator[Journey]:
        return self._api.rows(path_of("journeys"), Journey, {"tenant": tenant})

    def journey_versions(self, journey_id: str) -> Iterator[JourneyVersion]:
        return self._api.rows(path_of("journeys", journey_id, "versions"), JourneyVersion, {})

    def restore_journey(self, journey_id: str, number: int) -> Journey:
        path = path_of("journeys", journey_id, "versions", str(number), "restore")
        return self._api.change("POST", path, Journey)

    def preview_journey(
        self,
        journey: str | Mapping[str, Any],
        variables: Mapping[str, Any] | None = None,
        *,
        tenant: str | None = None,
        locale: str | None = None,
    ) -> Preview:
        """Render a journey, given by its id or as a definition."""
        body = msgspec.json.encode(_trial(journey, variables, tenant, locale))
        return self._api.call("POST", path_of("journeys", "preview"), Preview, content=body)

    def send_test_email(
        self,
        journey: str | Mapping[str, Any],
        to: str,
        variables: Mapping[str, Any] | None = None,
        *,
        step: int = 1,
        tenant: str | None = None,
        locale: str | None = None,
    ) -> str:
        """Really send one step now. Return the message's id."""
        fields = _trial(journey, variables, tenant, locale) | {"to": to, "step": step}
        return self._api.change("POST", path_of("journeys", "test"), _Queued, fields).message_id

    def apply_partial(self, definition: Mapping[str, Any], *, version: str | None = None) -> None:
        path = path_of("partials", definition["id"])
        self._api.change("PUT", path, dict, {**definition, "version": version})

    def partial(self, partial_id: str, *, tenant: str | None = None) -> Partial:
        return self._api.get(path_of("partials", partial_id), Partial, {"tenant": tenant})

    def partials(self, *, tenant: str | None = None) -> Iterator[Partial]:
        return self._api.rows(path_of("partials"), Partial, {"tenant": tenant})

    def delete_partial(self, partial_id: str, *, tenant: str | None = None) -> None:
        self._api.change("DELETE", path_of("partials", partial_id), dict, {"tenant": tenant})

    def set_sender(self, tenant: str, sender: str, *, reply_to: str | None = None) -> TenantSender:
        fields = {"from": sender, "reply_to": reply_to}
        return self._api.change("PUT", path_of("tenants", tenant, "sender"), TenantSender, fields)

    def sender(self, tenant: str) -> TenantSender:
        """Raises `NotFoundError` if the tenant has none."""
        return self._api.get(path_of("tenants", tenant, "sender"), TenantSender)

    def remove_sender(self, tenant: str) -> None:
        self._api.change("DELETE", path_of("tenants", tenant, "sender"), dict)


def _trial(
    journey: str | Mapping[str, Any],
    variables: Mapping[str, Any] | None,
    tenant: str | None,
    locale: str | None,
) -> dict[str, Any]:
    chosen = {"id": journey} if isinstance(journey, str) else {"journey": dict(journey)}
    return chosen | {"variables": dict(variables or {}), "tenant": tenant, "locale": locale}
