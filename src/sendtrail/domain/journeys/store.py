"""The store of journeys. They change with the rules, so no request sees one halfway."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from psycopg.types.json import Json

from sendtrail.domain.events.tags import check_tags
from sendtrail.domain.journeys import partials, tenant_senders, versions
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.readiness import NO_SENDER, Readiness
from sendtrail.domain.journeys.versions import version_at
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.sending import messages
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach, tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, advisory_lock, fill_in_matching, transaction
from sendtrail.infra.settings import Settings

Lock = Literal["went_live", "has_messages"]
MOST_OF_A_TENANT = 200  # Each sender holds all journeys and partials in memory.
LOCK_REASONS = {"went_live": "it has been active", "has_messages": "it has had a message"}


@dataclass(frozen=True)
class Stored:
    journey: Journey
    locked_by: Lock | None
    updated_at: datetime

    @property
    def version(self) -> str:
        return version_at(self.updated_at)


class Applied(NamedTuple):
    created: bool
    changed: bool
    canceled: int  # messages that were not yet due when it was archived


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
    saved_by: str | None = None,
) -> Applied:
    """Create or replace it. Applying it again as it is makes no new version."""
    with editing(db):
        _check(Readiness(db, settings, reach), settings, journey)
        with changing_rules(db, affects_routing=False):
            before = next(iter(select_journeys(db, 1, ALL_TENANTS, journey_id=journey.id)), None)
            _check_id(journey, before, reach)
            changed = not before or before.journey.as_written() != journey.as_written()
            _check_conflicts(db, journey, before, reach, version if changed else None)
            if changed:
                _save(db, journey)
                versions.record(db, journey.id, saved_by)
    canceled = messages.cancel_undue(db, journey.id) if journey.status == "archived" else 0
    return Applied(not before, changed, canceled)


@contextmanager
def editing(db: Database) -> Iterator[None]:
    """Let journeys and partials be checked against each other, without making sends wait."""
    with transaction(db):
        advisory_lock(db, "journeys")
        yield


def delete_data_of(db: Database, tenants: Sequence[str]) -> None:
    """Call it in `changing_rules`, when tenants are deleted for good."""
    for store in (partials, tenant_senders, versions):
        store.delete_of_tenants(db, tenants)


def _check_id(journey: Journey, before: Stored | None, reach: Reach) -> None:
    # Otherwise a tenant could find out which ids others have, or take those that they want.
    is_its_own = before and before.journey.tenant == reach
    if not (reach is ALL_TENANTS or is_its_own or journey.id.startswith(f"{reach}:")):
        message = f"A new journey's `id` must begin with '{reach}:', as this key is {reach}'s."
        raise RefusedError("invalid_request", message, field="id")


def _check_conflicts(
    db: Database, journey: Journey, before: Stored | None, reach: Reach, version: str | None
) -> None:
    if before and reach not in (ALL_TENANTS, before.journey.tenant):
        raise _conflict("id", f"The id {journey.id} is not available. Choose another.")
    if version not in (None, before.version if before else ""):
        if version:
            raise _conflict("version", f"The journey {journey.id} was changed since you opened it.")
        raise _conflict("id", f"The journey {journey.id} exists already.")
    if before and before.locked_by and before.journey.trigger_key != journey.trigger_key:
        raise _conflict(
            "trigger_key",
            f"The trigger key of {journey.id} is locked at {before.journey.trigger_key!r}, "
            f"since {LOCK_REASONS[before.locked_by]}. For another, use a new id.",
        )
    for other in select_journeys(db, None, ALL_TENANTS, trigger_key=journey.trigger_key):
        if other.journey.tenant == journey.tenant and other.journey.id != journey.id:
            message = f"Another journey has the trigger key {journey.trigger_key!r} already."
            raise _conflict("trigger_key", message)
    if not before and reach is not ALL_TENANTS:
        [[count]] = db.execute("SELECT count(*) FROM sendtrail.journeys WHERE tenant = %s", [reach])
        if count >= MOST_OF_A_TENANT:
            raise _conflict("id", f"A tenant's key can make up to {MOST_OF_A_TENANT} journeys.")


def _conflict(field: str, message: str) -> RefusedError:
    return RefusedError("conflict", message, field=field)


def note_messages(db: Database, journey_ids: Iterable[str]) -> None:
    db.execute(
        """
        UPDATE sendtrail.journeys SET locked_by = 'has_messages' WHERE id IN (
            SELECT id FROM sendtrail.journeys WHERE id = ANY(%s) AND locked_by IS NULL
            ORDER BY id FOR UPDATE)
        """,
        [list(journey_ids)],
    )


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


def _check(readiness: Readiness, settings: Settings, journey: Journey) -> None:
    try:
        check_tags(journey.tags, settings.tenant_tag)
    except ValueError as error:
        raise RefusedError("invalid_request", f"{journey.id}: {error}.", field="tags") from None
    if journey.tenant and journey.address:
        readiness.check_sender(journey.address, journey.tenant)
    for tenant, sender in journey.senders.items():
        readiness.check_sender(sender.address, tenant)
    if journey.status == "active":
        refused = f"The journey {journey.id} cannot be active."
        if not readiness.has_a_sender(journey):
            raise RefusedError("invalid_request", f"{refused} {NO_SENDER}", field="from")
        if fault := readiness.library.fault_of(journey, journey.tenant):
            raise RefusedError("invalid_request", f"{refused} {fault}")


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
