"""The store of journeys. They change with the rules, so no request sees one halfway."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from psycopg.errors import UniqueViolation
from psycopg.types.json import Json

from sendtrail.domain.addresses.mailboxes import domain_of
from sendtrail.domain.events.tags import check_tags
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.sending import messages
from sendtrail.domain.sending.domains import known_domains
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach, tenant_of
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, fill_in_matching
from sendtrail.infra.settings import Settings

Lock = Literal["went_live", "has_messages"]
_MOST_OF_A_TENANT = 200  # Each sender holds all journeys in memory.
LOCK_REASONS = {"went_live": "it has been active", "has_messages": "it has had a message"}


@dataclass(frozen=True)
class Stored:
    journey: Journey
    locked_by: Lock | None
    updated_at: datetime

    @property
    def version(self) -> str:
        return str(self.updated_at.timestamp())


def stored_journeys(db: Database) -> dict[str, Stored]:
    return {stored.journey.id: stored for stored in select_journeys(db, None, ALL_TENANTS)}


def select_journeys(
    db: Database,
    limit: int | None,
    reach: Reach,
    *,
    journey_id: str | None = None,
    trigger_key: str | None = None,
    after: str | None = None,
) -> list[Stored]:
    query = """
        SELECT definition, locked_by, updated_at FROM sendtrail.journeys
        WHERE {matching} ORDER BY id LIMIT %s
    """
    conditions = {"tenant = %s": tenant_of(reach), "id = %s": journey_id, "id > %s": after}
    statement, values = fill_in_matching(query, conditions | {"trigger_key = %s": trigger_key})
    rows = db.execute(statement, [*values, limit])
    return [Stored(Journey.model_validate(fields), *rest) for fields, *rest in rows]


def apply_journey(
    db: Database,
    settings: Settings,
    journey: Journey,
    *,
    reach: Reach = ALL_TENANTS,
    version: str | None = None,
) -> tuple[bool, int]:
    """Create or replace it. Return whether it is new, and how many steps its archiving stopped."""
    _check(db, settings, journey, reach)
    with changing_rules(db, affects_routing=False):
        before = next(iter(select_journeys(db, 1, ALL_TENANTS, journey_id=journey.id)), None)
        # Otherwise a tenant could find out which ids others have, or take those that they want.
        is_its_own = before and before.journey.tenant == reach
        if not (reach is ALL_TENANTS or is_its_own or journey.id.startswith(f"{reach}:")):
            message = f"A new journey's `id` must begin with '{reach}:', as this key is {reach}'s."
            raise RefusedError("invalid_request", message, field="id")
        if conflict := _conflict(db, journey, before, reach, version):
            raise RefusedError("conflict", conflict)
        try:
            _save(db, journey)
        except UniqueViolation:
            message = f"Another journey has the trigger key {journey.trigger_key!r} already."
            raise RefusedError("conflict", message) from None
    stopped = messages.cancel_undue(db, journey.id) if journey.status == "archived" else 0
    return not before, stopped


def _conflict(
    db: Database, journey: Journey, before: Stored | None, reach: Reach, version: str | None
) -> str | None:
    if before and reach not in (ALL_TENANTS, before.journey.tenant):
        return f"The id {journey.id} is not available. Choose another."
    if version not in (None, before.version if before else ""):
        cause = "was changed since you opened it" if version else "exists already"
        return f"The journey {journey.id} {cause}."
    if before and before.locked_by and before.journey.trigger_key != journey.trigger_key:
        return (
            f"The trigger key of {journey.id} is locked at {before.journey.trigger_key!r}, "
            f"since {LOCK_REASONS[before.locked_by]}. For another, use a new id."
        )
    if not before and reach is not ALL_TENANTS:
        [[count]] = db.execute("SELECT count(*) FROM sendtrail.journeys WHERE tenant = %s", [reach])
        if count >= _MOST_OF_A_TENANT:
            return f"A tenant's key can make up to {_MOST_OF_A_TENANT} journeys."
    return None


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
    owners = _owners_of(tenancy, address) if tenant else ()
    return bool(owners) and tenant not in owners


def _owners_of(tenancy: Tenancy, address: str) -> Collection[str]:
    """A domain that nobody owns counts as its nearest parent that somebody does."""
    domain, now = domain_of(address), datetime.now(UTC)
    while domain:
        if owners := tenancy.owners([domain], now):
            return owners
        domain = domain.partition(".")[2]
    return ()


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


def _check(db: Database, settings: Settings, journey: Journey, reach: Reach) -> None:
    try:
        check_tags(journey.tags, settings.tenant_tag)
    except ValueError as error:
        raise RefusedError("invalid_request", f"{journey.id}: {error}.") from None
    tenancy = Tenancy(settings.tenant_tag, tenants.ownerships(db))
    for tenant in (journey.tenant, *journey.senders):
        address, _ = journey.sender_for(tenant)
        if not (address and tenant):
            continue
        domain, owners = domain_of(address), _owners_of(tenancy, address)
        # A tenant must not be able to tell another's domain from one that nobody has.
        if reach is not ALL_TENANTS and not (
            tenant in owners if owners else domain in known_domains(db)
        ):
            raise RefusedError("domain_not_allowed", f"{tenant} cannot send from {domain}.")
        if owners and tenant not in owners:
            message = f"{domain} is another tenant's domain, not {tenant}'s."
            raise RefusedError("domain_not_allowed", message)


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
