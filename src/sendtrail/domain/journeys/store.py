"""The store of journeys. They change with the rules, so no request sees one halfway."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from psycopg.errors import UniqueViolation
from psycopg.types.json import Json

from sendtrail.domain.events.addresses import domain_of
from sendtrail.domain.events.tags import check_tags
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.sending import messages
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings

LOCK_REASONS = {"went_live": "it has been active", "has_messages": "it has had a message"}


@dataclass(frozen=True)
class Stored:
    journey: Journey
    locked_by: Literal["went_live", "has_messages"] | None
    updated_at: datetime


def stored_journeys(db: Database, journey_id: str | None = None) -> dict[str, Stored]:
    query = """
        SELECT id, definition, locked_by, updated_at FROM sendtrail.journeys
        WHERE id = coalesce(%s, id) ORDER BY id
    """
    rows = db.execute(query, [journey_id])
    return {id_: Stored(Journey.model_validate(fields), *rest) for id_, fields, *rest in rows}


def apply_journey(db: Database, settings: Settings, journey: Journey) -> tuple[bool, int]:
    """Create or replace it. Return whether it is new, and how many steps its archiving stopped."""
    _check(db, settings, journey)
    with changing_rules(db, affects_routing=False):
        before = stored_journeys(db, journey.id).get(journey.id)
        if before and before.locked_by and before.journey.trigger_key != journey.trigger_key:
            raise SendtrailError(
                f"The trigger key of {journey.id} is locked at {before.journey.trigger_key!r}, "
                f"since {LOCK_REASONS[before.locked_by]}. For another, use a new id."
            )
        try:
            _save(db, journey)
        except UniqueViolation:
            raise SendtrailError(
                f"Another journey has the trigger key {journey.trigger_key!r} already."
            ) from None
    stopped = messages.cancel_undue(db, journey.id) if journey.status == "archived" else 0
    return not before, stopped


def note_messages(db: Database, journey_ids: Iterable[str]) -> None:
    db.execute(
        """
        UPDATE sendtrail.journeys SET locked_by = 'has_messages' WHERE id IN (
            SELECT id FROM sendtrail.journeys WHERE id = ANY(%s) AND locked_by IS NULL
            ORDER BY id FOR UPDATE)
        """,
        [list(journey_ids)],
    )


def is_anothers_domain(tenancy: Tenancy, address: str, tenant: str | None) -> bool:
    """A domain that nobody owns counts as its nearest parent that somebody does."""
    domain, now = domain_of(address), datetime.now(UTC)
    while tenant and domain:
        if owners := tenancy.owners([domain], now):
            return tenant not in owners
        domain = domain.partition(".")[2]
    return False


class Triggers:
    def __init__(self, journeys: Iterable[Stored]) -> None:
        self._by_trigger: dict[str, dict[str | None, Journey]] = defaultdict(dict)
        for stored in journeys:
            self._by_trigger[stored.journey.trigger_key][stored.journey.tenant] = stored.journey

    def find(self, trigger_key: str, tenant: str | None, *, is_live: bool) -> Journey:
        """A tenant's own journey comes before a shared one, and another's is as good as none."""
        by_tenant = self._by_trigger.get(trigger_key, {})
        if found := [by_tenant[owner] for owner in (tenant, None) if owner in by_tenant]:
            return next((j for j in found if j.can_be_fired(is_live=is_live)), found[0])
        # Taking the tenant from the journey would give one key two sets to belong to.
        hint = " It is a tenant's own: give `tenant`." if by_tenant and not tenant else ""
        message = f"No journey has the trigger key {trigger_key!r}.{hint}"
        raise RefusedError("journey_not_found", message)


def _check(db: Database, settings: Settings, journey: Journey) -> None:
    try:
        check_tags(journey.tags, settings.tenant_tag)
    except ValueError as error:
        raise SendtrailError(f"{journey.id}: {error}.") from None
    tenancy = Tenancy(settings.tenant_tag, tenants.ownerships(db))
    for tenant in (journey.tenant, *journey.senders):
        address, _ = journey.sender_for(tenant)
        if address and is_anothers_domain(tenancy, address, tenant):
            raise SendtrailError(
                f"{domain_of(address)} is another tenant's domain, not {tenant}'s."
            )


def _save(db: Database, journey: Journey) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.journeys AS known
            (id, trigger_key, tenant, definition, locked_by, archived_at)
        VALUES (%s, %s, %s, %s, %s, CASE WHEN %s THEN clock_timestamp() END)
        ON CONFLICT (id) DO UPDATE
        SET trigger_key = excluded.trigger_key, tenant = excluded.tenant,
            definition = excluded.definition, updated_at = now(),
            locked_by = coalesce(known.locked_by, excluded.locked_by),
            archived_at = CASE WHEN excluded.archived_at IS NOT NULL
                               THEN coalesce(known.archived_at, excluded.archived_at) END
        """,
        [
            *(journey.id, journey.trigger_key, journey.tenant, Json(journey.as_written())),
            "went_live" if journey.status == "active" else None,
            journey.status == "archived",
        ],
    )
